#include "lib/tail/drain.h"

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/tail/chunk.h"
#include "lib/tail/entry.h"
#include "lib/tail/space.h"

#include <errno.h>
#include <string.h>

enum { SLOTS = 2 * MP_PARTIES, FEWEST_EVENTS = 16 };

/* A process is quiet if its events were this far apart, on average, for this long. */
enum { QUIET_EVENT_NS = 125000, QUIET_NS = 400000000 };

/* A smaller tail is not worth trimming, and a shorter log not worth early second copies. */
enum { SMALL_TAIL = 448 << 10, SHORT_LOG = 64 << 10 };

static uint64_t constants_check(const mp_tail_constants *constants)
{
    return mp_hash(constants, offsetof(mp_tail_constants, check));
}

static size_t state_size(const mp_drain_state *state)
{
    return offsetof(mp_drain_state, releases) +
           (size_t)state->release_count * sizeof(mp_announcement);
}

static uint64_t state_check(const mp_drain_state *state)
{
    return mp_hash(&state->generation, state_size(state) - sizeof state->check);
}

bool mp_tail_constants_sound(const mp_tail_constants *constants)
{
    return memcmp(constants->signature, MP_TAIL_SIGNATURE, sizeof constants->signature) == 0 &&
           constants->version == MP_TAIL_VERSION && constants->size == sizeof(mp_tail) &&
           constants->check == constants_check(constants) && constants->stream_id &&
           constants->tick && constants->origin < (uint64_t)1 << 62 &&
           constants->header_size <= MP_MAX_STREAM_HEADER &&
           constants->parked_count <= MP_PARKED_ENTRIES;
}

bool mp_drain_attach(mp_drain *drain)
{
    drain->constants = drain->tail->constants;
    drain->commit = drain->paced_events = 0;
    drain->paced_at = mp_monotonic_now();
    return mp_tail_constants_sound(&drain->constants) && mp_drain_refresh(drain);
}

static bool state_sound(const mp_drain *drain)
{
    const mp_drain_state *state = &drain->state;
    uint64_t time = state->position.time;
    return state->check == state_check(state) && state->chunk_size <= MP_CHUNK_SIZE &&
           state->segment.index_size <= MP_INDEX_PAYLOAD_MAX - MP_INDEX_ENTRY_MAX &&
           time >= drain->constants.origin &&
           (time - drain->constants.origin) % drain->constants.tick == 0;
}

/* The other party overwrites a slot only after committing its other one. So a copy is good if the
 * commit word has not changed meanwhile. */
static bool commit_unchanged(const mp_drain *drain, uint64_t commit)
{
#ifndef __SANITIZE_THREAD__
    atomic_thread_fence(memory_order_acquire);
#endif
    return atomic_load(&drain->tail->commit) == commit;
}

bool mp_drain_refresh(mp_drain *drain)
{
    for (;;) {
        uint64_t commit = atomic_load(&drain->tail->commit);
        if (commit == drain->commit)
            return commit != 0;
        drain->commit = 0;
        const mp_drain_state *shared = &drain->tail->slots[commit % SLOTS].state;
        memcpy(&drain->state, shared, offsetof(mp_drain_state, releases));
        bool fits = drain->state.release_count <= MP_MAX_RELEASES;
        if (fits)
            memcpy(drain->state.releases, shared->releases,
                   (size_t)drain->state.release_count * sizeof(mp_announcement));
        if (!commit_unchanged(drain, commit))
            continue;
        if (!fits || !state_sound(drain) || drain->state.generation != commit / SLOTS)
            return false;
        drain->commit = commit;
        return commit != 0;
    }
}

static unsigned spare_slot(const mp_drain *drain)
{
    unsigned first = 2 * drain->party;
    return drain->commit % SLOTS == first ? first + 1 : first;
}

static uint8_t *spare_chunk(const mp_drain *drain)
{
    return drain->tail->slots[spare_slot(drain)].chunk;
}

/* If the other party committed first, all this work is void and the state must be read again. */
static void commit_state(mp_drain *drain)
{
    unsigned slot = spare_slot(drain);
    mp_drain_state *state = &drain->state;
    state->generation++;
    state->chunk_hash = mp_hash(drain->tail->slots[slot].chunk, state->chunk_size);
    state->check = state_check(state);
    memcpy(&drain->tail->slots[slot].state, state, state_size(state));
    uint64_t commit = state->generation * SLOTS + slot;
    uint64_t expected = drain->commit;
    drain->commit =
        atomic_compare_exchange_strong(&drain->tail->commit, &expected, commit) ? commit : 0;
}

