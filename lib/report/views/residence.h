/* The resident memory of one moment, as a pass works it out for its view. */
#ifndef MP_REPORT_VIEWS_RESIDENCE_H
#define MP_REPORT_VIEWS_RESIDENCE_H

#include "lib/report/views/pass.h"

/* The measure MP_MEASURE_RESIDENT: surveys the scans, then replays up to the moment. That is the
 * last scan by the time `at`, or the highest if `at` is 0. */
bool mp_residence_run(mp_pass *pass, uint64_t at);

/* For another view: has its own replay, which must not have begun, make the survey. */
void mp_residence_survey_along(mp_pass *pass);

/* Adds a reading to that survey's history, at even steps of the replay. */
void mp_residence_read_spare(mp_pass *pass, uint64_t time);

/* Accounts for the survey that `surveyed` has made, in a pass that has not begun. */
bool mp_residence_run_after(mp_pass *pass, const mp_pass *surveyed);

/* Before that, has the pass account for a further moment, which it takes over. NULL on failure. */
mp_residence *mp_residence_add(mp_pass *pass, mp_survey *moment);

/* Zeros for a site that held nothing then, or is of another memory. */
mp_site_residence mp_residence_of(const mp_pass *pass, size_t site);

static inline uint64_t mp_whole_bytes(double bytes)
{
    double half = 0.5;
    return bytes < 0x1p63 ? (uint64_t)(bytes + half) : INT64_MAX;
}

/* scan_figures.c */
const char *mp_cause_words(mp_cause cause);
void mp_resident_figures(mp_pass *pass);
void mp_resident_notices(mp_pass *pass); /* which the figures include */
void mp_resident_notice_no_scan(mp_pass *pass);
uint64_t mp_resident_total(const mp_account *account);

/* divergence.c: a line for a summary whose RSS is far from its heap. The first keeps its place. The
 * second comes after all else, since it frees the pass's replay to make room for its own. */
void mp_divergence_find(mp_pass *pass, size_t processes);
void mp_divergence_explain(mp_pass *pass);

#endif
