#include "capture/base/output.h"

#include "capture/base/blocks.h"
#include "capture/base/descriptors.h"
#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"
#include "lib/tail/entry.h"

#include <errno.h>
#include <fcntl.h>

enum {
    KEEPER_PATIENCE_NS = 2000000000,
    LONGEST_SILENCE_NS = 150000000, /* of a keeper that is at work */
    ATTEMPTS_PER_CALL = 64,         /* of mp_back_off, before the keeper is called again */
    RETRY_NS = 50000000,
    REST_NS = 2000000
};

/* Most processes never get busy. So each is thrifty with its tail until it has filled this many
 * blocks: it drains small records, and without a keeper to trim its log, it keeps that short. */
enum { THRIFTY_BLOCKS = 1000, THRIFTY_BLOCKS_TO_DRAIN = 12, THRIFTY_LOG = 96 << 10 };

mp_tail *mp_output_tail;
mp_files mp_output_files = {.fd = -1, .tail_fd = -1};
mp_drain mp_output_drain;

static _Atomic uint32_t thrifty_blocks_left;

/* What the drain's state was when it was last looked at. */
static _Atomic uint64_t seen_commit, seen_length, seen_repeated;
static _Atomic bool ended;

static _Atomic uint64_t stuck_until;
static bool is_watched;

/* One call can fill many blocks, as a sweep does. So that it does not drain for each, a thread that
 * has drained has a rest while there is room. */
static _Thread_local uint64_t drained_at;

static int write_chunk(void *context, const uint8_t *data, size_t size, uint64_t offset)
{
    mp_files *files = context;
    mp_descriptors_lock();
    int error = mp_files_write(files, data, size, offset);
    if (error == EBADF && files->path[0]) {
        /* The host has closed the descriptor, or put one of its own there. */
        files->fd = mp_os_open(files->path, O_RDWR | O_NONBLOCK, 0);
        error = mp_files_write(files, data, size, offset);
        if (error == EBADF)
            mp_os_close(files->fd);
        files->fd = error == EBADF ? -1 : mp_descriptor_hide(files->fd);
    }
    mp_descriptors_unlock();
    return error == EBADF ? EAGAIN : error;
}

static void truncate_file(void *context, uint64_t size)
{
    mp_descriptors_lock();
    mp_files_truncate(context, size);
    mp_descriptors_unlock();
}

bool mp_output_prepare(void)
{
    mp_drain *drain = &mp_output_drain;
    drain->party = MP_PARTY_HOST;
    drain->output = (mp_drain_output){write_chunk, truncate_file, &mp_output_files, 0};
    if (!drain->scratch)
        drain->scratch = mp_os_map(sizeof *drain->scratch, -1);
    is_watched = false;
    return drain->scratch;
}

/* A tail that has no name takes no space from anyone's files. */
static void become_thrifty(void)
{
    bool is_named = mp_output_files.private_path[0];
    thrifty_blocks_left = is_named ? THRIFTY_BLOCKS : 0;
    mp_output_tail->log_limit = is_named && !is_watched ? THRIFTY_LOG : 0;
}

static void count_filled_block(void)
{
    atomic_fetch_add(&mp_output_tail->blocks_filled, 1);
    uint32_t left = thrifty_blocks_left;
    if (left && atomic_compare_exchange_strong(&thrifty_blocks_left, &left, left - 1) && left == 1)
        mp_output_tail->log_limit = 0;
}

void mp_output_use_tail(bool watched)
{
    mp_output_tail = mp_output_drain.tail;
    is_watched = watched;
    if (watched)
        atomic_store(&mp_output_tail->heartbeat, mp_monotonic_now());
    mp_blocks_reset();
    become_thrifty();
    seen_commit = seen_length = seen_repeated = stuck_until = 0;
    ended = false;
}

bool mp_wake_keeper(void)
{
    mp_descriptors_lock();
    bool heard = mp_tell_keeper(&mp_process.run, MP_MESSAGE_LOOK, 0, NULL);
    mp_descriptors_unlock();
    return heard;
}

bool mp_run_is_abandoned(void)
{
    bool needs_keeper = mp_process.run.attached || mp_settings_keep(&mp_process.settings);
    return needs_keeper && !mp_wake_keeper() && errno == ECONNREFUSED;
}

bool mp_output_is_kept(void)
{
    return is_watched &&
           atomic_load(&mp_output_drain.tail->heartbeat) + KEEPER_PATIENCE_NS > mp_monotonic_now();
}

