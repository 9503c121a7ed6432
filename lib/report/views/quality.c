/* Says what a capture lacks, and what that does to the numbers. */
#include "lib/base/text.h"
#include "lib/report/views/pass.h"
#include "lib/symbols/interpreter.h"
#include "libfmt/evidence.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

enum { NAMED_IN_NOTICES = 5 };

static bool is_imported(const mp_pass *pass, const mp_process *process)
{
    return *mp_pass_header(pass, process->stream)->source;
}

const char *mp_quality_ending(mp_pass *pass, const mp_process *process)
{
    uint32_t code = process->ending.code;
    if (process->ending.time >= pass->subject->to)
        return "still running";
    if (process->gauges[MP_GAUGE_OOM_KILLS])
        return "out of memory";
    switch (process->ending.reason) {
    case MP_END_EXIT:
        return mp_report_text(pass->report, "exit %" PRIu32, code);
    case MP_END_SIGNAL:
        return mp_report_text(pass->report, "killed by %s", mp_text_signal(code).text);
    case MP_END_EXEC:
        return "exec";
    case MP_END_STOP:
        return is_imported(pass, process) ? "end not recorded" : "capture stopped";
    case MP_END_ROTATION:
        return "goes on in another file";
    case MP_END_SIZE_CAP:
        return "size cap reached";
    case MP_END_WRITE_ERROR:
        return mp_report_text(pass->report, "write error: %s", strerror((int)(code & INT32_MAX)));
    case MP_END_CUT:
        return "end missing";
    default:
        return "gone, probably killed";
    }
}

/* To start a sentence. The pid is lost with a stream's header, and some imports have none. */
static const char *subject_of(mp_pass *pass, size_t stream)
{
    uint32_t pid = mp_pass_header(pass, stream)->pid;
    if (!pid && mp_reader_stream_count(pass->reader) == 1)
        return "The process";
    return pid ? mp_report_text(pass->report, "Process %" PRIu32, pid)
               : mp_report_text(pass->report, "Stream %zu", stream + 1);
}

static void describe_inputs(mp_pass *pass)
{
    for (size_t i = 0, named = 0; i < mp_reader_input_count(pass->reader); i++) {
        const mp_input_report *input = mp_reader_input(pass->reader, i);
        if (input->after_healing.status != MP_OK && named++ < NAMED_IN_NOTICES)
            MP_NOTICE(pass->report, "%s is %s; all that is intact in it was used.", input->name,
                      mp_status_name(input->after_healing.status));
    }
    uint64_t missing;
    if (!mp_reader_misses_streams(pass->reader, &missing))
        return;
    if (missing)
        MP_NOTICE(pass->report, "The events of %s whole process%s are missing.",
                  mp_text_count(missing).text, missing == 1 ? "" : "es");
    else
        MP_NOTICE(pass->report, "Whole processes may be missing.");
}

static void assess_method(mp_pass *pass, const mp_stream_header *header)
{
    bool *quality = pass->report->quality;
    quality[MP_QUALITY_SAMPLED] |= header->sample_interval != 0;
    quality[MP_QUALITY_CULLED] |= header->minimum_lifetime != 0;
    quality[MP_QUALITY_EXCERPT] |= (header->flags & MP_STREAM_EXCERPT) != 0;
    if (header->sample_interval)
        MP_NOTICE(pass->report,
                  "Blocks were sampled, once in about %s, so their numbers are estimates. "
                  "+/- gives a 95%% interval; a peak tends to be overestimated.",
                  mp_text_bytes(header->sample_interval).text);
    if (header->minimum_lifetime)
        MP_NOTICE(
            pass->report,
            "Blocks freed within %s were culled. They count as allocated and temporary, but "
            "never as live, and the others only from that age on: the true peak may be higher, "
            "and a kill can lose one block for each thread.",
            mp_text_duration(header->minimum_lifetime).text);
    if (*header->source)
        MP_NOTICE(pass->report, "This capture was imported from %s.", header->source);
    if (header->flags & MP_STREAM_COARSE_TIME)
        MP_NOTICE(pass->report, "Times are coarser than they are shown.");
    if (header->flags & MP_STREAM_UNKNOWN_THREADS && pass->query->by == MP_BY_THREAD)
        MP_NOTICE(pass->report, "This capture does not tell threads apart.");
}

/* Then the next stream begins with a gap, which has a notice of its own. */
static bool is_resumed(const mp_pass *pass, const mp_stream *stream)
{
    for (size_t i = 0; i < mp_reader_stream_count(pass->reader); i++) {
        const mp_stream_header *header = &mp_reader_stream(pass->reader, i)->header;
        if (header->link == MP_LINK_ROTATION && header->linked_stream == stream->header.id)
            return true;
    }
    return false;
}

