#include "tools/mprun/find_lost.h"

#include "lib/base/text.h"
#include "lib/keeper/inquiry.h"
#include "tools/common/cli.h"
#include "tools/mprun/patterns.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *explain_error(int error)
{
    switch (error) {
    case ESRCH:
        return "there is no such process";
    case EACCES:
        return "it is another user's; ask as that user, or as root";
    case ENOENT:
        return "it is not being recorded; for a process that mprun did not start, use mprun -p "
               "with --find-lost";
    case ECONNREFUSED:
        return "no mprun looks after it, or that is out of reach from here";
    case EPIPE:
        return "its mprun gave no answer; its recording may have ended";
    default:
        return strerror(error);
    }
}

static const char *explain_reason(unsigned reason)
{
    switch (reason) {
    case MP_SKIPPED_NO_MEMORY:
        return "the search would have left it too little memory";
    case MP_SKIPPED_UNREADABLE:
        return "its memory may not be read; try again while it is busy, or start it with "
               "--find-lost, or as root";
    case MP_SKIPPED_THREADS:
        return "its threads could not be stopped: ptrace is forbidden, a debugger is attached, or "
               "one is blocked in a write";
    case MP_SKIPPED_UNKNOWN_BLOCKS:
        return "its capture does not tell which blocks are live; mpreport says what that lacks";
    case MP_SKIPPED_LONG_PAUSE:
        return "it would have stood still for too long; allow more with --max-pause";
    default:
        return "its recording ended, or went on in a new file, before the search was done";
    }
}

int find_lost_in(const run_options *options)
{
    static mp_inquiry result;
    const uint32_t pid = options->searched_pid;
    uint64_t max_pause = getenv("MP_MAX_PAUSE") ? options->settings.max_pause : 0;
    int error = mp_inquire(&result, pid, max_pause);
    if (error || result.reason) {
        cli_say("cannot search process %u: %s", pid,
                error ? explain_error(error) : explain_reason(result.reason));
        return EXIT_MPRUN_FAILED;
    }
    if (options->quiet)
        return EXIT_DONE;
    cli_say("searched process %u, which stood still for %s", result.pid,
            mp_text_duration(result.pause).text);
    char *files = *result.pinned ? patterns_for_run(result.pinned, result.origin) : NULL;
    cli_say("next: mpreport lost %s", files ? files : "on the other end");
    free(files);
    return EXIT_DONE;
}
