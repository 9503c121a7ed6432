/* Tells of the streams that did not end by themselves. */
#include "lib/base/text.h"
#include "lib/diagnose/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

void mp_explain_write_error(mp_checkup *check, const char *who, const char *when, int error)
{
    mp_check_finding *found = mp_checkup_add(check);
    bool full = error == ENOSPC || error == EDQUOT;
    const char *cause = full ? "disk-full" : error == EFBIG ? "size-cap" : "write-error";
    mp_finding_set(found, cause, true, "%s could write no more%s: %s", who, when, strerror(error));
    mp_finding_advise(found, "%s",
                      full             ? "free some space, or give mprun -o a path on a larger disk"
                      : error == EFBIG ? "raise ulimit -f, or write to another file system"
                                       : "check the disk or the pipe, then capture again");
}

static void explain_signal(mp_checkup *check, const char *who, const char *when, uint32_t number)
{
    mp_check_finding *found = mp_checkup_add(check);
    mp_finding_set(found, "killed", true, "%s was killed by %s%s", who, mp_text_signal(number).text,
                   when);
    mp_finding_advise(found, "%smpreport leaks shows what it held then",
                      number == SIGKILL ? "dmesg tells if memory ran out; " : "");
}

static void explain_ending(mp_checkup *check, size_t stream, uint64_t others)
{
    const mp_ending *ending = &mp_reader_stream(check->reader, stream)->ending;
    char who[128], when[64];
    int length = snprintf(who, sizeof who, "%s", mp_contents_process(check->reader, stream).text);
    if (others)
        snprintf(who + length, sizeof who - (size_t)length, " (like %s other%s)",
                 mp_text_count(others).text, mp_text_plural(others));
    snprintf(when, sizeof when, " at %s", mp_contents_time(check->reader, ending->time).text);

    if (ending->reason == MP_END_SIGNAL) {
        explain_signal(check, who, when, ending->code);
        return;
    }
    if (ending->reason == MP_END_WRITE_ERROR) {
        mp_explain_write_error(check, who, when, (int)ending->code);
        return;
    }
    mp_check_finding *found = mp_checkup_add(check);
    if (ending->reason == MP_END_SIZE_CAP) {
        mp_finding_set(found, "size-cap", true, "%s reached the capture's size cap%s", who, when);
        mp_finding_advise(found, "raise the cap to capture the rest");
    } else if (ending->reason == MP_END_STOP) {
        mp_finding_set(found, "stopped", true, "the capture of %s was stopped%s", who, when);
        mp_finding_advise(found,
                          "what it held then is reported as leaked, but may have been freed");
    } else {
        mp_finding_set(found, "killed", false, "%s was probably killed%s: nobody saw how it ended",
                       who, when);
        mp_finding_advise(found, "mpreport leaks shows what it held then");
    }
}

static bool is_early(mp_end_reason reason)
{
    return reason == MP_END_UNKNOWN || reason == MP_END_SIGNAL || reason == MP_END_STOP ||
           reason == MP_END_SIZE_CAP || reason == MP_END_WRITE_ERROR;
}

void mp_explain_endings(mp_checkup *check)
{
    struct {
        size_t first;
        uint64_t others;
    } kinds[MAX_FINDINGS / 2];
    size_t kind_count = 0;
    for (size_t i = 0; i < mp_reader_stream_count(check->reader); i++) {
        const mp_ending *ending = &mp_reader_stream(check->reader, i)->ending;
        if (!is_early(ending->reason))
            continue;
        size_t kind = 0;
        for (; kind < kind_count; kind++) {
            const mp_ending *known = &mp_reader_stream(check->reader, kinds[kind].first)->ending;
            if (known->reason == ending->reason && known->code == ending->code)
                break;
        }
        if (kind < kind_count) {
            kinds[kind].others++;
        } else if (kind < sizeof kinds / sizeof *kinds) {
            kinds[kind_count].first = i;
            kinds[kind_count++].others = 0;
        }
    }
    for (size_t kind = 0; kind < kind_count; kind++)
        explain_ending(check, kinds[kind].first, kinds[kind].others);
}
