/* Gives a page the reports of the other views that say where memory went, and why it stays. */
#include "lib/report/views/pass.h"
#include "lib/report/views/views.h"

#include <string.h>

/* Whether the allocator seems to hold enough, for long enough, for a closer look, which is costly.
 */
static bool has_much_spare(const mp_history *history)
{
    enum { LEAST_BYTES = 4 << 20, LEAST_PART = 10, LEAST_OF_RUN = 20 };
    const uint64_t *bands = history->bands[0];
    size_t count = 0;
    for (size_t i = 0; i < history->points.count; i++) {
        mp_point point = history->points.items[i];
        const uint64_t *own = history->bands[i / history->points_in_slice];
        bands = own[MP_BAND_BLOCKS] || own[MP_BAND_SPARE] ? own : bands;
        uint64_t held = MP_LOWER(bands[MP_BAND_BLOCKS] + bands[MP_BAND_SPARE], point.rss);
        uint64_t live = MP_LOWER(bands[MP_BAND_BLOCKS], point.bytes);
        count += held >= live + MP_HIGHER(live / LEAST_PART, LEAST_BYTES);
    }
    return count > history->points.count / LEAST_OF_RUN;
}

static mp_status add_answer(const mp_query *asked, mp_report *report, const char *name)
{
    enum { ROWS = 10 };
    if (strcmp(report->view, name) == 0)
        return MP_OK;
    const mp_view *view = mp_view_named(name);
    mp_query query = *asked;
    query.measure = view->measure;
    query.by = MP_BY_LINE;
    query.by_count = query.strict = false;
    query.terse = view->fill == mp_view_fragmentation;
    query.top = ROWS;
    memset(query.has_budget, 0, sizeof query.has_budget);
    return mp_view_report(view, &query, &report->history->answers[report->history->answer_count++]);
}

mp_status mp_history_add_answers(const mp_query *query, mp_report *report)
{
    mp_history *history = report->history;
    /* A view that stops early may blame other frames, and the page's own rows must not follow. */
    uint32_t frames = mp_names_frame_count(query->names);
    uint8_t *excuses = calloc(frames, sizeof *excuses);
    history->answers = calloc(MP_MOST_ANSWERS, sizeof *history->answers);
    if (!excuses || !history->answers) {
        free(excuses);
        return MP_NOMEM;
    }
    for (uint32_t frame = 0; frame < frames; frame++)
        excuses[frame] = mp_names_facts(query->names, frame)->excuse;
    mp_status status = add_answer(query, report, "growth");
    if (status == MP_OK && history->has_scans)
        status = add_answer(query, report, "resident");
    if (status == MP_OK && query->memory == MP_MEMORY_HEAP && has_much_spare(history))
        status = add_answer(query, report, "fragmentation");
    for (uint32_t frame = 0; frame < frames; frame++)
        mp_names_excuse(query->names, frame, excuses[frame]);
    mp_names_update_headlines(query->names);
    free(excuses);
    return status;
}