void mp_drain_start(mp_drain *drain, const mp_segment *segment, uint64_t start_nanoseconds)
{
    mp_tail *tail = drain->tail;
    mp_tail_constants *constants = &tail->constants;
    memcpy(constants->signature, MP_TAIL_SIGNATURE, sizeof constants->signature);
    constants->version = MP_TAIL_VERSION;
    constants->size = sizeof *tail;
    constants->header_hash = mp_hash(tail->header, constants->header_size);
    constants->check = constants_check(constants);
    atomic_store(&tail->blocks_used, MP_OUTSIDE_BLOCKS);
    atomic_store(&tail->stamps_per_second, constants->clock == MP_CLOCK_LOGICAL ? 1000000000 : 0);

    drain->constants = *constants;
    drain->commit = drain->paced_events = 0;
    drain->paced_at = start_nanoseconds;
    memset(&drain->state, 0, offsetof(mp_drain_state, releases));
    drain->state.position.time = mp_tick_time(constants, start_nanoseconds);
    mp_chunk_first(drain, spare_chunk(drain), segment);
    drain->state.synchronised = mp_instant_now(tail);
    commit_state(drain);
}

static void mark_written(mp_drain *drain)
{
    uint64_t written = atomic_load(&drain->tail->written);
    while (written < drain->state.generation &&
           !atomic_compare_exchange_weak(&drain->tail->written, &written, drain->state.generation))
        ;
}

/* Ends the file where it last was whole, if the few bytes for that can still be written. */
static mp_drain_result give_up(mp_drain *drain, int error)
{
    mp_drain_state *state = &drain->state;
    if (atomic_load(&drain->tail->written) >= state->generation)
        return MP_DRAIN_MORE;
    uint32_t none = 0;
    atomic_compare_exchange_strong(&drain->tail->write_errno, &none, (uint32_t)error);
    if (state->end_reason == MP_END_WRITE_ERROR || state->chunk_offset == 0 || drain->recovering)
        return MP_DRAIN_ENDED;
    mp_chunk_instead(drain, spare_chunk(drain), MP_END_WRITE_ERROR, (uint32_t)error);
    commit_state(drain);
    return MP_DRAIN_MORE;
}

/* An ending that stands in for a chunk also removes whatever was written of that. */
static int write_chunk(mp_drain *drain, const uint8_t *chunk)
{
    const mp_drain_state *state = &drain->state;
    const mp_drain_output *output = &drain->output;
    if (!state->chunk_size)
        return 0;
    int error = output->write(output->context, chunk, state->chunk_size, state->chunk_offset);
    if (state->end_reason == MP_END_WRITE_ERROR && !drain->recovering && error != EAGAIN)
        output->truncate(output->context, state->chunk_offset + (error ? 0 : state->chunk_size));
    return error;
}

/* If the other party gave up on the chunk while this one was writing it, the ending that it put
 * there may have been overwritten. True if so, with the state brought up to date. */
static bool was_replaced(mp_drain *drain)
{
    const mp_drain_state *state = &drain->state;
    if (state->end_reason == MP_END_WRITE_ERROR || commit_unchanged(drain, drain->commit))
        return false;
    uint64_t offset = state->chunk_offset;
    return mp_drain_refresh(drain) && state->end_reason == MP_END_WRITE_ERROR &&
           state->chunk_offset == offset;
}

static mp_drain_result write_staged(mp_drain *drain)
{
    const mp_drain_state *state = &drain->state;
    for (bool due = atomic_load(&drain->tail->written) < state->generation; due;) {
        uint64_t commit = drain->commit;
        unsigned slot = (unsigned)(commit % SLOTS);
        const uint8_t *chunk = drain->tail->slots[slot].chunk;
        if (slot / 2 != drain->party) {
            chunk = memcpy(drain->scratch->buffer, chunk, state->chunk_size);
            if (!commit_unchanged(drain, commit))
                return MP_DRAIN_MORE;
            if (mp_hash(chunk, state->chunk_size) != state->chunk_hash)
                return MP_DRAIN_BROKEN;
        }
        int error = write_chunk(drain, chunk);
        due = was_replaced(drain);
        if (due)
            continue;
        if (drain->commit != commit)
            return MP_DRAIN_MORE;
        if (error)
            return error == EAGAIN ? MP_DRAIN_BLOCKED : give_up(drain, error);
        mark_written(drain);
    }
    return state->flags & MP_STATE_ENDED ? MP_DRAIN_ENDED : MP_DRAIN_DONE;
}

static bool passes(const mp_drain *drain, uint64_t limit)
{
    uint64_t reserve = drain->state.flags & MP_STATE_SEALED ? 0 : MP_ENDING_SIZE;
    return limit && !drain->recovering && drain->state.segment.totals.length + reserve > limit;
}

/* Moves the chunk that was built to its slot. False if the tail has no space for it. */
static bool place_chunk(mp_drain *drain)
{
    mp_drain_slot *slot = &drain->tail->slots[spare_slot(drain)];
    if (mp_tail_reserve(drain->tail, &slot->state, state_size(&drain->state)) ||
        mp_tail_reserve(drain->tail, slot->chunk, drain->state.chunk_size))
        return false;
    memcpy(slot->chunk, drain->scratch->chunk, drain->state.chunk_size);
    return true;
}

/* Near a size limit, tries ever fewer events, so that the file is filled before it is ended. The
 * same gets by in a tail that cannot grow. */
