/* Says which blocks the searches do not answer for, and why. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"

#include <inttypes.h>

/* The leaks that may be lost though no search says so, and the process that has most of them. */
typedef struct {
    uint64_t bytes;
    size_t processes;
    const mp_process *worst;
} open_leaks;

typedef uint64_t open_bytes(const mp_process *process, const mp_leaks *leaks);

static bool is_shown(const mp_process *process)
{
    return process->counted && process->in_range;
}

bool mp_lost_is_known(const mp_pass *pass)
{
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (is_shown(process) && process->searches.count &&
            process->searches.time >= pass->subject->from)
            return pass->query->memory == MP_MEMORY_HEAP;
    }
    return false;
}

static open_leaks find_open(mp_pass *pass, open_bytes *count)
{
    const size_t processes = mp_replay_process_count(pass->replay);
    uint64_t *bytes = calloc(processes + 1, sizeof *bytes), most = 0;
    open_leaks open = {0};
    pass->report->failed |= !bytes;
    for (size_t i = 1; bytes && i < pass->ledger->sites.count; i++) {
        const uint32_t process = pass->ledger->sites.items[i].process;
        const mp_leaks leaks = mp_pass_leaks(pass, i);
        bytes[process] += count(mp_replay_process(pass->replay, process), &leaks);
    }
    for (size_t i = 0; bytes && i < processes; i++) {
        open.bytes += bytes[i];
        open.processes += bytes[i] != 0;
        if (bytes[i] > most)
            open.worst = mp_replay_process(pass->replay, i);
        most = MP_HIGHER(most, bytes[i]);
    }
    free(bytes);
    return open;
}

static uint64_t unsearched(const mp_process *process, const mp_leaks *leaks)
{
    (void)process;
    return leaks->parts[MP_LEAK_UNSEARCHED].bytes;
}

/* What other threads allocate while a process exits had no time to be lost. */
static uint64_t unsearched_before_end(const mp_process *process, const mp_leaks *leaks)
{
    return process->searches.is_last ? 0 : unsearched(process, leaks);
}

static uint64_t not_found_lost(const mp_leaks *leaks)
{
    return leaks->parts[MP_LEAK_POSSIBLE].bytes + leaks->parts[MP_LEAK_REACHABLE].bytes;
}

/* What was reachable at an earlier search may have been lost since. */
static uint64_t not_searched_at_end(const mp_process *process, const mp_leaks *leaks)
{
    bool is_stale = process->searches.count && !process->searches.is_last;
    return unsearched_before_end(process, leaks) + (is_stale ? not_found_lost(leaks) : 0);
}

static uint64_t searched_with_caution(const mp_process *process, const mp_leaks *leaks)
{
    return process->searches.was_cautious ? not_found_lost(leaks) : 0;
}

/* The program that a process ran last, since only that one can have been searched at its exit. */
static const mp_process *any_shown(const mp_pass *pass)
{
    const mp_process *chosen = NULL;
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (is_shown(process) && (!chosen || process->first_image == chosen->first_image))
            chosen = process;
    }
    return chosen;
}

static const char *explain(mp_pass *pass, open_leaks open)
{
    const mp_process *process = open.worst ? open.worst : any_shown(pass);
    if (!process)
        return "no process ran";
    if (process->searches.is_last)
        return process->searches.time < pass->subject->from ? "the search came before the range"
                                                            : "allocated after the search";
    mp_missing_search missing = mp_explain_missing_search(pass->reader, process);
    const char *who = "the process";
    const uint32_t pid = mp_pass_header(pass, process->stream)->pid; /* 0 in a history's sum */
    if (mp_replay_process_count(pass->replay) > 1)
        who = pid ? mp_report_text(pass->report, "process %" PRIu32, pid) : "an ended process";
    const char *others = open.processes > 1 ? mp_report_text(pass->report, ", the largest of %s,",
                                                             mp_text_count(open.processes).text)
                                            : "";
    return mp_report_text(pass->report, "%s%s was not searched%s, as %s; %s", who, others,
                          process->searches.count ? " again" : "", missing.why, missing.advice);
}

const char *mp_search_why_none(mp_pass *pass)
{
    if (pass->search_near)
        return "no process that ran at that time was ever searched; leave out --at to see why";
    open_leaks open = find_open(pass, unsearched_before_end);
    return explain(pass, open.worst ? open : find_open(pass, unsearched));
}

void mp_search_warn_of_caution(mp_pass *pass)
{
    if (find_open(pass, searched_with_caution).bytes)
        MP_NOTICE(pass->report,
                  "Some blocks were not recorded, or were inherited from a parent with "
                  "threads or shared memory. The search took whatever they may point to "
                  "for reachable, so more may be lost than it found.");
}

void mp_search_describe(mp_pass *pass)
{
    mp_report *report = pass->report;
    uint64_t first = UINT64_MAX, last = 0;
    bool all_last = true;
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (!is_shown(process) || !process->searches.count)
            continue;
        first = MP_LOWER(first, process->searches.time);
        last = MP_HIGHER(last, process->searches.time);
        all_last &= process->searches.is_last;
    }
    mp_report_fact(report, "search_time", mp_number(MP_VALUE_TIME, last));
    const char *when = mp_report_text(report, "at %s", mp_report_time(report, last));
    if (first != last)
        when = mp_report_text(report, "from %s to %s", mp_report_time(report, first),
                              mp_report_time(report, last));
    if (pass->search_near)
        when = mp_report_text(report, "%s, the nearest to %s", when,
                              mp_report_time(report, pass->search_near));
    else if (!all_last)
        when = mp_report_text(report, "%s; more may have been lost since", when);
    if (pass->search_near || !all_last)
        mp_report_line(report, "Searched", when);
    mp_search_warn_of_caution(pass);
}

void mp_search_warn_of_rest(mp_pass *pass)
{
    if (!mp_lost_is_known(pass)) {
        MP_NOTICE(pass->report, "What is lost is not known: %s.", mp_search_why_none(pass));
        return;
    }
    open_leaks open = pass->search_near ? (open_leaks){0} : find_open(pass, unsearched_before_end);
    if (open.bytes)
        MP_NOTICE(pass->report, "Another %s may be lost: %s.", mp_text_bytes(open.bytes).text,
                  explain(pass, open));
}

const char *mp_search_doubt(mp_pass *pass, uint64_t room)
{
    open_leaks open = pass->search_near ? (open_leaks){0} : find_open(pass, not_searched_at_end);
    if (open.bytes > room)
        return mp_report_text(pass->report, "another %s may be lost: %s",
                              mp_text_bytes(open.bytes).text, explain(pass, open));
    uint64_t hidden = find_open(pass, searched_with_caution).bytes;
    if (hidden <= room - open.bytes)
        return NULL;
    return mp_report_text(pass->report,
                          "%s may only seem reachable, since some blocks were not recorded, or "
                          "were inherited from a parent with threads or shared memory",
                          mp_text_bytes(hidden).text);
}
