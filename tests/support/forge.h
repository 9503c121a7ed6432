/* Builds and edits captures record by record, with no regard for the rules. */
#ifndef MP_TESTS_FORGE_H
#define MP_TESTS_FORGE_H

#include "libfmt/record.h"
#include "tests/support/blob.h"

typedef struct {
    mp_record header;
    size_t offset, size;
} found_record;

/* The next record of a file that holds only signatures and whole records. Start `found` zeroed. */
bool forge_next(const blob *file, found_record *found);

/* The record of a type that has `earlier` others of that type before it. */
found_record forge_find(const blob *file, uint8_t type, size_t earlier);

/* Appends a record, with its version, stored size and hashes filled in; its raw size too if it has
 * no codec. */
void forge_record(blob *file, mp_record header, const void *payload, size_t size);

/* Appends a signature and a FILE record, or a seal that forge_rehash completes. */
void forge_begin(blob *file);
void forge_seal(blob *file, uint32_t streams);

/* Makes the hashes right for whatever looks like a record in any bytes, and likewise the length,
 * record count and digest of each seal. */
void forge_rehash(blob *file);

#endif
