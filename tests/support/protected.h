/* Captures with parity, and runs of damage to them. */
#ifndef MP_TESTS_PROTECTED_H
#define MP_TESTS_PROTECTED_H

#include "tests/support/blob.h"

/* A valid capture of exactly this size, at least 400 bytes, of records full of noise. */
blob noise_capture(size_t size, size_t payload_size, uint64_t seed);

/* Appends parity to a sealed capture, as a keeper does. */
void append_parity(blob *file, unsigned percent);

typedef enum { RUN_OVERWRITTEN, RUN_ZEROED, RUN_DELETED, RUN_INSERTED, RUN_KINDS } run_kind;

/* The run ends at the end of the file, if that comes first. */
void damage_run(blob *file, run_kind kind, size_t offset, size_t size);
void flip_bit(blob *file, size_t bit);

blob copy_of(const blob *file);

/* One with every type of record, and parity. */
blob small_capture(void);

/* Frees the file. A valid seal vouches for every record. If `repair` is not NULL, a repair must
 * give those bytes too. The second leaves the file as it is, and aborts unless a copy with the run
 * heals.
 */
bool heals(blob damaged, const blob *repair);
void expect_run_to_heal(const blob *file, run_kind kind, size_t offset, size_t size,
                        const blob *repair);

#endif
