/* What a summary says of peak RSS, and of the part of it that its first table leaves out. */
#include "lib/base/text.h"
#include "lib/heap/totals.h"
#include "lib/report/views/measures.h"

/* Less than this is not worth naming. */
static uint64_t least_part(uint64_t rss)
{
    enum { DIVISOR = 20, LEAST_BYTES = 4 << 20 };
    return MP_HIGHER(rss / DIVISOR, LEAST_BYTES);
}

/* What several processes had in RAM, or 0 unless scans show that their sum of RSS overstates it.
 * A little that the scans missed is taken to be unshared. */
static uint64_t count_shared_once(mp_pass *pass, mp_program_rss rss)
{
    enum { MISSED_DIVISOR = 4 };
    const mp_survey *survey = &pass->residence->survey;
    const uint64_t missed = mp_beyond(rss.bytes + rss.profiler, survey->highest_summed);
    uint64_t scanned = 0;
    if (pass->status == MP_OK)
        pass->status = mp_pieces_add_up(pass->reader, survey, &scanned);
    const bool is_known = missed <= scanned / MISSED_DIVISOR;
    return is_known && mp_is_far_above(rss.bytes, scanned + missed) ? scanned + missed : 0;
}

uint64_t mp_figures_rss(mp_pass *pass, size_t processes, uint64_t highest_of_one)
{
    mp_report *report = pass->report;
    const uint64_t rss = MP_HIGHER(mp_replay_journal(pass->replay)->rss_peak, highest_of_one);
    const mp_program_rss own = mp_replay_program_rss(pass->replay);
    const uint64_t in_ram = processes > 1 ? count_shared_once(pass, own) : 0;
    mp_report_fact(report, "peak_rss", mp_known(MP_VALUE_BYTES, rss));
    mp_report_fact(report, "program_rss", mp_known(MP_VALUE_BYTES, own.bytes));
    mp_report_fact(report, "profiler_rss", mp_known(MP_VALUE_BYTES, own.profiler));
    mp_report_fact(report, "in_ram_bytes", mp_known(MP_VALUE_BYTES, in_ram));
    const char *profiler = own.profiler ? mp_report_text(report, ", without the profiler's own %s",
                                                         mp_text_bytes(own.profiler).text)
                                        : ", with the profiler's own memory";
    if (in_ram)
        mp_report_line(report, "In RAM",
                       mp_report_text(report,
                                      "about %s at its highest, with shared pages counted once",
                                      mp_text_bytes(in_ram).text));
    if (rss)
        mp_report_line(
            report, "Peak RSS",
            mp_report_text(report, "%s%s%s", mp_text_bytes(own.bytes).text, profiler,
                           processes > 1 ? " (shared pages count in each process)" : ""));
    return in_ram;
}

/* When RSS was highest and what was live then, or zeros if the peak's table is about as good for
 * that moment. A reading of RSS trails its cause. */
static mp_point find_other_moment(const mp_report *report, uint64_t peak, uint64_t least)
{
    enum { TRAIL_NS = 50000000 };
    const mp_point *points = report->series.items;
    uint64_t rss_at_peak = 0, peak_ends = 0;
    size_t top = 0;
    for (size_t i = 0; i < report->series.count; i++) {
        if (points[i].bytes + least >= peak)
            peak_ends = points[MP_LOWER(i + 1, report->series.count - 1)].time + TRAIL_NS;
        if (points[i].time <= peak_ends)
            rss_at_peak = MP_HIGHER(rss_at_peak, points[i].rss);
        top = points[i].rss > points[top].rss ? i : top;
    }
    if (!rss_at_peak || points[top].rss < rss_at_peak + least)
        return (mp_point){0};
    mp_point moment = points[top];
    for (size_t i = top; i-- && points[i + 1].time + TRAIL_NS > moment.time;)
        moment.bytes = MP_HIGHER(moment.bytes, points[i].bytes);
    return moment;
}

static const char *add_part(mp_report *report, const char *text, uint64_t bytes, uint64_t least,
                            const char *what)
{
    if (bytes < least)
        return text;
    return mp_report_text(report, "%s%s%s of %s", text, *text ? "; " : "",
                          mp_text_bytes(bytes).text, what);
}

static bool lacks_blocks(const mp_pass *pass)
{
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (process->counted && (process->blind || process->culled || process->lost_events))
            return true;
    }
    return false;
}

static const char *name_remainder(const mp_pass *pass, size_t processes)
{
    if (lacks_blocks(pass))
        return "unrecorded blocks and the allocator's overhead";
    return processes > 1 ? "pages that processes share or have copied, and the allocator's overhead"
                         : "the allocator's overhead and spare memory (see mpreport fragmentation)";
}

static const char *describe_sharing(mp_pass *pass, uint64_t rss, uint64_t in_ram, uint64_t peak)
{
    mp_report *report = pass->report;
    const char *text =
        add_part(report, "", mp_beyond(in_ram, peak), least_part(in_ram),
                 lacks_blocks(pass) ? "unrecorded blocks, code and the allocator's overhead"
                                    : "code, pages that children copied and the allocator's "
                                      "overhead (see mpreport resident)");
    text = add_part(report, text, rss - in_ram, 0, "shared pages counted again");
    return mp_report_text(report, "The rest of peak RSS: %s.", text);
}

const char *mp_figures_rest_of_rss(mp_pass *pass, size_t processes, uint64_t in_ram)
{
    const mp_query *query = pass->query;
    mp_report *report = pass->report;
    const uint64_t rss = mp_replay_program_rss(pass->replay).bytes, least = least_part(rss);
    const uint64_t peak = pass->ledger->levels[MP_MEMORY_HEAP].peak;
    if (query->unseen != MP_UNSEEN_ADDED || query->tids.count || query->functions.count ||
        rss <= peak)
        return NULL;
    if (in_ram)
        return describe_sharing(pass, rss, in_ram, peak);
    const mp_point other = processes == 1 ? find_other_moment(report, peak, least) : (mp_point){0};
    const mp_fixed_pages fixed = mp_unseen_fixed_pages(pass->unseen);
    const uint64_t named =
        (other.rss ? other.bytes : peak) + fixed.code + fixed.data + fixed.stacks;
    const char *text = add_part(report, "", other.bytes, least, "live memory");
    text = add_part(report, text, fixed.code, least, "code");
    text = add_part(report, text, fixed.data, least, "static data");
    text = add_part(report, text, fixed.stacks, least, "stacks");
    /* By a line of its own. */
    bool is_explained = processes == 1 && pass->divergence.rss && !pass->divergence.is_slight;
    if (fixed.code && !is_explained)
        text =
            add_part(report, text, mp_beyond(rss, named), least, name_remainder(pass, processes));
    if (other.rss)
        return mp_report_text(
            report, "RSS was highest at another time, near %s (see mpreport resident)%s%s.",
            mp_report_time(report, other.time), *text ? ", with " : "", text);
    const char *lead = named > rss + least ? "Not all of that was in RAM at peak RSS, which had"
                                           : "The rest of peak RSS:";
    return *text ? mp_report_text(report, "%s %s.", lead, text) : NULL;
}
