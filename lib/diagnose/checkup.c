#include "lib/diagnose/checkup.h"

#include "lib/diagnose/refusal.h"
#include "tools/common/inputs.h"
#include "tools/common/progress.h"

#include <string.h>

finding *checkup_add(checkup *check)
{
    if (check->finding_count < MAX_FINDINGS)
        check->finding_count++;
    return &check->findings[check->finding_count - 1];
}

bool checkup_has(const checkup *check, const char *cause)
{
    for (size_t i = 0; i < check->finding_count; i++) {
        if (strcmp(check->findings[i].cause, cause) == 0)
            return true;
    }
    return false;
}

static void explain_recorded_gaps(checkup *check)
{
    const contents *found = &check->contents;
    const char *advice = "totals leave those events out, and a leak from before a gap may be false";
    if (found->has_gap_from_writer) {
        finding *gap = checkup_add(check);
        finding_set(gap, "gap", true, "the profiler could not record some events, and noted that");
        finding_advise(gap, "%s", advice);
    }
    if (check->verdict.status == MP_OK && (found->has_gap_in_records || found->misses_streams)) {
        finding *gap = checkup_add(check);
        finding_set(gap, "gap", true, "it was made from a damaged or unfinished capture");
        finding_advise(gap, "if you have another copy of that, mpmerge fills the gaps from it");
    } else if (check->verdict.status == MP_OK && !check->input->complete &&
               !contents_lack_something(found)) {
        finding *gap = checkup_add(check);
        finding_set(gap, "gap", true, "one part of it records a loss that another makes good");
        finding_advise(gap, "mpmerge makes one complete capture of it");
    }
}

static void explain_unused_tail(checkup *check)
{
    tail_state state = check->tail.state;
    if (state != TAIL_STALE && state != TAIL_FOREIGN && state != TAIL_UNUSABLE)
        return;
    finding *found = checkup_add(check);
    finding_set(found, "tail", true, "%s %s", check->tail.path, tail_objection(&check->tail));
    finding_advise(found, "%s",
                   state == TAIL_STALE ? "it can be removed"
                   : state == TAIL_FOREIGN
                       ? "mprepair leaves it out"
                       : "try mprepair on the machine that wrote it, as its owner");
}

static mp_status examine(checkup *check, const char *name)
{
    mp_reader *reader = check->reader;
    mp_reader_check_on_add(reader, check->depth.quick ? MP_CHECK_HASHES : MP_CHECK_ALL);
    mp_status status = inputs_add(reader, name);
    if (status == MP_OK)
        status = mp_reader_start(reader);
    if (status == MP_OK)
        status = contents_survey(reader, !check->depth.quick, &check->contents);
    if (status == MP_OK && check->depth.heap) {
        progress_begin("replaying", check->name);
        status = mp_heap_check(reader, &check->heap);
        progress_end();
    }
    if (status != MP_OK)
        return status;

    check->input = mp_reader_input(reader, 0);
    check->evidence = mp_reader_evidence(reader, 0);
    check->verdict = check->input->verdict;
    tail_assess(reader, 0, &check->tail);
    check->repair_helps = check->verdict.status != MP_OK && check->contents.processes;
    if (check->verdict.status == MP_CORRUPT)
        status = explain_corruption(check);
    if (check->verdict.status != MP_OK && !checkup_has(check, "text-mode"))
        explain_unfinished(check);
    explain_endings(check);
    explain_recorded_gaps(check);
    explain_unused_tail(check);
    /* A read that failed on the way would have left the diagnosis wrong. */
    return status == MP_OK ? mp_reader_error(reader, NULL).status : status;
}

void checkup_run(checkup *check, const char *name, checkup_depth depth)
{
    memset(check, 0, sizeof *check);
    check->depth = depth;
    check->name = strcmp(name, "-") == 0 ? STANDARD_INPUT_NAME : name;
    mp_status status = inputs_new_reader(false, &check->reader);
    if (status == MP_OK)
        status = examine(check, name);
    if (status == MP_OK)
        return;
    check->input = NULL;
    check->finding_count = 0;
    if (status == MP_NOMEM) {
        check->verdict = (mp_error){.status = MP_NOMEM};
        finding_set(checkup_add(check), "unreadable", true, "out of memory");
    } else {
        check->verdict = mp_reader_error(check->reader, NULL);
        refusal_explain(check->reader, 0, check->verdict, checkup_add(check));
    }
}
