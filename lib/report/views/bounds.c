/* What bounded a run: the memory limit of its processes, and the size of its file. */
#include "lib/base/text.h"
#include "lib/heap/out_of_memory.h"
#include "lib/report/views/pass.h"

#include <ctype.h>

enum { MOST_KILLS_NAMED = 5 };

/* The limit is that of a process which ran out of memory, or else one that all had. */
static void describe_limit(mp_pass *pass)
{
    mp_report *report = pass->report;
    uint64_t kills = 0, limit = 0;
    bool agree = true;
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        uint64_t own = process->gauges[MP_GAUGE_LIMIT];
        if (!process->counted || !process->in_range)
            continue;
        agree &= !own || !limit || own == limit;
        limit = own && !kills ? own : limit;
        if (!process->gauges[MP_GAUGE_OOM_KILLS] || kills++ >= MOST_KILLS_NAMED)
            continue;
        limit = own;
        mp_oom_sentence said = mp_out_of_memory(mp_pass_header(pass, process->stream)->pid, own);
        MP_NOTICE(report, "%c%s.", toupper(*said.text), said.text + 1);
    }
    if (kills > MOST_KILLS_NAMED)
        MP_NOTICE(report, "So did %s more.", mp_text_count(kills - MOST_KILLS_NAMED).text);
    if (report->comparison)
        return;
    report->memory_limit = kills || agree ? limit : 0;
    report->ran_out_of_memory = kills;
    if (kills)
        mp_report_fact(report, "oom_kills", mp_number(MP_VALUE_COUNT, kills));
    if (kills && limit)
        mp_report_fact(report, "memory_limit_bytes", mp_number(MP_VALUE_BYTES, limit));
}

/* The figures of a whole run are as good as ever. Those of a time within the history are not. */
static void describe_history(mp_pass *pass)
{
    const mp_subject *subject = pass->subject;
    uint64_t until = 0;
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        until = process->counted ? MP_HIGHER(until, process->compacted_until) : until;
    }
    pass->report->quality[MP_QUALITY_COMPACTED] |= until != 0;
    bool looks_inside = (subject->from && subject->from < until) || subject->to < until ||
                        pass->query->interval || pass->query->pids.count ||
                        pass->query->tids.count || pass->query->functions.count;
    for (size_t i = 0; i < subject->at_count; i++)
        looks_inside |= subject->at[i] < until;
    if (until && looks_inside)
        MP_NOTICE(
            pass->report,
            "Before %s the capture has only a few hundred moments, and a figure there is that "
            "of the last one before it. Of the peaks, only the whole run's is exact.",
            mp_report_time(pass->report, until));
}

void mp_bounds_describe(mp_pass *pass)
{
    describe_limit(pass);
    describe_history(pass);
}
