/* Chooses, from what the first pass has found, the streams and the moments that stay. */
#include "lib/edit/compact/plan.h"

#include <signal.h>

enum {
    MOST_ENDED = 64,
    BYTES_PER_ENDED = 64 << 10,
    FIRST_MARKS = 16,
    LAST_MARKS = 48,
    /* A child has no stream until it allocates, so the latest forks stay in case one follows. */
    FORKS_AWAITED = 64,
    RECENT_FORKS_AWAITED = 4096,
    FORKS_PINNED = 4,
    THRIFTY_STRIDE = 8
};

static const uint64_t FORK_PATIENCE_NS = 10000000000;

static bool has_ended(const mp_planned_stream *stream)
{
    return stream->end.time;
}

static bool ran_at(const mp_planned_stream *stream, uint64_t time)
{
    return stream->source->first_time <= time && time <= stream->end.time;
}

/* The fork that began a stream, or NULL. */
static mp_planned_fork *fork_of(const mp_plan *plan, size_t index)
{
    const mp_stream_header *header = &plan->streams[index].source->header;
    return header->link == MP_LINK_FORK
               ? mp_plan_fork(plan, header->linked_stream, header->fork_token)
               : NULL;
}

typedef enum { CLAIM_RECENT, CLAIM_KILLED, CLAIM_AT_PEAK } claim_to_stay;

typedef struct {
    size_t stream;
    claim_to_stay claim;
    uint64_t end;
} ended_stream;

static int strongest_first(const void *left, const void *right)
{
    const ended_stream *a = left, *b = right;
    return a->claim != b->claim ? MP_ORDER(b->claim, a->claim) : MP_ORDER(b->end, a->end);
}

static claim_to_stay claim_of(const mp_plan *plan, size_t index)
{
    const mp_planned_stream *stream = &plan->streams[index];
    mp_ending ending = mp_reader_stream(plan->input.reader, index)->ending;
    if (mp_survey_snapshot(&plan->survey, index) ||
        ran_at(stream, plan->peaks[MP_PEAK_WITH_UNSEEN].at.time))
        return CLAIM_AT_PEAK;
    return ending.reason == MP_END_SIGNAL && ending.code == SIGKILL ? CLAIM_KILLED : CLAIM_RECENT;
}

static bool choose_ended(mp_plan *plan, mp_thrift thrift)
{
    MP_VECTOR(ended_stream) ended = {0};
    bool ok = true;
    for (size_t i = 0; i < plan->stream_count; i++) {
        mp_planned_stream *stream = &plan->streams[i];
        /* The first names the run. */
        stream->stays = !i || !has_ended(stream);
        if (!stream->stays && stream->source != plan->input.sources->summed)
            ok = ok &&
                 MP_PUSH(NULL, ended, ((ended_stream){i, claim_of(plan, i), stream->end.time}));
    }
    MP_SORT(ended, strongest_first);
    uint64_t others = thrift == MP_THRIFT_NONE ? plan->input.budget / BYTES_PER_ENDED : 0;
    for (size_t i = 0; thrift < MP_THRIFT_PAST && i < MP_LOWER(ended.count, MOST_ENDED); i++)
        plan->streams[ended.items[i].stream].stays =
            ended.items[i].claim == CLAIM_AT_PEAK || i < others;
    free(ended.items);
    return ok;
}

static bool is_recent(const mp_plan *plan, const mp_planned_fork *fork)
{
    return plan->input.until - fork->at.time < FORK_PATIENCE_NS;
}

static void await_children(mp_plan *plan)
{
    for (size_t i = 0; i < plan->stream_count; i++)
        if (fork_of(plan, i))
            fork_of(plan, i)->has_child = true;
    for (size_t i = plan->forks.count, awaited = 0; i--;) {
        mp_planned_fork *fork = &plan->forks.items[i];
        fork->stays = !fork->has_child &&
                      awaited++ < (is_recent(plan, fork) ? RECENT_FORKS_AWAITED : FORKS_AWAITED);
        fork->at.is_pinned = fork->stays && awaited <= FORKS_PINNED && is_recent(plan, fork);
        plan->streams[fork->at.stream].stays |= fork->at.is_pinned;
    }
}

/* A child needs its parent's blocks. A parent needs a child that outlived it, which may have freed
 * what would otherwise pass for the parent's leaks. */
