/* Takes the events in order, and stops at each moment. */
#include "lib/edit/compact/drafter.h"

#include <string.h>

static void add_output(mp_drafter *d, mp_recorded *source, size_t input, uint64_t start)
{
    mp_draft_stream *stream = MP_APPEND(d->draft->streams);
    if (!mp_drafter_check(d, stream && source))
        return;
    *stream = (mp_draft_stream){.source = source, .input = input, .start = start};
    mp_drafter_check(d, (stream->times = calloc(d->plan->moments.count, sizeof *stream->times)));
}

static void add_outputs(mp_drafter *d)
{
    const mp_plan *plan = d->plan;
    for (size_t i = 0; i < plan->stream_count; i++) {
        const mp_planned_stream *planned = d->inputs[i].planned = &plan->streams[i];
        d->inputs[i].output = (uint32_t)d->draft->streams.count;
        if (planned->has_begun && planned->stays)
            add_output(d, planned->source, i, planned->source->header.start);
    }
    uint32_t sum = (uint32_t)d->draft->streams.count;
    for (size_t i = 0; i < plan->stream_count; i++) {
        if (plan->streams[i].stays)
            continue;
        d->inputs[i].output = sum;
        if (d->draft->streams.count == sum)
            add_output(d, mp_sources_summed(plan->input.sources, plan->streams[i].source), SIZE_MAX,
                       mp_reader_stream(plan->input.reader, i)->header.start);
        d->draft->newly_summed += plan->streams[i].source != plan->input.sources->summed;
    }
}

/* Readers take the events of one tick stream by stream. So that no sum over streams passes the
 * moment's own, those that fall come two ticks early, and others that rise one. */
static void choose_times(mp_drafter *d, const mp_kept_moment *moment, uint32_t own)
{
    const uint64_t tick = d->plan->tick;
    uint64_t earliest = d->moment ? MP_LOWER(moment[-1].time + tick, moment->time) : 0;
    size_t changed = 0;
    for (size_t i = 0; i < d->draft->streams.count; i++)
        changed += d->outputs[i].has_changed;
    for (size_t i = 0; i < d->draft->streams.count; i++) {
        mp_drafted_output *output = &d->outputs[i];
        uint64_t early = (int64_t)(output->live - output->live_before) <= 0 && changed > 1 ? 2
                         : own != MP_NEVER && own != i                                     ? 1
                                                                                           : 0;
        d->draft->streams.items[i].times[d->moment] =
            MP_HIGHER(moment->time - early * tick, earliest);
        output->live_before = output->live;
        output->has_changed = false;
    }
}

static void take_moment(mp_drafter *d, bool has_places)
{
    const mp_kept_moment *moment = &d->plan->moments.items[d->moment];
    bool is_last = d->moment + 1 == d->plan->moments.count;
    uint32_t own = moment->stream == SIZE_MAX ? MP_NEVER : d->inputs[moment->stream].output;
    for (size_t i = 0; i < d->plan->stream_count; i++) {
        mp_drafted_input *in = &d->inputs[i];
        bool keeps =
            in->planned->stays && (is_last || (moment->keeps_blocks && moment->stream == i));
        if (keeps)
            in->blocks_kept_before = d->moment + 1;
        if (in->is_running && in->mappings_changed &&
            (keeps || moment->is_peak || mp_drafter_stream(d, in)->steps.count < d->most_steps))
            mp_drafter_read_mappings(d, i);
    }
    if (d->unseen)
        mp_drafter_read_claims(d, has_places ? own : MP_NEVER, is_last);
    mp_drafter_read_gauges(d);
    if (moment->ends_interval)
        mp_drafter_close_tallies(d);
    choose_times(d, moment, own);
}

static void apply(mp_drafter *d, mp_batch run)
{
    if (d->feed.status == MP_OK)
        d->feed.status = mp_replay_apply(d->replay, run.stream, run.events, run.count);
    if (d->feed.status == MP_OK && d->unseen && !mp_feed_is_block(run.events))
        d->feed.status = mp_unseen_take(d->unseen, run.stream, run.events);
}

/* A child begins with the mappings that the draft gives its parent at the fork. */
static void pass_on_mappings(mp_drafter *d, size_t parent, const mp_event *fork)
{
    const mp_listed_mappings *from = &d->inputs[parent].mappings;
    d->inputs[parent].has_forked = true;
    for (size_t i = parent + 1; from->count && i < d->plan->stream_count; i++) {
        const mp_stream_header *header = &d->plan->streams[i].source->header;
        mp_listed_mappings *to = &d->inputs[i].mappings;
        if (d->plan->streams[i].stays && header->link == MP_LINK_FORK &&
            header->linked_stream == d->plan->streams[parent].source->header.id &&
            header->fork_token == fork->value && mp_drafter_check(d, MP_EXTEND(*to, from->count)))
            memcpy(to->items, from->items, from->count * sizeof *from->items);
    }
}

