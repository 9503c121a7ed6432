/* What a site amounts to in each measure. */
#ifndef MP_REPORT_VIEWS_MEASURES_H
#define MP_REPORT_VIEWS_MEASURES_H

#include "lib/heap/leaks.h"
#include "lib/report/views/pass.h"

/* Replays as far as the query's measure needs. False after a failure. */
bool mp_pass_run_measure(mp_pass *pass);

/* A site's amount, or 0 if it is of another memory. Suppressed leaks are left out. */
mp_amount mp_pass_measure(const mp_pass *pass, size_t site, mp_measure measure);
mp_amount mp_pass_total(const mp_pass *pass, mp_measure measure);

/* The parts of a site's leaks, likewise. */
mp_leaks mp_pass_leaks(const mp_pass *pass, size_t site);

static inline mp_measure mp_measure_of_leak_part(mp_leak_part part)
{
    return (mp_measure)(MP_MEASURE_LOST + part);
}

static inline bool mp_measure_is_of_leaks(mp_measure measure)
{
    return measure == MP_MEASURE_LEAKED || measure >= MP_MEASURE_LOST;
}

/* The part of a total that no hook saw. */
uint64_t mp_pass_unseen(const mp_pass *pass, mp_measure measure);

/* The bytes of a site's leaks whose frees may have been lost. */
uint64_t mp_pass_doubtful(const mp_pass *pass, size_t site);

/* "1.5 MiB in 12 blocks", with its error if it is an estimate. */
const char *mp_pass_amount_text(mp_pass *pass, mp_amount amount, const char *unit);
/* The same for a total, with its unseen part if it has one. */
const char *mp_pass_total_text(mp_pass *pass, mp_measure measure);

#endif