static void describe_streams(mp_pass *pass)
{
    for (size_t i = 0, named = 0; i < mp_reader_stream_count(pass->reader); i++) {
        const mp_stream *stream = mp_reader_stream(pass->reader, i);
        if (!pass->counted[i])
            continue;
        assess_method(pass, &stream->header);
        mp_end_reason reason = stream->ending.reason;
        bool capped = reason == MP_END_SIZE_CAP || reason == MP_END_WRITE_ERROR;
        if (capped && named < NAMED_IN_NOTICES && !is_resumed(pass, stream)) {
            named++;
            MP_NOTICE(pass->report, "Nothing of process %" PRIu32 " was recorded after %s: %s.",
                      stream->header.pid, mp_report_time(pass->report, stream->ending.time),
                      reason == MP_END_SIZE_CAP ? "the file reached its size cap"
                                                : "the file could not be written");
        }
    }
}

static void describe_gap(mp_pass *pass, const mp_incident *gap)
{
    mp_report *report = pass->report;
    const mp_event *event = &gap->event;
    const char *who = subject_of(pass, gap->stream);
    const char *from = mp_report_time(report, event->time);
    if (event->kind == MP_GAP_CUT) {
        MP_NOTICE(pass->report, "Whatever %c%s did after %s is missing.", tolower(*who), who + 1,
                  from);
        return;
    }
    const mp_stream *stream = mp_reader_stream(pass->reader, gap->stream);
    const char *lost = event->kind == MP_GAP_DAMAGE && stream->gaps && !stream->lost_events
                           ? "records without events"
                           : "an unknown number of events";
    if (event->value)
        lost = mp_report_text(report, "%s event%s", mp_text_count(event->value).text,
                              mp_text_plural(event->value));
    MP_NOTICE(pass->report, "%s lost %s from %s to %s: %s.", who, lost, from,
              mp_report_time(report, event->time + event->size),
              event->kind == MP_GAP_DROPPED ? "the profiler could not record them"
                                            : "the capture was damaged");
}

static void list_incidents(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_journal *journal = mp_replay_journal(pass->replay);
    for (size_t i = 0; i < journal->gaps.first.count; i++) {
        const mp_incident *gap = &journal->gaps.first.items[i];
        const mp_event *event = &gap->event;
        const char *cause = mp_event_kind_name(MP_EVENT_GAP, event->kind);
        if (pass->reader == pass->query->subjects[pass->query->subject_count - 1].reader)
            MP_REPORT_ADD(report, report->gaps,
                          (mp_moment){event->time, event->size,
                                      mp_pass_header(pass, gap->stream)->pid, cause ? cause : ""});
        if (i < NAMED_IN_NOTICES)
            describe_gap(pass, gap);
    }
    if (journal->gaps.count > NAMED_IN_NOTICES)
        MP_NOTICE(pass->report, "There are %s gaps in all, with at least %s events lost.",
                  mp_text_count(journal->gaps.count).text,
                  mp_text_count(journal->lost_events).text);
    if (journal->lacks_events)
        MP_NOTICE(pass->report,
                  "Allocations in a gap are not counted, and blocks freed in one seem to live "
                  "on. Leaks that may be false for that reason are marked.");
    for (size_t i = 0; i < journal->remarks.first.count; i++) {
        const mp_incident *note = &journal->remarks.first.items[i];
        MP_NOTICE(pass->report, "The profiler noted: %s",
                  mp_pass_string(pass, note->stream, note->event.text));
    }
    for (size_t i = 0; i < journal->marks.first.count && !report->comparison; i++) {
        const mp_incident *mark = &journal->marks.first.items[i];
        const char *name = mp_pass_string(pass, mark->stream, mark->event.text);
        MP_REPORT_ADD(
            report, report->marks,
            (mp_moment){mark->event.time, 0, mp_pass_header(pass, mark->stream)->pid, name});
    }
}

static void describe_blindness(mp_pass *pass, const mp_stream_header *header)
{
    bool inherits = header->link == MP_LINK_FORK || header->link == MP_LINK_ROTATION;
    if (*header->source)
        MP_NOTICE(pass->report,
                  "Memory from before the other tool began to record is not counted.");
    else if (!inherits || mp_reader_has_stream(pass->reader, header->linked_stream))
        MP_NOTICE(pass->report, "Memory from before a process's capture began is not counted.");
}

/* That is how a pool or a server ends its workers, so it changes nothing for the reader. */
static bool is_dismissed_worker(const mp_pass *pass, const mp_process *process)
{
    return process->ending.reason == MP_END_SIGNAL && process->ending.code == SIGTERM &&
           mp_pass_header(pass, process->first_stream)->link != MP_LINK_NONE && pass->query->terse;
}