static mp_drain_result stage_next(mp_drain *drain, const mp_drain_goal *goal)
{
    mp_drain_state *state = &drain->state;
    uint64_t commit = drain->commit;
    for (uint32_t max_events = MP_MAX_EVENTS;; max_events /= 4) {
        uint64_t cursors = mp_hash(state->cursors, sizeof state->cursors);
        bool more = mp_chunk_next(drain, drain->scratch->chunk, goal, max_events);
        bool capped = passes(drain, drain->constants.max_size);
        bool too_large = passes(drain, drain->output.size_limit);
        if (!capped && !too_large && place_chunk(drain)) {
            /* Announcements and damaged definitions move the state on, and write nothing. */
            if (state->chunk_size || more || goal->free_chunk ||
                cursors != mp_hash(state->cursors, sizeof state->cursors))
                commit_state(drain);
            else
                drain->commit = 0;
            return more || (!drain->commit && state->chunk_size) ? MP_DRAIN_MORE : MP_DRAIN_DONE;
        }
        if (max_events <= FEWEST_EVENTS) {
            uint32_t error = too_large ? EFBIG : ENOSPC;
            mp_chunk_instead(drain, spare_chunk(drain),
                             capped ? MP_END_SIZE_CAP : MP_END_WRITE_ERROR, capped ? 0 : error);
            commit_state(drain);
            return MP_DRAIN_MORE;
        }
        drain->commit = 0;
        if (!mp_drain_refresh(drain) || drain->commit != commit)
            return MP_DRAIN_MORE;
    }
}

static mp_drain_result step(mp_drain *drain, const mp_drain_goal *goal)
{
    if (!mp_drain_refresh(drain))
        return MP_DRAIN_BROKEN;
    mp_drain_result result = write_staged(drain);
    if (result == MP_DRAIN_DONE && !goal->only_staged) {
        result = stage_next(drain, goal);
        mp_drain_result written = drain->commit ? write_staged(drain) : MP_DRAIN_DONE;
        result = written == MP_DRAIN_DONE ? result : written;
    }
    return mp_drain_refresh(drain) ? result : MP_DRAIN_BROKEN;
}

mp_drain_result mp_drain_step(mp_drain *drain, const mp_drain_goal *goal)
{
    mp_tail_pin(drain->tail);
    mp_drain_result result = step(drain, goal);
    mp_tail_unpin(drain->tail);
    return result;
}

mp_drain_result mp_drain_run(mp_drain *drain, const mp_drain_goal *goal)
{
    mp_drain_result result;
    do
        result = mp_drain_step(drain, goal);
    while (result == MP_DRAIN_MORE);
    return result;
}

bool mp_drain_insert(mp_drain *drain, const uint8_t *records, size_t size)
{
    bool inserted = false;
    mp_tail_pin(drain->tail);
    if (mp_drain_refresh(drain) && write_staged(drain) == MP_DRAIN_DONE) {
        mp_chunk_of_records(drain, drain->scratch->chunk, records, size);
        if (passes(drain, drain->constants.max_size) || passes(drain, drain->output.size_limit) ||
            !place_chunk(drain))
            drain->commit = 0;
        else
            commit_state(drain);
        inserted = drain->commit;
        if (inserted)
            write_staged(drain);
    }
    mp_drain_refresh(drain);
    mp_tail_unpin(drain->tail);
    return inserted;
}

bool mp_drain_trim_if_quiet(mp_drain *drain)
{
    const mp_drain_state *state = &drain->state;
    mp_drain_goal goal = {.now = mp_instant_now(drain->tail), .free_chunk = true};
    uint64_t span = goal.now.nanoseconds - drain->paced_at;
    if (span < QUIET_NS || !mp_drain_refresh(drain))
        return false;
    bool quiet = state->position.event - drain->paced_events < span / QUIET_EVENT_NS;
    drain->paced_at = goal.now.nanoseconds;
    drain->paced_events = state->position.event;
    if (!quiet || mp_tail_reserved_size(drain->tail) <= SMALL_TAIL)
        return quiet;
    for (mp_party party = 0; party < MP_PARTIES; party++)
        goal.free_logs |= state->logs[party].written - state->logs[party].repeated > SHORT_LOG;
    if (mp_drain_run(drain, &goal) == MP_DRAIN_DONE &&
        atomic_load(&drain->tail->written) >= state->generation)
        mp_tail_trim(drain->tail, drain->commit, state);
    return true;
}

mp_ending mp_tail_expected_ending(const mp_tail *tail)
{
    uint64_t word = atomic_load(&tail->ending);
    if ((uint32_t)word > MP_END_WRITE_ERROR)
        return (mp_ending){.reason = MP_END_UNKNOWN};
    return (mp_ending){.reason = (mp_end_reason)(uint32_t)word, .code = (uint32_t)(word >> 32)};
}

void mp_tail_expect_ending(mp_tail *tail, mp_end_reason reason, uint32_t code)
{
    atomic_store(&tail->ending, (uint64_t)code << 32 | reason);
}