uint64_t mp_output_length(void)
{
    return seen_length;
}

uint64_t mp_output_drained_at(void)
{
    return drained_at;
}

void mp_output_count_wait(uint64_t since)
{
    mp_tail *tail = mp_output_tail;
    uint64_t wait = mp_monotonic_now() - since;
    atomic_fetch_add(&tail->waits, 1);
    atomic_fetch_add(&tail->wait_ns, wait);
    uint64_t longest = atomic_load(&tail->longest_wait_ns);
    while (wait > longest && !atomic_compare_exchange_weak(&tail->longest_wait_ns, &longest, wait))
        ;
}

bool mp_outage_follows(const mp_drain_state *state)
{
    /* `ulimit -f` is a cap that someone chose, and would end the next file too. */
    return mp_settings_rotate(&mp_process.settings) && state->end_reason == MP_END_WRITE_ERROR &&
           state->end_code != EFBIG;
}

/* Learns from the state what either party has drained. Needs the lock that guards `drain`. */
static void read_drain_state(mp_drain *drain)
{
    const mp_drain_state *state = &drain->state;
    if (!mp_drain_refresh(drain) || state->flags & MP_STATE_ENDED) {
        ended = true;
        /* During a rotation, threads must wait for the next stream, not pass it by. */
        if (mp_outage_follows(state))
            mp_leave_recording(MP_MODE_READY);
        else if (state->end_reason != MP_END_ROTATION)
            mp_leave_recording(MP_MODE_PAUSED);
        return;
    }
    seen_commit = drain->commit;
    seen_length = state->segment.totals.length;
    seen_repeated = state->logs[MP_PARTY_HOST].repeated;
    if (mp_process.settings.rotate_size && seen_length >= mp_process.settings.rotate_size)
        mp_host.timer_stamp = 0;
    mp_blocks_recycle(state);
}

/* Needs the drain lock. */
static mp_drain_result drain_once(mp_drain_goal *goal)
{
    mp_drain *drain = &mp_output_drain;
    if (!goal->now.stamp)
        goal->now = mp_instant_now(drain->tail);
    drain->output.size_limit = mp_output_files.path[0] ? mp_file_size_limit() : 0;
    mp_drain_result result = mp_drain_step(drain, goal);
    if (result == MP_DRAIN_BLOCKED && is_watched)
        mp_wake_keeper();
    if (drain->tail == mp_output_tail)
        read_drain_state(drain);
    if (result == MP_DRAIN_BROKEN || result == MP_DRAIN_ENDED)
        ended = true;
    drained_at = mp_monotonic_now();
    return result;
}

/* Waits for the keeper to write what this process cannot. False if it will not. */
static bool await_keeper(void)
{
    const mp_tail *tail = mp_output_drain.tail;
    uint64_t written = atomic_load(&tail->written);
    for (unsigned attempt = 0; mp_output_is_kept(); attempt++) {
        if (atomic_load(&tail->written) != written || written >= atomic_load(&tail->commit) / 4 ||
            atomic_load(&tail->write_errno))
            return true;
        /* One that is merely slow still takes calls. */
        if (atomic_load(&tail->heartbeat) + LONGEST_SILENCE_NS < mp_monotonic_now() &&
            attempt % ATTEMPTS_PER_CALL == 0 && mp_run_is_abandoned())
            atomic_store(&mp_output_drain.tail->heartbeat, 0);
        mp_back_off(attempt);
    }
    return false;
}

/* For when the thread that is draining has stalled. False if the keeper makes no room either. */
static bool let_keeper_drain(void)
{
    static mp_drain view; /* guarded by mp_host.keeper_view_lock */
    for (unsigned attempt = 0; mp_output_is_kept(); attempt++) {
        if (attempt % ATTEMPTS_PER_CALL == 0)
            mp_wake_keeper();
        mp_back_off(attempt);
        if (!mp_lock_take(&mp_host.keeper_view_lock))
            break;
        view.tail = mp_output_tail;
        view.constants = mp_output_drain.constants;
        view.commit = 0;
        read_drain_state(&view);
        mp_lock_release(&mp_host.keeper_view_lock);
        if (ended || mp_blocks_full() < MP_RECORD_BLOCKS)
            return true;
    }
    return false;
}

