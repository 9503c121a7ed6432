/* Puts memory that no hook saw on sites of its own, and keeps its total. */
#ifndef MP_HEAP_RESIDENT_CHARGES_H
#define MP_HEAP_RESIDENT_CHARGES_H

#include "lib/base/map.h"
#include "lib/heap/replay/replay.h"
#include "lib/heap/resident/rises.h"

typedef struct {
    uint32_t site;
    uint64_t gained, lost;
} mp_charge;

/* Set the first three members, and zero the rest. */
typedef struct {
    mp_replay *replay;
    uint64_t from;
    bool adds_to_heap;
    mp_status status; /* the first failure */
    uint64_t time;    /* of the event that is being taken */
    uint64_t live, peak;
    mp_map sites;
    MP_VECTOR(mp_charge) pending;
    MP_VECTOR(uint32_t) place_of_site; /* in `pending`, if the charge there is that site's */
} mp_charges;

void mp_charges_free(mp_charges *charges);

/* The site for a running line, or for the line that made a mapping. 0 after a failure. */
uint32_t mp_charges_site(mp_charges *charges, size_t process, mp_running_line line,
                         mp_site_kind kind, bool by_mapping);

/* Changes wait for mp_charges_apply, so that moving bytes between sites makes no false peak. */
void mp_charges_add(mp_charges *charges, uint32_t site, uint64_t gained, uint64_t lost);

/* With `left`, what is lost is what a process still had at its end. */
void mp_charges_apply(mp_charges *charges, bool left);

#endif
