/* A table is a question to a dataset, and never changes. A reading is one stream of its rows. */
#ifndef MP_REPORT_TABLES_KIND_H
#define MP_REPORT_TABLES_KIND_H

#include "lib/report/tables/arrow_abi.h"
#include "lib/report/tables/dataset.h"
#include "lib/report/tables/sheet.h"

typedef struct mp_table_reading mp_table_reading;

/* Small tables have all their rows once they are prepared. The others need a census, make their
 * rows as they are read, and have the last three members. */
typedef struct {
    const char *name, *allowed;
    /* Sets the fields. MP_MISUSE comes with the request's complaint. */
    mp_status (*prepare)(mp_table *table, mp_dataset *claimed, mp_problem *problem);
    size_t state_size;
    /* Adds some rows, if any. MP_END means that they were the last. */
    mp_status (*advance)(mp_table_reading *reading);
    void (*end)(mp_table_reading *reading); /* also if it never advanced */
} mp_table_kind;

extern const mp_table_kind mp_events_table, mp_blocks_table, mp_stacks_table, mp_streams_table,
    mp_report_table;

struct mp_table {
    atomic_size_t users;
    const mp_table_kind *kind;
    mp_dataset *dataset;
    mp_table_options options; /* with the times found; its readers are not to be used */
    mp_table_remarks remarks;
    MP_VECTOR(mp_field_spec) fields;
    mp_sheet rows; /* of a small table */
};

struct mp_table_reading {
    mp_table *table;
    mp_dataset *claimed; /* from the first advance to the last */
    void *state;         /* the kind's own, which starts zeroed */
    mp_sheet sheet;
    mp_filter_matches matches;
    MP_VECTOR(struct ArrowArray) ready;
    size_t given;     /* of those */
    bool has_flushed; /* ever */
    mp_status status;
    mp_problem problem;
};

#endif