/* One step towards having room. False if there will be none for now. */
static bool make_room(bool for_definitions)
{
    uint64_t start = mp_monotonic_now();
    if (ended || start < stuck_until)
        return false;
    uint64_t commit = seen_commit;
    bool moves_on;
    if (mp_lock_take(&mp_host.drain_lock)) {
        mp_drain_result result = MP_DRAIN_DONE;
        read_drain_state(&mp_output_drain);
        if (commit == seen_commit)
            result = drain_once(&(mp_drain_goal){.free_logs = for_definitions});
        mp_lock_release(&mp_host.drain_lock);
        moves_on = result != MP_DRAIN_BLOCKED || await_keeper();
    } else if (for_definitions) {
        return false;
    } else {
        moves_on = let_keeper_drain();
    }
    if (!moves_on)
        stuck_until = mp_monotonic_now() + RETRY_NS;
    mp_output_count_wait(start);
    return true;
}

void mp_output_catch_up(void)
{
    bool stale = atomic_load(&mp_output_tail->commit) != seen_commit;
    bool thrifty = thrifty_blocks_left;
    uint32_t enough = thrifty                       ? THRIFTY_BLOCKS_TO_DRAIN
                      : mp_output_tail->is_relieved ? MP_RELIEVED_BLOCKS
                                                    : MP_RECORD_BLOCKS;
    if ((!stale && mp_blocks_full() < enough) || !mp_lock_try(&mp_host.drain_lock))
        return;
    uint64_t start = mp_monotonic_now();
    read_drain_state(&mp_output_drain);
    bool due = mp_blocks_full() >= enough && !ended && start >= stuck_until &&
               (thrifty || start - drained_at >= REST_NS);
    /* What is staged must be written first, so asking again would only wake the keeper again. */
    bool waiting = mp_output_files.fd < 0 &&
                   atomic_load(&mp_output_tail->written) < mp_output_drain.state.generation;
    if (due && !waiting)
        drain_once(&(mp_drain_goal){0});
    mp_lock_release(&mp_host.drain_lock);
    if (due && !waiting)
        mp_output_count_wait(start);
}

static mp_block *await_empty_block(void)
{
    for (;;) {
        bool any_full = mp_blocks_full(), no_space = false;
        mp_block *block = mp_blocks_take(mp_output_tail, &no_space);
        /* Draining cannot free the blocks that other lanes have. */
        if (block || (no_space && !any_full) || !make_room(false))
            return block;
    }
}

mp_block *mp_output_exchange_block(mp_block *full)
{
    /* A signal handler forked, and this is the child finishing its parent's event. */
    if (mp_mode_now() == MP_MODE_UNSET)
        return NULL;
    if (full) {
        mp_blocks_put_full(mp_output_tail, full);
        count_filled_block();
        mp_output_catch_up();
    }
    mp_block *block = await_empty_block();
    if (!block && !ended)
        atomic_fetch_add(&mp_output_tail->dropped, 1);
    return block;
}

bool mp_output_define(uint8_t table, uint32_t id, const uint8_t *body, size_t size)
{
    while (mp_mode_now() != MP_MODE_UNSET) {
        if (mp_log_append(mp_output_tail, MP_PARTY_HOST, seen_repeated, table, id, body, size))
            return true;
        if (!make_room(true))
            break;
    }
    return false;
}

static void drain_unless_busy(mp_drain_goal goal)
{
    if (!mp_lock_try(&mp_host.drain_lock))
        return;
    while (drain_once(&goal) == MP_DRAIN_MORE)
        ;
    if (!goal.only_staged && !is_watched && mp_drain_trim_if_quiet(&mp_output_drain))
        become_thrifty();
    mp_lock_release(&mp_host.drain_lock);
}

void mp_output_drain_all(void)
{
    drain_unless_busy((mp_drain_goal){0});
}

void mp_output_write_first(void)
{
    drain_unless_busy((mp_drain_goal){.only_staged = true});
}

bool mp_output_end(mp_end_reason reason, uint32_t code, bool seal)
{
    mp_drain_goal goal = {.end = true, .seal = seal, .ending = {reason, code, mp_monotonic_now()}};
    /* If this process cannot finish, whoever does will give the same reason. */
    mp_tail_expect_ending(mp_output_drain.tail, reason, code);
    mp_drain_result result;
    if (!mp_lock_take(&mp_host.drain_lock))
        return false;
    do
        result = drain_once(&goal);
    while (result == MP_DRAIN_MORE || (result == MP_DRAIN_BLOCKED && await_keeper()));
    mp_lock_release(&mp_host.drain_lock);
    return result == MP_DRAIN_ENDED &&
           atomic_load(&mp_output_drain.tail->written) >= mp_output_drain.state.generation;
}
