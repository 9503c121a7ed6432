/* The totals at the top of a report. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/replacement.h"
#include "lib/report/views/residence.h"

void mp_figures_command(mp_pass *pass)
{
    for (size_t i = 0; i < mp_reader_stream_count(pass->reader); i++) {
        if (pass->counted[i]) {
            const char *command = mp_pass_command(pass, i);
            mp_report_fact(pass->report, "command", mp_text(command));
            mp_report_line(pass->report, "Command", command);
            return;
        }
    }
}

void mp_figures_range(mp_pass *pass)
{
    mp_report *report = pass->report;
    if (pass->subject->from || pass->subject->to != UINT64_MAX)
        mp_report_line(report, "Range",
                       mp_report_text(report, "%s to %s", mp_report_time(report, pass->start),
                                      mp_report_time(report, pass->end)));
}

static const char *describe_peak(mp_pass *pass, mp_amount total, const char *text)
{
    uint64_t time = pass->ledger->levels[pass->query->memory].peak_time;
    time = time > pass->start ? time : pass->start;
    mp_report_fact(pass->report, "peak_time", mp_number(MP_VALUE_TIME, time));
    if (!total.blocks && !total.bytes)
        return text;
    return mp_report_text(pass->report, "%s, at %s", text, mp_report_time(pass->report, time));
}

static const char *describe_leaks(mp_pass *pass, const char *text, bool has_parts)
{
    uint64_t doubtful = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++)
        doubtful += mp_pass_doubtful(pass, i);
    pass->shows_leaks = true;
    if (has_parts)
        text = mp_report_text(pass->report, "%s in all", text);
    mp_report_fact(pass->report, "doubtful_bytes", mp_number(MP_VALUE_BYTES, doubtful));
    if (!doubtful)
        return text;
    return mp_report_text(pass->report, "%s; up to %s of it may be false", text,
                          mp_text_bytes(doubtful).text);
}

void mp_figures_measure(mp_pass *pass, mp_measure measure)
{
    static const char *const labels[] = {"Peak heap", "Leaked", "Live", "Allocated", "Temporary"};
    if (measure == MP_MEASURE_RESIDENT) {
        mp_resident_figures(pass);
        return;
    }
    mp_report *report = pass->report;
    const char *name = mp_measure_names[measure], *label = labels[measure];
    mp_amount total = mp_pass_total(pass, measure);
    mp_report_fact(report, mp_report_text(report, "%s_bytes", name),
                   mp_number(MP_VALUE_BYTES, total.bytes));
    mp_report_fact(report, mp_report_text(report, "%s_blocks", name),
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(total)));
    mp_report_fact(report, mp_report_text(report, "%s_error", name),
                   mp_number(MP_VALUE_BYTES, mp_amount_error(total)));
    if (pass->query->unseen == MP_UNSEEN_ADDED && measure != MP_MEASURE_LEAKED &&
        measure != MP_MEASURE_TEMPORARY)
        mp_report_fact(report, mp_report_text(report, "%s_unseen_bytes", name),
                       mp_number(MP_VALUE_BYTES, mp_pass_unseen(pass, measure)));
    const char *text = mp_pass_total_text(pass, measure);
    if (pass->culled && pass->query->memory == MP_MEMORY_HEAP &&
        (measure == MP_MEASURE_PEAK || measure == MP_MEASURE_LIVE))
        text = mp_report_text(report, "at least %s", text);
    if (measure == MP_MEASURE_PEAK) {
        text = describe_peak(pass, total, text);
        if (pass->query->memory != MP_MEMORY_HEAP || mp_pass_unseen(pass, measure))
            label = "Peak";
    } else if (measure == MP_MEASURE_LEAKED) {
        text = describe_leaks(pass, text, total.blocks && mp_lost_is_known(pass));
    } else if (measure == MP_MEASURE_LIVE) {
        mp_report_fact(report, "live_time", mp_number(MP_VALUE_TIME, pass->subject->at[0]));
        text =
            mp_report_text(report, "%s, at %s", text, mp_report_time(report, pass->subject->at[0]));
    }
    mp_report_line(report, label, text);
    if (measure == MP_MEASURE_LEAKED)
        mp_replacement_describe_leaks(pass);
}

void mp_figures_other_memory(mp_pass *pass)
{
    static const char *const labels[] = {"Heap", "Pool blocks", "Anonymous maps", "File maps"};
    mp_report *report = pass->report;
    for (unsigned memory = 0; memory < MP_MEMORY_KINDS; memory++) {
        if (memory == pass->query->memory)
            continue;
        const char *name = mp_memory_names[memory];
        mp_sums sums = mp_ledger_sums(pass->ledger, memory);
        mp_report_fact(report, mp_report_text(report, "%s_peak_bytes", name),
                       mp_number(MP_VALUE_BYTES, sums.peak.bytes));
        mp_report_fact(report, mp_report_text(report, "%s_leaked_bytes", name),
                       mp_number(MP_VALUE_BYTES, sums.leaked.bytes));
        /* The part of a mapping that is in RAM has rows, and the rest costs nothing. */
        if (sums.peak.bytes &&
            (memory < MP_MEMORY_ANONYMOUS || pass->query->unseen != MP_UNSEEN_ADDED))
            mp_report_line(report, labels[memory],
                           mp_report_text(report, "peak %s, %s left (apart: --memory=%s)",
                                          mp_text_bytes(sums.peak.bytes).text,
                                          mp_text_bytes(sums.leaked.bytes).text, name));
    }
}