static void end_stream(mp_drafter *d, size_t index)
{
    mp_drafted_input *in = &d->inputs[index];
    mp_ending ending = mp_reader_stream(d->plan->input.reader, index)->ending;
    mp_drafter_stream(d, in)->ending =
        in->planned->stays ? ending : (mp_ending){MP_END_EXIT, 0, ending.time};
    in->is_running = false;
    d->draft->has_ended_streams |= in->planned->stays;
    if (in->planned->stays)
        mp_drafter_close_tallies(d);
    else
        mp_drafter_read_mappings(d, index);
    mp_drafter_close_blocks(d, index);
}

static void take_pinned(mp_drafter *d, mp_batch run, uint64_t position)
{
    const mp_event *event = run.events;
    bool is_end = event->type == MP_EVENT_END;
    /* What a scan has found counts at its own moment. */
    if (!is_end)
        apply(d, run);
    take_moment(d, event->type == MP_EVENT_SCAN && event->kind == MP_SCAN_END);
    if (is_end) {
        apply(d, run);
        end_stream(d, run.stream);
    } else if (event->type == MP_EVENT_SCAN) {
        mp_drafter_take_scan(d, run.stream, event, position, true);
    } else {
        mp_drafter_add_step(d, d->inputs[run.stream].output, MP_PHASE_LAST, *event);
    }
    if (event->type == MP_EVENT_FORK)
        pass_on_mappings(d, run.stream, event);
    d->moment++;
}

static void count_mapping(mp_drafter *d, size_t stream, const mp_event *event)
{
    mp_held_mapping added;
    if (mp_replay_first_mapping(d->replay, stream, event->address, event->address + 1, &added))
        mp_drafter_count(d, stream, event,
                         MP_CALL_MMAP | (added.flags & MP_MAP_FILE ? MP_TOTAL_OF_FILE : 0),
                         MP_TOTAL_ALLOCATED, (mp_amount){event->size, MP_ONE_BLOCK, 0});
}

static void take_other(mp_drafter *d, mp_batch run, uint64_t position)
{
    const mp_event *event = run.events;
    mp_drafted_input *in = &d->inputs[run.stream];
    apply(d, run);
    mp_drafter_take_scan(d, run.stream, event, position, false);
    in->is_running |= event->type == MP_EVENT_START;
    in->mappings_changed |= event->type == MP_EVENT_MAP || event->type == MP_EVENT_UNMAP ||
                            event->type == MP_EVENT_HELD_MAP;
    if (event->type == MP_EVENT_MAP)
        count_mapping(d, run.stream, event);
    else if (event->type == MP_EVENT_END)
        end_stream(d, run.stream);
    else if (event->type == MP_EVENT_TOTAL || event->type == MP_EVENT_CULLED)
        mp_drafter_take_total(d, run.stream, event);
    else
        mp_drafter_take_context(d, run.stream, event, position);
}

/* The gap that begins a history has counted the events of its span. */
static void count_events(mp_drafter *d, mp_batch run)
{
    const mp_event *first = run.events;
    uint64_t *events = &mp_drafter_stream(d, &d->inputs[run.stream])->events;
    uint64_t history_end = mp_replay_process(d->plan->replay, run.stream)->compacted_until;
    if (first->type == MP_EVENT_GAP && first->kind == MP_GAP_COMPACTED)
        *events += first->value;
    else if (first[run.count - 1].time >= history_end && first->type < MP_EVENT_START)
        *events += run.count;
}

static void take_all(mp_drafter *d)
{
    const mp_kept_moments *moments = &d->plan->moments;
    while (mp_feed_fill(&d->feed)) {
        uint64_t position = d->feed.position;
        const mp_kept_moment *next = &moments->items[d->moment];
        if (next->position == position && !next->is_pinned) {
            take_moment(d, false);
            d->moment++;
            continue;
        }
        mp_batch run = mp_feed_take(&d->feed, next->position, UINT64_MAX);
        count_events(d, run);
        if (next->position == position) {
            take_pinned(d, run, position);
        } else if (!mp_feed_is_block(run.events)) {
            take_other(d, run, position);
        } else {
            mp_drafter_take_blocks(d, run);
            if (d->unseen)
                apply(d, run);
        }
    }
    for (; d->feed.status == MP_OK && d->moment < moments->count; d->moment++)
        take_moment(d, false);
    d->moment = (uint32_t)moments->count - 1;
    mp_drafter_keep_the_rest(d);
}

