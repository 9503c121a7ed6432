/* The questions that a report can answer. */
#ifndef MP_REPORT_VIEWS_VIEWS_H
#define MP_REPORT_VIEWS_VIEWS_H

#include "lib/report/views/query.h"

typedef struct {
    const char *name;
    /* Runs the pass as far as it needs, and fills the report. */
    void (*fill)(mp_pass *pass);
    mp_measure measure; /* its own, or its default */
    bool any_measure;
    bool hides_callers; /* its tables show only the headline of a stack */
} mp_view;

/* NULL if there is no such view. */
const mp_view *mp_view_named(const char *name);

/* Fills a report, which the caller frees whatever the result. Fails with MP_NOMEM, with MP_LIMIT
 * for a timeline of more than MP_MOST_INTERVALS, or as a reader does.
 * MP_MISUSE means that the runs cannot be compared, and the report's last notice says why. */
mp_status mp_view_report(const mp_view *view, const mp_query *query, mp_report *report);

/* If a report left unseen memory apart, and there was any, adds the same report with it. */
mp_status mp_view_add_all(const mp_view *view, const mp_query *query, mp_report *report);

/* Whether the view needs only the totals so far, so that one replay can serve report after report.
 */
bool mp_view_can_resume(const mp_view *view, const mp_query *query);

/* mp_view_report for such a view, of a reader that is refreshed between calls. `*kept` starts NULL
 * and holds the replay; the query must stay in place, and only its times may move on. MP_END means
 * that it has to start again with a new reader. After any failure, call mp_view_forget. */
mp_status mp_view_resume(const mp_view *view, const mp_query *query, mp_pass **kept,
                         mp_report *report);
void mp_view_forget(mp_pass *kept); /* takes NULL */

/* Adds the history to a filled report, which may take a replay of its own. A view of one time or
 * of a change has only its own profile to show. Fails as mp_view_report does. */
mp_status mp_history_add(const mp_query *query, mp_report *report);

/* Adds the modules to a filled report, which takes a pass over the events. Fails likewise. */
mp_status mp_modules_add(const mp_query *query, mp_report *report);

#endif
