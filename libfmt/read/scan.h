/* Finds the signatures, intact records and unreadable bytes of an input (format.md, 8.1). */
#ifndef MP_LIBFMT_READ_SCAN_H
#define MP_LIBFMT_READ_SCAN_H

#include "libfmt/read/state.h"

typedef enum {
    MP_FOUND_SIGNATURE,
    MP_FOUND_RECORD,
    MP_FOUND_UNREADABLE,
    MP_FOUND_REFUSAL
} mp_finding_kind;

typedef struct {
    mp_finding_kind kind;
    uint64_t offset, length;
    mp_rule rule; /* for unreadable bytes or a refusal */
    bool sound;   /* it starts with a sound header, which is `record` */
    bool blank;   /* unreadable bytes that are all zeros, or the start of a signature */
    mp_record record;
    const uint8_t *payload; /* NULL unless intact; valid until the next read */
} mp_scanned;

/* What stands at an offset before the end. Any read takes `ahead` more bytes. */
mp_status mp_scan(mp_reader *reader, const mp_input *input, uint64_t offset, size_t ahead,
                  mp_scanned *found);

/* The same with no search: unreadable bytes get no length or rule. */
mp_status mp_scan_in_place(mp_reader *reader, const mp_input *input, uint64_t offset, size_t ahead,
                           mp_scanned *found);

#endif
