/* What the targets for the importers share. */
#ifndef MP_FUZZ_IMPORTS_H
#define MP_FUZZ_IMPORTS_H

#include <stddef.h>
#include <stdint.h>

/* Imports the bytes if they start with `magic`, and aborts unless the result is a valid capture
 * that is cut exactly when the import says so. Then does it again with one allocation failing. */
void fuzz_import(const char *magic, const uint8_t *data, size_t size);

#endif