static void keep_relatives(mp_plan *plan)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = plan->stream_count; i--;) {
            mp_planned_fork *fork = fork_of(plan, i);
            if (!fork)
                continue;
            mp_planned_stream *child = &plan->streams[i], *parent = &plan->streams[fork->at.stream];
            bool outlived = has_ended(parent) && child->end.position > parent->end.position;
            if (child->stays || (parent->stays && outlived)) {
                changed |= !child->stays || !parent->stays;
                child->stays = parent->stays = fork->stays = fork->at.is_pinned = true;
            }
        }
    }
}

static bool add(mp_plan *plan, mp_kept_moment moment)
{
    return !moment.time || (moment.is_pinned && !plan->streams[moment.stream].stays) ||
           MP_PUSH(NULL, plan->moments, moment);
}

static bool add_pair(mp_plan *plan, const mp_moment_pair *pair)
{
    return add(plan, pair->begin) && add(plan, pair->end);
}

static bool pin_stream(mp_plan *plan, size_t index, mp_thrift thrift)
{
    const mp_planned_stream *stream = &plan->streams[index];
    const mp_snapshot *highest = mp_survey_snapshot(&plan->survey, index);
    bool ok = add(plan, stream->end) && add(plan, stream->shutdown) &&
              add(plan, stream->open_search) && add_pair(plan, &stream->search);
    if (highest && thrift < MP_THRIFT_PAST)
        ok = ok && add_pair(plan, &stream->scans.items[highest->picture.number - 1]);
    if (!has_ended(stream) && stream->scans.count)
        ok = ok && add_pair(plan, &stream->scans.items[stream->scans.count - 1]);
    return ok && (has_ended(stream) || add(plan, stream->open_scan));
}

static bool add_intervals(mp_plan *plan, mp_thrift thrift)
{
    bool ok = true;
    for (size_t i = 0; ok && i < plan->candidates.count; i++) {
        mp_kept_moment moment = plan->candidates.items[i];
        uint64_t stride = plan->interval * THRIFTY_STRIDE;
        if (thrift < MP_THRIFT_PAST || i + 1 == plan->candidates.count ||
            (moment.ends_interval &&
             (moment.time - plan->origin) / stride !=
                 (plan->candidates.items[i + 1].time - plan->origin) / stride))
            ok = add(plan, moment);
    }
    for (int kind = 0; ok && kind < MP_PEAK_KINDS; kind++) {
        mp_kept_moment moment = plan->peaks[kind].at;
        moment.is_peak = kind != MP_PEAK_OF_RSS;
        ok = add(plan, moment);
    }
    return ok;
}

/* At one position, what follows the event before it comes first, and what is pinned last. */
static int in_order(const void *left, const void *right)
{
    const mp_kept_moment *a = left, *b = right;
    if (a->position != b->position)
        return MP_ORDER(a->position, b->position);
    if (a->is_pinned != b->is_pinned)
        return MP_ORDER(a->is_pinned, b->is_pinned);
    return MP_ORDER(a->time, b->time);
}

static void join_equals(mp_kept_moments *moments)
{
    size_t count = 0;
    for (size_t i = 0; i < moments->count; i++) {
        const mp_kept_moment next = moments->items[i];
        mp_kept_moment *last = count ? &moments->items[count - 1] : NULL;
        if (!last || in_order(last, &next)) {
            moments->items[count++] = next;
            continue;
        }
        last->stream = MP_LOWER(last->stream, next.stream);
        last->is_peak |= next.is_peak;
        last->ends_interval |= next.ends_interval;
    }
    moments->count = count;
}

mp_status mp_plan_choose(mp_plan *plan, mp_thrift thrift)
{
    plan->moments.count = 0;
    bool ok = choose_ended(plan, thrift);
    await_children(plan);
    keep_relatives(plan);
    for (size_t i = 0; ok && i < plan->stream_count; i++)
        ok = pin_stream(plan, i, thrift);
    for (size_t i = 0; ok && i < plan->forks.count; i++)
        ok = !plan->forks.items[i].at.is_pinned || add(plan, plan->forks.items[i].at);
    for (size_t i = 0; ok && i < plan->marks.count; i++)
        ok = (i >= FIRST_MARKS && i + LAST_MARKS < plan->marks.count) ||
             add(plan, plan->marks.items[i]);
    ok = ok && add_intervals(plan, thrift);
    MP_SORT(plan->moments, in_order);
    join_equals(&plan->moments);
    return ok ? MP_OK : MP_NOMEM;
}
