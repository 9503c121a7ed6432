/* Finds or makes the records of call sites and threads. */
#include "lib/heap/replay/state.h"

uint32_t mp_site_for(mp_replay *replay, size_t stream, mp_memory memory, const mp_event *event,
                     uint64_t age, mp_status *status)
{
    const mp_replay_options *options = &replay->options;
    bool early = (age < event->time ? event->time - age : 0) < options->from;
    uint32_t tid = options->by_thread ? event->tid : 0;
    /* Linux's thread ids leave the top byte free. */
    uint32_t call = options->by_call ? (uint32_t)event->kind << 24 : 0;
    uint32_t stack = options->ignore_stacks ? 0 : event->stack;
    uint64_t key = mp_map_key(tid ^ call, stack);
    mp_id_map *sites = &replay->streams[stream].sites[memory][early];
    uint32_t known = mp_id_map_get(sites, key);
    if (known && !replay->ledger.sites.items[known].closed)
        return known;

    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_site site = {.process = process->index,
                    .memory = memory & 3,
                    .counted = process->facts.counted,
                    .early = early,
                    .settled = process->facts.shut_down,
                    .stream = (uint32_t)stream,
                    .stack = stack,
                    .tid = tid,
                    .next = process->sites};
    if (site.counted && options->new_site) {
        *status = options->new_site(options->context, &site, event);
        if (*status != MP_OK)
            return 0;
    }
    uint32_t index = mp_ledger_add_site(&replay->ledger, &site);
    if (!index || !mp_id_map_put(NULL, sites, key, index)) {
        *status = MP_NOMEM;
        return 0;
    }
    process->sites = index;
    return index;
}

void mp_sites_forget(mp_stream_state *stream)
{
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++)
        for (int early = 0; early < 2; early++)
            mp_id_map_clear(NULL, &stream->sites[memory][early]);
}

mp_thread_state *mp_thread_for(mp_replay *replay, size_t stream, uint32_t tid, mp_status *status)
{
    size_t process = replay->streams[stream].process;
    mp_thread_state *thread = mp_known_thread(replay, process, tid);
    if (thread)
        return thread;
    uint64_t key = mp_map_key(process, tid);
    thread = MP_APPEND(replay->threads);
    if (!thread || !mp_map_put(&replay->thread_index,
                               (mp_map_slot){key, (uint32_t)replay->threads.count, 0})) {
        *status = MP_NOMEM;
        return NULL;
    }
    thread->facts = (mp_thread){.process = (uint32_t)process, .tid = tid};
    return thread;
}

const mp_thread *mp_replay_thread(const mp_replay *replay, size_t index)
{
    return index < replay->threads.count ? &replay->threads.items[index].facts : NULL;
}

const mp_thread *mp_replay_find_thread(const mp_replay *replay, size_t process, uint32_t tid)
{
    const mp_thread_state *thread = mp_known_thread(replay, process, tid);
    return thread ? &thread->facts : NULL;
}
