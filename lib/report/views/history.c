/* Gives a report its history: from a replay, or where that has no meaning, from its profile. */
#include "lib/report/history.h"

#include "lib/report/views/pass.h"
#include "lib/report/views/views.h"

static void add_step(mp_report *report, uint8_t layer, uint64_t bytes, uint64_t blocks,
                     double variance)
{
    mp_history *history = report->history;
    if (bytes || blocks)
        MP_REPORT_ADD(report, history->steps,
                      (mp_history_step){.bytes = bytes,
                                        .blocks = blocks * MP_ONE_BLOCK,
                                        .variance = variance,
                                        .cell = (uint32_t)history->cells.count - 1,
                                        .layer = layer});
}

static void copy_profile(const mp_query *query, mp_report *report)
{
    mp_history *history = report->history;
    history->slices = 1;
    history->knows_processes = query->by == MP_BY_PROCESS;
    history->knows_threads = query->by == MP_BY_THREAD;
    history->layers[history->layer_count++].name = report->measure;
    if (report->comparison)
        history->layers[history->layer_count++].name = "before";
    for (size_t i = 0; i < report->profile.count && !report->failed; i++) {
        const mp_sample *sample = &report->profile.items[i];
        if (!i || sample->root != sample[-1].root) {
            const char *label = sample->root ? sample->root : "";
            MP_REPORT_ADD(report, history->threads,
                          (mp_history_thread){label, (uint32_t)history->processes.count});
            MP_REPORT_ADD(report, history->processes, label);
        }
        MP_REPORT_ADD(
            report, history->cells,
            (mp_history_cell){(uint32_t)history->threads.count - 1, sample->stack, false});
        add_step(report, 0, sample->bytes, sample->blocks, sample->variance);
        add_step(report, 1, sample->bytes_before, sample->blocks_before, sample->variance_before);
    }
}

mp_status mp_history_add(const mp_query *query, mp_report *report)
{
    report->history = calloc(1, sizeof *report->history);
    if (!report->history)
        return MP_NOMEM;
    report->history->one_block = MP_ONE_BLOCK;
    report->history->by = mp_grouping_names[query->by];
    report->history->inverted = query->inverted;
    report->history->wording = query->wording;
    if (!report->comparison && !report->has_own_profile && !query->subjects[0].at_count) {
        mp_status status = mp_history_replay(query, report);
        return status == MP_OK ? mp_history_add_answers(query, report) : status;
    }
    copy_profile(query, report);
    return report->failed ? MP_NOMEM : MP_OK;
}
