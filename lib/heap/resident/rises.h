/* The lines that were running as a process's RSS rose, since its latest scan. Memory that no hook
 * saw is dealt out among them. */
#ifndef MP_HEAP_RESIDENT_RISES_H
#define MP_HEAP_RESIDENT_RISES_H

#include "lib/base/vector.h"

/* The kernel counts these apart, so a library's code does not pass for anonymous memory. */
typedef enum { MP_BACKING_NONE, MP_BACKING_FILE, MP_BACKINGS } mp_backing;

typedef struct {
    uint32_t stream, stack, tid;
} mp_running_line;

typedef struct {
    mp_running_line line;
    uint64_t beyond_heap, within_heap; /* the latter may be the pages of new blocks */
    uint32_t mappings;                 /* how many had been made by its latest rise */
    uint64_t share;                    /* set by mp_rises_deal */
    uint64_t late; /* of `beyond_heap`, what came since the latest scan began, and may escape it */
} mp_rise;

/* Zeroed at first. Free `lines.items`. */
typedef struct {
    MP_VECTOR(mp_rise) lines; /* by the time of their first rise */
} mp_rises;

/* False if there is no memory. */
bool mp_rises_add(mp_rises *rises, mp_rise rise);

/* Takes back a fall that the heap does not explain. */
void mp_rises_take_back(mp_rises *rises, uint64_t bytes);

void mp_rises_begin_scan(mp_rises *rises);

/* Sets the lines' shares of so many bytes, and gives what they leave, which is no line's. */
uint64_t mp_rises_deal(mp_rises *rises, uint64_t bytes);

/* Forgets all but what the next scan may still find. */
void mp_rises_settle(mp_rises *rises);

#endif