/* The replay knows best what a process has leaked: its children may have freed some. */
static void sum_leaks(mp_drafter *d)
{
    static const uint16_t functions[] = {MP_CALL_MALLOC, MP_CALL_POOL_ALLOC, MP_CALL_MMAP,
                                         MP_CALL_MMAP | MP_TOTAL_OF_FILE};
    const mp_ledger *ledger = mp_replay_ledger(d->plan->replay);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        mp_amount leaked = mp_site_unfreed(ledger, site);
        if (!d->plan->streams[site->process].stays && !mp_site_is_unseen(site) && leaked.blocks)
            mp_drafter_count(d, site->stream, &(mp_event){.stack = site->stack},
                             site->kind == MP_SITE_OBJECTS ? MP_CALL_PY_MALLOC
                                                           : functions[site->memory],
                             MP_TOTAL_LEAKED, leaked);
    }
    /* With the sum's last change, so that it does not seem to run on. */
    const mp_draft_stream *sum = &d->draft->streams.items[d->draft->streams.count - 1];
    while (d->moment && d->plan->moments.items[d->moment - 1].time > sum->ending.time)
        d->moment--;
    mp_drafter_close_tallies(d);
}

static int by_kind_and_site(const void *left, const void *right)
{
    const mp_draft_change *a = left, *b = right;
    if (a->kind != b->kind)
        return MP_ORDER(a->kind, b->kind);
    return a->site != b->site ? MP_ORDER(a->site, b->site) : MP_ORDER(a->moment, b->moment);
}

static void free_drafter(mp_drafter *d)
{
    for (size_t i = 0; d->inputs && i < d->plan->stream_count; i++) {
        mp_drafted_input *in = &d->inputs[i];
        mp_map *maps[] = {&in->blocks[0], &in->blocks[1], &in->sites,
                          &in->threads,   &in->totals,    &in->context};
        for (size_t at = 0; at < sizeof maps / sizeof(mp_map *); at++)
            mp_map_clear(NULL, maps[at]);
        free(in->mappings.items);
        mp_scans_free(&in->scans);
        mp_picture_free(&in->picture);
    }
    mp_unseen_free(d->unseen);
    mp_replay_free(d->replay);
    mp_map_clear(NULL, &d->left_to_children);
    mp_map_clear(NULL, &d->site_index);
    mp_map_clear(NULL, &d->change_index);
    free(d->inputs);
    free(d->outputs);
    free(d->live.items);
    free(d->totals.items);
    free(d->tallies.items);
    free(d->listed.items);
}

mp_status mp_draft_read(mp_draft *draft, const mp_plan *plan, size_t most_steps, size_t most_blocks)
{
    *draft = (mp_draft){.plan = plan};
    mp_drafter d = {.draft = draft,
                    .plan = plan,
                    .feed = {.reader = plan->input.reader, .until = plan->input.until},
                    .most_steps = most_steps,
                    .most_blocks = most_blocks,
                    .inputs = calloc(plan->stream_count, sizeof *d.inputs),
                    .outputs = calloc(plan->stream_count, sizeof *d.outputs)};
    mp_replay_options options = {.by_thread = true, .territory = plan->has_unseen};
    d.feed.status = mp_replay_new(plan->input.reader, &options, &d.replay);
    if (mp_drafter_check(&d, d.inputs && d.outputs && MP_EXTEND(d.live, 1)))
        d.feed.status = mp_replay_run(d.replay, 0);
    if (d.feed.status == MP_OK && plan->has_unseen)
        mp_drafter_check(&d, (d.unseen = mp_unseen_new(d.replay, &(mp_unseen_options){0})));
    if (d.feed.status == MP_OK)
        add_outputs(&d);
    if (d.feed.status == MP_OK) {
        mp_drafter_add_territories(&d);
        take_all(&d);
    }
    if (d.feed.status == MP_OK)
        sum_leaks(&d);
    MP_SORT(draft->changes, by_kind_and_site);
    free_drafter(&d);
    return d.feed.status;
}

void mp_draft_free(mp_draft *draft)
{
    for (size_t i = 0; i < draft->streams.count; i++) {
        free(draft->streams.items[i].times);
        free(draft->streams.items[i].steps.items);
        free(draft->streams.items[i].blocks.items);
    }
    free(draft->streams.items);
    free(draft->sites.items);
    free(draft->changes.items);
    *draft = (mp_draft){0};
}