static void assess_processes(mp_pass *pass)
{
    size_t in_range = 0, interrupted = 0, running = 0;
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (!process->counted || !process->in_range)
            continue;
        in_range++;
        if (process->blind)
            describe_blindness(pass, mp_pass_header(pass, process->first_stream));
        if (process->state != MP_PROCESS_ENDED)
            running++;
        else if (mp_process_interrupted(process) && pass->shows_leaks &&
                 !is_dismissed_worker(pass, process) && interrupted++ < NAMED_IN_NOTICES)
            MP_NOTICE(pass->report, "%s %s (%s): its \"leaks\" are what was live then.",
                      subject_of(pass, process->stream),
                      is_imported(pass, process) ? "may not have exited" : "did not exit",
                      mp_quality_ending(pass, process));
    }
    if (interrupted > NAMED_IN_NOTICES)
        MP_NOTICE(pass->report, "The same holds for %s more.",
                  mp_text_count(interrupted - NAMED_IN_NOTICES).text);
    if (pass->shows_leaks && in_range && (running || pass->subject->from))
        MP_NOTICE(pass->report,
                  "In a range, \"leaks\" are what was allocated in it and still live at its end.");
    if (!in_range && !pass->coverage.misses_processes)
        MP_NOTICE(pass->report, "No process%s ran in this %s.",
                  pass->query->pids.count ? " with that pid" : "",
                  pass->subject->from || pass->subject->to != UINT64_MAX ? "range" : "capture");
}

/* A glob may catch more than was meant. Ranks of one job have their own origins too, but overlap.
 */
static void assess_times(mp_pass *pass)
{
    size_t runs = 0;
    uint64_t origin = 0, end = 0;
    for (size_t i = 0; i < mp_reader_stream_count(pass->reader); i++) {
        const mp_stream *stream = mp_reader_stream(pass->reader, i);
        if (!pass->counted[i])
            continue;
        runs += !runs || (stream->header.origin != origin && stream->header.origin > end);
        origin = stream->header.origin;
        end = MP_HIGHER(end, stream->ending.time);
    }
    if (runs > 1)
        MP_NOTICE(pass->report, "This adds up %s separate runs. To compare them, use diff.",
                  mp_text_count(runs).text);
    for (size_t i = 0; runs && i < pass->subject->at_count; i++)
        if (pass->subject->at[i] > end)
            MP_NOTICE(pass->report, "Nothing was recorded at %s: the capture ends at %s.",
                      mp_report_time(pass->report, pass->subject->at[i]),
                      mp_report_time(pass->report, end));
}

static void assess_stacks(mp_pass *pass)
{
    mp_amount cut = {0};
    bool unknown = false;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        if (!site->counted)
            continue;
        mp_amount allocated = mp_site_sum(pass->ledger, site, MP_SUM_ALLOCATED);
        const mp_named_stack *stack = mp_names_stack(pass->query->names, site->tag);
        unknown |= stack->has_unknown;
        if (stack->has_cut)
            mp_amount_add(&cut, allocated);
    }
    uint64_t cuts = mp_amount_blocks(cut);
    if (!pass->report->comparison)
        mp_report_fact(pass->report, "cut_stacks", mp_number(MP_VALUE_COUNT, cuts));
    if (cuts)
        MP_NOTICE(pass->report,
                  "%s allocation%s had a stack whose outer frames are missing; it starts at [cut].",
                  mp_text_count(cuts).text, mp_text_plural(cuts));
    if (unknown)
        MP_NOTICE(pass->report,
                  "Some frames were lost and show as [unknown]. That changes no total.");
}

static void state_verdict(mp_pass *pass)
{
    const mp_coverage *coverage = &pass->coverage;
    bool *quality = pass->report->quality;
    quality[MP_QUALITY_PARTIAL] |= mp_coverage_is_partial(coverage);
    quality[MP_QUALITY_CUT] |= coverage->cut;
    quality[MP_QUALITY_DAMAGED] |= coverage->damaged;
    quality[MP_QUALITY_REPAIRED] |= coverage->repaired;
    quality[MP_QUALITY_HEALED] |= coverage->healed;
    if (mp_coverage_is_partial(coverage) || mp_coverage_is_lossy(coverage))
        quality[MP_QUALITY_COMPLETE] = false;
    for (size_t i = 0; i < coverage->omission_count; i++)
        MP_NOTICE(pass->report, "%s%s", coverage->omissions[i].noted ? "The profiler noted: " : "",
                  coverage->omissions[i].text);
    if (coverage->has_more_omissions)
        MP_NOTICE(pass->report, "More is missed; mpcat --events=note lists the notes.");
}

void mp_quality_assess(mp_pass *pass)
{
    mp_coverage *coverage = &pass->coverage;
    mp_filters_assess(pass);
    if (pass->status == MP_OK)
        pass->status = mp_coverage_of_files(coverage, pass->reader,
                                            pass->query->pids.count ? pass->counted : NULL,
                                            &pass->subject->unnamed);
    if (pass->status == MP_OK)
        pass->status = mp_coverage_of_replay(coverage, pass->reader, pass->replay);
    state_verdict(pass);
    mp_bounds_describe(pass);
    describe_inputs(pass);
    describe_streams(pass);
    list_incidents(pass);
    assess_processes(pass);
    assess_times(pass);
    assess_stacks(pass);
    if (pass->query->names && mp_names_options_of(pass->query->names)->keep_interpreter &&
        mp_lacks_interpreter_frames(pass->reader))
        MP_NOTICE(pass->report, "Stacks are shown as recorded: %s.", MP_INTERPRETER_FRAMES_HINT);
}
