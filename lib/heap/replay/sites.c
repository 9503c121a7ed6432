/* Finds or makes the records of call sites and threads. */
#include "lib/heap/replay/state.h"

static bool is_early(const mp_replay *replay, const mp_event *event, uint64_t age)
{
    return (age < event->time ? event->time - age : 0) < replay->options.from;
}

/* `site` has what it is of; this fills in whose it is. */
static mp_status add_site(mp_replay *replay, mp_lineage *process, mp_site site,
                          const mp_event *first, uint32_t *index)
{
    const mp_replay_options *options = &replay->options;
    site.process = process->index;
    site.counted = process->facts.counted;
    site.settled = process->facts.shut_down;
    site.stack = options->ignore_stacks ? 0 : first->stack;
    site.tid = options->by_thread ? first->tid : 0;
    site.next = process->sites;
    *index = 0;
    mp_status status = MP_OK;
    if (site.counted && options->new_site)
        status = options->new_site(options->context, &site, first);
    if (status != MP_OK)
        return status;
    if (!(*index = mp_ledger_add_site(&replay->ledger, &site)))
        return MP_NOMEM;
    process->sites = *index;
    return MP_OK;
}

/* Using a sealed site again once it is empty keeps repeated searches from multiplying sites. */
static bool takes_blocks(const mp_ledger *ledger, mp_site *site)
{
    if (site->sealed && !site->settled && !mp_site_sum(ledger, site, MP_SUM_LIVE).blocks)
        site->sealed = site->searched = false;
    return !site->closed && !site->sealed;
}

/* NOLINTNEXTLINE(misc-no-recursion): once at most */
uint32_t mp_site_for(mp_replay *replay, size_t stream, mp_memory memory, const mp_event *event,
                     uint64_t age, mp_status *status)
{
    const mp_replay_options *options = &replay->options;
    bool early = is_early(replay, event, age);
    uint32_t tid = options->by_thread ? event->tid : 0;
    const uint8_t call = options->by_call ? event->kind : mp_call_family(event->kind);
    uint64_t key = mp_site_key(call, tid, options->ignore_stacks ? 0 : event->stack);
    mp_id_map *sites = &replay->streams[stream].sites[memory][early];
    uint32_t index = mp_id_map_get(sites, key);
    if (index && takes_blocks(&replay->ledger, &replay->ledger.sites.items[index]))
        return index;
    if (event->stack && options->keeps_stack &&
        !options->keeps_stack(options->context, event->stack)) {
        mp_event stackless = *event;
        stackless.stack = 0;
        return mp_site_for(replay, stream, memory, &stackless, age, status);
    }

    mp_site site = {.kind = mp_call_family(event->kind) ? MP_SITE_OBJECTS : MP_SITE_BLOCKS,
                    .memory = memory & 3,
                    .early = early,
                    .stream = (uint32_t)stream};
    mp_status added = add_site(replay, mp_lineage_of(replay, stream), site, event, &index);
    if (added == MP_OK && mp_id_map_put(NULL, sites, key, index))
        return index;
    *status = added == MP_OK ? MP_NOMEM : added;
    return 0;
}

mp_status mp_replay_add_unseen_site(mp_replay *replay, size_t process, size_t stream,
                                    const mp_event *event, mp_site_kind kind, bool by_mapping,
                                    uint32_t *index)
{
    mp_site site = {.kind = kind & 7,
                    .by_mapping = by_mapping,
                    .memory = MP_MEMORY_HEAP,
                    .early = is_early(replay, event, 0),
                    .stream = (uint32_t)stream};
    return add_site(replay, &replay->processes[process], site, event, index);
}

void mp_replay_change_unseen(mp_replay *replay, uint32_t site, uint64_t gained, uint64_t lost,
                             uint64_t time, bool left)
{
    mp_site *changed = &replay->ledger.sites.items[site];
    if (gained > lost && time > replay->processes[changed->process].facts.prelude_until)
        mp_site_add(&replay->ledger, changed, MP_SUM_ALLOCATED,
                    (mp_amount){.bytes = gained - lost});
    mp_ledger_change_unseen(&replay->ledger, changed, gained, lost, time, left);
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
