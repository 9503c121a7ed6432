/* The census names every stack of a dataset, and says how far to trust it.
 *
 * Which frame is blamed depends on what the whole replay shows, so rows can name their lines only
 * after it. That also gives all batches of a table the same dictionaries. */
#ifndef MP_REPORT_TABLES_CENSUS_H
#define MP_REPORT_TABLES_CENSUS_H

#include "lib/report/request.h"
#include "lib/report/tables/remarks.h"

/* A named stack that an event has, and its blamed frame. */
typedef struct {
    uint64_t id; /* a hash of its frames, and so the same in every capture; 0 for no stack */
    uint32_t function, file, module; /* numbers in the dictionaries */
    uint32_t line;
    uint32_t named;
} mp_census_entry;

/* Starts zeroed. */
typedef struct {
    mp_names *names;
    MP_VECTOR(mp_census_entry) entries; /* the first is blank, for events that have no stack */
    mp_map by_stack;                    /* from a stream and its stack id to an entry */
    mp_texts functions, files, modules;
    mp_table_remarks remarks;
    mp_store store;
    bool is_taken;
} mp_census;

/* The request is settled, has no filter, and outlives the census. Fails as mp_view_report does. */
mp_status mp_census_take(mp_census *census, mp_request *request, mp_reader *reader);
void mp_census_free(mp_census *census);

static inline uint32_t mp_census_find(const mp_census *census, size_t stream, uint32_t stack)
{
    const mp_map_slot *slot = mp_map_get(&census->by_stack, mp_map_key(stream, stack));
    return slot ? slot->value : 0;
}

#endif
