#include "lib/heap/leaks.h"

#include "lib/symbols/runtimes.h"

/* Only three streams are not the program's to close. And if a runtime holds very many blocks from
 * one place, the program has made it pile them up, as by never joining its threads. */
enum { STANDARD_STREAMS = 3, MOST_OF_RUNTIME = 1000 };

/* One sample can stand for any number of blocks, so it takes several to tell. */
static bool is_runtimes(const mp_site *site, mp_amount left)
{
    uint64_t most = site->kept_by == MP_KEPT_BY_STDIO ? STANDARD_STREAMS : MOST_OF_RUNTIME;
    return site->kept_by != MP_KEPT_BY_PROGRAM &&
           (mp_amount_blocks(left) <= most || mp_amount_error(left) >= left.bytes);
}

static mp_amount without(mp_amount whole, mp_amount part)
{
    if (part.blocks >= whole.blocks || part.bytes > whole.bytes)
        return (mp_amount){0};
    mp_amount_subtract(&whole, part);
    return whole;
}

/* A runtime does not lose its blocks, so a lost one was the program's after all. */
mp_leaks mp_site_leaks(const mp_ledger *ledger, const mp_site *site)
{
    mp_leaks leaks = {0};
    mp_amount *parts = leaks.parts;
    const mp_amount *unreached =
        site->early || site->kept_by == MP_KEPT_BY_ALLOCATOR
            ? NULL
            : mp_ledger_unreached(ledger, (uint32_t)(site - ledger->sites.items));
    if (unreached) {
        parts[MP_LEAK_LOST] = parts[MP_LEAK_INDIRECT] = unreached[MP_UNREACHED_INDIRECT - 1];
        mp_amount_add(&parts[MP_LEAK_LOST], unreached[MP_UNREACHED_LOST - 1]);
        parts[MP_LEAK_EXCUSED] = unreached[MP_UNREACHED_EXCUSED - 1];
    }
    const mp_amount rest = without(without(mp_site_unfreed(ledger, site), parts[MP_LEAK_LOST]),
                                   parts[MP_LEAK_EXCUSED]);
    if (is_runtimes(site, rest)) {
        parts[MP_LEAK_RUNTIME] = rest;
        return leaks;
    }
    if (unreached)
        parts[MP_LEAK_POSSIBLE] = unreached[MP_UNREACHED_POSSIBLE - 1];
    parts[site->searched ? MP_LEAK_REACHABLE : MP_LEAK_UNSEARCHED] =
        without(rest, parts[MP_LEAK_POSSIBLE]);
    return leaks;
}

mp_amount mp_site_leaked(const mp_ledger *ledger, const mp_site *site)
{
    mp_amount left = mp_site_unfreed(ledger, site);
    if (!left.blocks)
        return left;
    mp_leaks leaks = mp_site_leaks(ledger, site);
    return leaks.parts[MP_LEAK_RUNTIME].blocks ? leaks.parts[MP_LEAK_LOST]
                                               : without(left, leaks.parts[MP_LEAK_EXCUSED]);
}

void mp_leaks_add(mp_leaks *sum, const mp_leaks *more)
{
    for (int part = 0; part < MP_LEAK_PARTS; part++)
        mp_amount_add(&sum->parts[part], more->parts[part]);
}

static const char FORCE[] = "record it again with mprun --find-lost";
static const char WHILE_RUNNING[] = "next time, run mprun --find-lost-in PID while it is alive";

static mp_missing_search explain_skip(uint64_t reason)
{
    static const mp_missing_search reasons[] = {
        [MP_SKIPPED_UNWANTED] = {"the search was turned off", "leave out mprun's --no-find-lost"},
        [MP_SKIPPED_NO_KEEPER] = {"mprun was not there to do it",
                                  "record it with mprun --find-lost --wait"},
        [MP_SKIPPED_BRIEF] = {"it was one of many short processes", FORCE},
        [MP_SKIPPED_TOO_COSTLY] = {"a search would have taken too much time or memory", FORCE},
        [MP_SKIPPED_NO_MEMORY] = {"the search ran out of memory",
                                  "record it again with more memory free, or with mprun --sample"},
        [MP_SKIPPED_UNREADABLE] = {"mprun could not read its memory",
                                   "run both as one user, where ptrace is allowed"},
        [MP_SKIPPED_THREADS] = {"its threads could not be stopped",
                                "run it where ptrace is allowed, and under no debugger"},
        [MP_SKIPPED_UNKNOWN_BLOCKS] = {"its capture was streamed, trimmed or missing events",
                                       "record it whole to a file"},
        [MP_SKIPPED_LONG_PAUSE] = {"that would have stopped it for too long",
                                   "allow more with mprun --max-pause"}};
    if (reason < sizeof reasons / sizeof *reasons)
        return reasons[reason];
    return (mp_missing_search){"the search was skipped", "a newer mpreport may say why"};
}

mp_missing_search mp_explain_missing_search(const mp_reader *reader, const mp_process *process)
{
    const mp_stream_header *header = &mp_reader_stream(reader, process->stream)->header;
    if (process->searches.skipped)
        return explain_skip(process->searches.skipped);
    if (*header->source)
        return (mp_missing_search){"the capture was imported", "record it with mprun"};
    if (process->state != MP_PROCESS_ENDED)
        return (mp_missing_search){"it was still running",
                                   "mprun --find-lost-in PID searches a running process"};
    if (header->flags & MP_STREAM_EXCERPT && process->ending.reason == MP_END_STOP)
        return (mp_missing_search){"the excerpt stops before its end", "try the whole capture"};
    if (process->searches.was_cut)
        return (mp_missing_search){"the search's end is missing", FORCE};
    switch (process->ending.reason) {
    case MP_END_EXIT:
        return (mp_missing_search){"an older mprun recorded it, or it left by a raw system call",
                                   FORCE};
    case MP_END_EXEC:
        return (mp_missing_search){"it became another program", WHILE_RUNNING};
    case MP_END_STOP:
        return (mp_missing_search){"the capture stopped before its exit", FORCE};
    case MP_END_SIGNAL:
    case MP_END_UNKNOWN:
        return (mp_missing_search){"it was killed", WHILE_RUNNING};
    default:
        return (mp_missing_search){"its end is not in the capture",
                                   "if it still runs, try mprun --find-lost-in PID"};
    }
}
