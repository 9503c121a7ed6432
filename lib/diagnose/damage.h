/* Guesses from unreadable bytes what was done to them. */
#ifndef MP_DIAGNOSE_DAMAGE_H
#define MP_DIAGNOSE_DAMAGE_H

#include <mp/reader.h>

typedef enum {
    DAMAGE_ONE_BIT,   /* proved: flipping `bit` of the byte at `offset` makes the hashes right */
    DAMAGE_ZEROS,     /* `size` zeros from `offset` */
    DAMAGE_SHORTENED, /* the record at `offset` lacks `size` bytes */
    DAMAGE_CHANGED,   /* a record in its place, which no single flip explains */
    DAMAGE_UNTESTED,  /* the same, but too long to try every flip */
    DAMAGE_STRAY,     /* `size` bytes at `offset` with no trace of a record */
    DAMAGE_GARBLED    /* anything else */
} mp_damage_cause;

typedef struct {
    mp_damage_cause kind;
    uint64_t offset, size;
    unsigned bit;
} mp_damage_guess;

/* Longer than the zeros of any header, and of any compressed payload. */
enum { HOLE_SIZE = 64 };

/* The work for one file in search of flipped bits, as mp_flip_search_cost counts it: a second's. */
#define DAMAGE_BUDGET (UINT64_C(1) << 30)

/* Examines a range of the reader's first input, and takes the work out of *budget. */
mp_status mp_damage_examine(mp_reader *reader, uint64_t offset, uint64_t size, uint64_t *budget,
                            mp_damage_guess *found);

#endif
