#include "lib/heap/resident/unseen.h"

#include "lib/heap/replay/holdings.h"

mp_unseen *mp_unseen_new(mp_replay *replay, const mp_unseen_options *options)
{
    mp_unseen *unseen = calloc(1, sizeof *unseen);
    if (!unseen)
        return NULL;
    unseen->replay = replay;
    unseen->filtered = options->filtered;
    unseen->charges = (mp_charges){
        .replay = replay, .from = options->from, .adds_to_heap = options->adds_to_heap};
    return unseen;
}

static void forget_pages(mp_unseen_process *process)
{
    mp_scans_free(&process->scans);
    mp_picture_free(&process->picture);
    MP_CLEAR(NULL, process->claims);
    MP_CLEAR(NULL, process->guesses);
    MP_CLEAR(NULL, process->faults);
    MP_CLEAR(NULL, process->listed);
    for (int backing = 0; backing < MP_BACKINGS; backing++)
        MP_CLEAR(NULL, process->rises[backing].lines);
}

void mp_unseen_free(mp_unseen *unseen)
{
    if (!unseen)
        return;
    for (size_t i = 0; i < unseen->processes.count; i++) {
        forget_pages(&unseen->processes.items[i]);
        mp_territory_free(&unseen->processes.items[i].modules);
    }
    mp_charges_free(&unseen->charges);
    free(unseen->processes.items);
    free(unseen);
}

static void begin_process(mp_unseen *unseen, mp_unseen_process *process, size_t index)
{
    size_t parent = mp_holdings_parent(unseen->replay, index);
    process->index = index;
    process->family = parent == SIZE_MAX ? index : unseen->processes.items[parent].family;
    process->has_base = parent == SIZE_MAX && !mp_replay_process(unseen->replay, index)->blind;
    unseen->running++;
}

/* Takes a process's latest scan out of the sums, or with a sign of 1 puts it in. */
static void count_scan(mp_unseen *unseen, const mp_unseen_process *process, uint64_t sign)
{
    if (!mp_replay_process(unseen->replay, process->index)->counted)
        return;
    unseen->scanned += sign * (process->picture.unshared + process->picture.shared);
    unseen->fixed.code += sign * process->fixed.code;
    unseen->fixed.data += sign * process->fixed.data;
    unseen->fixed.stacks += sign * process->fixed.stacks;
}

static void begin_scan(mp_unseen_process *process)
{
    for (mp_backing backing = 0; backing < MP_BACKINGS; backing++)
        mp_rises_begin_scan(&process->rises[backing]);
}

static void end_scan(mp_unseen *unseen, mp_unseen_process *process, uint64_t time)
{
    mp_picture next;
    if (!mp_scans_apply(&process->scans, time, &process->picture, &next)) {
        unseen->charges.status = MP_NOMEM;
        return;
    }
    count_scan(unseen, process, UINT64_MAX);
    mp_picture_free(&process->picture);
    process->picture = next;
    mp_unseen_take_scan(unseen, process);
    count_scan(unseen, process, 1);
    if (unseen->scanned > unseen->highest_scanned || time < unseen->charges.from) {
        unseen->highest_scanned = unseen->scanned;
        unseen->fixed_at_highest = unseen->fixed;
    }
}

static void end_process(mp_unseen *unseen, mp_unseen_process *process, const mp_process *about)
{
    count_scan(unseen, process, UINT64_MAX);
    mp_unseen_drop_claims(unseen, process);
    mp_charges_apply(&unseen->charges, about->ending.reason != MP_END_EXEC);
    /* With no scan and no reading by kind, its mappings may be in RAM as far as its RSS allows. */
    if (!process->picture.number && !about->gauges[MP_GAUGE_RSS_ANON] && about->in_range)
        process->inferred = about->peak_rss ? MP_LOWER(process->mapped_high, about->peak_rss)
                                            : process->mapped_high;
    forget_pages(process);
    unseen->running--;
}

static void take_event(mp_unseen *unseen, mp_unseen_process *process, size_t stream,
                       const mp_event *event)
{
    mp_scans_step step = mp_scans_take(&process->scans, stream, event);
    mp_address_range range = {event->address, event->address + event->size};
    if (step == MP_SCANS_NOMEM ||
        (event->type == MP_EVENT_MODULE && range.start < range.end &&
         !mp_territory_add(&unseen->processes.items[process->family].modules, range)))
        unseen->charges.status = MP_NOMEM;
    else if (step == MP_SCANS_BEGAN)
        begin_scan(process);
    else if (step == MP_SCANS_ENDED)
        end_scan(unseen, process, event->time);
    else if (event->type == MP_EVENT_GAUGE)
        mp_unseen_take_gauge(unseen, process, event);
    else if (event->type == MP_EVENT_CLAIM)
        mp_unseen_take_claim(unseen, process, stream, event);
    else if (event->type == MP_EVENT_RUNNING)
        mp_unseen_take_running(unseen, process, stream, event);
    else if (event->type == MP_EVENT_MAP || event->type == MP_EVENT_HELD_MAP ||
             event->type == MP_EVENT_UNMAP)
        mp_unseen_take_mapping(unseen, process, event);
}

mp_status mp_unseen_take(mp_unseen *unseen, size_t stream, const mp_event *event)
{
    size_t index = mp_replay_process_of(unseen->replay, stream);
    const mp_process *about = mp_replay_process(unseen->replay, index);
    if (!MP_EXTEND(unseen->processes, mp_replay_process_count(unseen->replay)))
        return MP_NOMEM;
    mp_unseen_process *process = &unseen->processes.items[index];
    unseen->charges.time = event->time;
    if (event->type == MP_EVENT_START && stream == about->first_stream)
        begin_process(unseen, process, index);
    if (event->type == MP_EVENT_END && about->state == MP_PROCESS_ENDED)
        end_process(unseen, process, about);
    else if (about->counted || event->type == MP_EVENT_MODULE)
        take_event(unseen, process, stream, event);
    mp_charges_apply(&unseen->charges, false);
    return unseen->charges.status;
}

const mp_page_claims *mp_unseen_claims(const mp_unseen *unseen, size_t process)
{
    return &unseen->processes.items[process].claims;
}

uint64_t mp_unseen_peak(const mp_unseen *unseen)
{
    return unseen->charges.peak;
}

uint64_t mp_unseen_upper_bound(const mp_unseen *unseen)
{
    uint64_t most = 0;
    for (size_t i = 0; i < unseen->processes.count; i++)
        most = MP_HIGHER(most, unseen->processes.items[i].inferred);
    return unseen->charges.peak + most;
}

mp_fixed_pages mp_unseen_fixed_pages(const mp_unseen *unseen)
{
    return unseen->fixed_at_highest;
}
