/* A filter that matches nothing is most likely a slip, and would pass every budget. */
#include "lib/report/views/pass.h"
#include "lib/symbols/frames.h"

#include <inttypes.h>

static bool has_pid(const mp_pass *pass, uint32_t pid)
{
    for (size_t i = 0; i < mp_reader_stream_count(pass->reader); i++)
        if (mp_pass_header(pass, i)->pid == pid)
            return true;
    return false;
}

static bool has_tid(const mp_pass *pass, uint32_t tid)
{
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++)
        if (mp_replay_process(pass->replay, i)->counted &&
            mp_replay_find_thread(pass->replay, i, tid))
            return true;
    return false;
}

/* Gives each named frame that is in a counted stack. Parents come before their children. */
static bool *frames_in_use(const mp_pass *pass)
{
    const mp_names *names = pass->query->names;
    bool *stacks = calloc(mp_names_stack_count(names) + 1, sizeof *stacks);
    bool *frames = stacks ? calloc(mp_names_frame_count(names) + 1, sizeof *frames) : NULL;
    for (size_t i = 1; frames && i < pass->ledger->sites.count; i++)
        stacks[pass->ledger->sites.items[i].tag] |= pass->ledger->sites.items[i].counted;
    for (uint32_t id = (uint32_t)mp_names_stack_count(names); frames && id--;) {
        stacks[mp_names_stack(names, id)->parent] |= stacks[id];
        frames[mp_names_stack(names, id)->frame] |= stacks[id];
    }
    free(stacks);
    return frames;
}

static bool has_function(const mp_names *names, const bool *frames, const char *pattern)
{
    for (uint32_t id = 0; id < mp_names_frame_count(names); id++)
        if (frames[id] && mp_function_matches(pattern, mp_names_frame(names, id)->label))
            return true;
    return false;
}

void mp_filters_assess(mp_pass *pass)
{
    const mp_query *query = pass->query;
    mp_coverage *coverage = &pass->coverage;
    for (size_t i = 0; i < query->pids.count; i++)
        if (!has_pid(pass, query->pids.items[i]))
            mp_coverage_omit(coverage, MP_NOTE_PROCESS,
                             "No process matches --pid %" PRIu32 "; --by=process lists them.",
                             query->pids.items[i]);
    for (size_t i = 0; i < query->tids.count; i++)
        if (!has_tid(pass, query->tids.items[i]))
            mp_coverage_omit(coverage, MP_NOTE_PROCESS,
                             "No thread matches --tid %" PRIu32 "; --by=thread lists them.",
                             query->tids.items[i]);
    if (!query->functions.count)
        return;
    bool *frames = frames_in_use(pass);
    coverage->failed |= !frames;
    for (size_t i = 0; frames && i < query->functions.count; i++)
        if (!has_function(query->names, frames, query->functions.items[i]))
            mp_coverage_omit(coverage, MP_NOTE_PROCESS,
                             "No allocation matches --function '%s'; --stacks shows the names.",
                             query->functions.items[i]);
    free(frames);
}
