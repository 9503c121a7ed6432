#include "lib/diagnose/checkup.h"

#include "lib/diagnose/explain.h"
#include "lib/diagnose/refusal.h"

#include <string.h>

static void explain_recorded_gaps(mp_checkup *check)
{
    const mp_contents *found = &check->contents;
    const char *advice = "totals leave those events out, and a leak from before a gap may be false";
    if (found->compacted_until) {
        mp_check_finding *history = mp_checkup_add(check);
        mp_finding_set(history, "compacted", true,
                       "mprun --keep has left only a history of the events before %s",
                       mp_contents_time(check->reader, found->compacted_until).text);
        mp_finding_advise(history, "the peak, the leaks and the trends are those of the whole run");
    }
    if (found->has_gap_from_writer) {
        mp_check_finding *gap = mp_checkup_add(check);
        mp_finding_set(gap, "gap", true,
                       "the profiler could not record some events, and noted that");
        mp_finding_advise(gap, "%s", advice);
    }
    if (check->verdict.status == MP_OK && (found->has_gap_in_records || found->misses_streams)) {
        mp_check_finding *gap = mp_checkup_add(check);
        mp_finding_set(gap, "gap", true, "it was made from a damaged or unfinished capture");
        mp_finding_advise(gap, "if you have another copy of that, mpmerge fills the gaps from it");
    } else if (check->verdict.status == MP_OK && !check->input->complete &&
               !mp_contents_lack_something(found) && !found->compacted_until) {
        mp_check_finding *gap = mp_checkup_add(check);
        mp_finding_set(gap, "gap", true, "one part of it records a loss that another makes good");
        mp_finding_advise(gap, "mpmerge makes one complete capture of it");
    }
}

static void explain_unused_tail(mp_checkup *check)
{
    mp_found_tail_state state = check->tail.state;
    if (state != TAIL_STALE && state != TAIL_FOREIGN && state != TAIL_UNUSABLE)
        return;
    mp_check_finding *found = mp_checkup_add(check);
    mp_finding_set(found, "tail", true, "%s %s", check->tail.path, mp_tail_objection(&check->tail));
    mp_finding_advise(found, "%s",
                      state == TAIL_STALE ? "it can be removed"
                      : state == TAIL_FOREIGN
                          ? "mprepair leaves it out"
                          : "try mprepair on the machine that wrote it, as its owner");
}

static mp_status examine(mp_checkup *check, mp_phase_listener *phase)
{
    mp_reader *reader = check->reader;
    mp_status status = mp_reader_error(reader, NULL).status;
    if (status == MP_OK)
        status = mp_reader_start(reader);
    if (status == MP_OK)
        status = mp_contents_survey(reader, !check->depth.quick, phase, &check->contents);
    if (status == MP_OK && check->depth.heap) {
        phase("replaying", check->name);
        status = mp_heap_check(reader, &check->heap);
        phase(NULL, NULL);
    }
    if (status != MP_OK)
        return status;

    check->input = mp_reader_input(reader, 0);
    check->evidence = mp_reader_evidence(reader, 0);
    check->verdict = check->input->verdict;
    mp_tail_assess(reader, 0, &check->tail);
    check->repair_helps = check->verdict.status != MP_OK && check->contents.processes;
    check->healable = check->input->after_healing.status == MP_OK;
    if (check->verdict.status == MP_CORRUPT)
        status = mp_explain_corruption(check);
    if (check->verdict.status != MP_OK && !mp_checkup_has(check, "text-mode"))
        mp_explain_unfinished(check);
    mp_explain_endings(check);
    explain_recorded_gaps(check);
    explain_unused_tail(check);
    /* A read that failed on the way would have left the diagnosis wrong. */
    return status == MP_OK ? mp_reader_error(reader, NULL).status : status;
}

void mp_checkup_run(mp_checkup *check, mp_reader *reader, const char *name, mp_checkup_depth depth,
                    mp_phase_listener *phase)
{
    memset(check, 0, sizeof *check);
    check->depth = depth;
    check->name = name;
    check->reader = reader;
    mp_status status = reader ? examine(check, phase) : MP_NOMEM;
    if (status == MP_OK)
        return;
    check->input = NULL;
    check->finding_count = 0;
    if (status == MP_NOMEM) {
        check->verdict = (mp_error){.status = MP_NOMEM};
        mp_finding_set(mp_checkup_add(check), "unreadable", true, "out of memory");
    } else {
        check->verdict = mp_reader_error(check->reader, NULL);
        mp_refusal_explain(check->reader, 0, check->verdict, mp_checkup_add(check));
    }
}
