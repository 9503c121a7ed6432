/* What the targets that take captures share. */
#ifndef MP_FUZZ_CAPTURES_H
#define MP_FUZZ_CAPTURES_H

#include "tests/support/reading.h"

/* A copy of the bytes with its hashes made right, so that mutations get past the checks. One input
 * in eight is left as it is, to reach the checks themselves. */
blob fuzz_capture(const uint8_t *data, size_t size);

/* Whether the files claim so many events that describing them would be slow. */
bool fuzz_too_long(blob *files, size_t count);

#endif
