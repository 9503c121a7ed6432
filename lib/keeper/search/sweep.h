/* A set of indexes that are taken out in sweeps, from low to high. Reading another process costs by
 * the page, so that is the order in which to read its blocks. */
#ifndef MP_KEEPER_SEARCH_SWEEP_H
#define MP_KEEPER_SEARCH_SWEEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MP_SWEEP_LEVELS = 6 };

/* The first level has a bit for each index, and each other a bit for each word of the one below. */
typedef struct {
    uint64_t *levels[MP_SWEEP_LEVELS];
} mp_sweep;

/* For indexes below `count`, which fits 32 bits. False if there is no memory. */
bool mp_sweep_init(mp_sweep *set, size_t count);
void mp_sweep_free(mp_sweep *set); /* takes a zeroed one */

void mp_sweep_add(mp_sweep *set, size_t index);

/* Removes the lowest index from `from` on, or else the lowest of all. False if the set is empty. */
bool mp_sweep_take(mp_sweep *set, size_t from, size_t *index);

#endif
