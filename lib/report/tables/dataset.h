/* A dataset is open captures with their census. Its reader serves one user at a time, and a second
 * gets a twin that is opened for it. So nobody ever waits, even in the child of a fork. */
#ifndef MP_REPORT_TABLES_DATASET_H
#define MP_REPORT_TABLES_DATASET_H

#include "lib/report/tables/census.h"
#include "lib/report/tables/options.h"

#include <stdatomic.h>

struct mp_dataset {
    atomic_size_t users;
    atomic_bool is_claimed;
    MP_VECTOR(char *) paths;
    MP_VECTOR(mp_option) given;
    mp_arena texts;
    /* The rest is for whoever has claimed it. */
    mp_table_options options;
    mp_reader *reader;
    mp_census census;
};

/* Adds a user, who later calls mp_dataset_free. */
mp_dataset *mp_dataset_share(mp_dataset *dataset);

/* Gives the dataset or a twin, for the caller alone until it releases that. */
mp_status mp_dataset_claim(mp_dataset *dataset, mp_dataset **claimed, mp_problem *problem);
void mp_dataset_release(mp_dataset *claimed); /* takes NULL */

/* Puts a status into words and passes it on. The complaint is that of MP_MISUSE; other failures are
 * the reader's. Either may be NULL if it cannot be the cause. */
mp_status mp_problem_explain(mp_problem *problem, mp_status status, const mp_complaint *complaint,
                             const mp_reader *reader);

#endif
