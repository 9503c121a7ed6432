#include "lib/keeper/watch.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/keeper/resources.h"
#include "lib/tail/entry.h"
#include "lib/tail/space.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    DRAIN_PERIOD_NS = 250000000,
    SHORT_DRAIN_PERIOD_NS = 40000000,
    /* Beyond a tail: for the watch itself, and for the allocator's rounding. */
    WATCH_ROOM = 512 << 10,
    /* A busy process ends its window itself, and more exactly. */
    DEADLINE_GRACE_NS = 100000000
};

/* The one whose tail is mapped whole, if address space is limited. */
static mp_watch *in_use;

static void shrink_tail_in_use(void)
{
    size_t head = offsetof(mp_tail, header);
    if (in_use && mremap(in_use->drain.tail, in_use->mapped, head, 0) != MAP_FAILED)
        in_use->mapped = head;
    in_use = NULL;
}

/* A mapping can grow again with no descriptor. */
bool mp_watch_map_whole_tail(mp_watch *w)
{
    if (w->mapped == sizeof(mp_tail))
        return true;
    shrink_tail_in_use();
    mp_tail *whole = mremap(w->drain.tail, w->mapped, sizeof *whole, MREMAP_MAYMOVE);
    if (whole == MAP_FAILED) {
        w->tail_errno = errno;
        return false;
    }
    w->drain.tail = whole;
    w->mapped = sizeof *whole;
    in_use = w;
    return true;
}

bool mp_watch_would_fit(void)
{
    if (!mp_resources_address_space_is_limited())
        return true;
    size_t size = WATCH_ROOM + (in_use ? 0 : sizeof(mp_tail));
    void *probe = mp_os_map(size, -1);
    mp_os_unmap(probe, size);
    return probe;
}

void mp_watch_drop_scanner(mp_watch *w)
{
    mp_scanner_free(w->scanner);
    w->scanner = NULL;
}

/* Returns the descriptor that the watch holds, to be given to close_capture. */
static int open_capture(mp_watch *w)
{
    int held = w->files.fd;
    if (held < 0)
        w->files.fd = mp_open_if_same_file(w->files.path, w->files.identity, O_RDWR);
    return held;
}

static void close_capture(mp_watch *w, int held)
{
    if (held < 0)
        mp_os_close(w->files.fd);
    w->files.fd = held;
}

static int write_chunk(void *context, const uint8_t *data, size_t size, uint64_t offset)
{
    mp_watch *w = context;
    w->has_written = true;
    if (w->funnel)
        return mp_funnel_chunk(w->funnel, data, size, w->before_exec);
    int held = open_capture(w);
    /* The file may have been renamed, and then the process can still write to it. */
    int error = w->files.fd < 0 ? EAGAIN : mp_files_write(&w->files, data, size, offset);
    close_capture(w, held);
    return error;
}

static void truncate_file(void *context, uint64_t size)
{
    mp_watch *w = context;
    int held = open_capture(w);
    mp_files_truncate(&w->files, size);
    close_capture(w, held);
}

static void attach_tail(mp_watch *w, const mp_files *files)
{
    shrink_tail_in_use();
    errno = 0;
    if (files->tail_fd < 0 || !mp_files_attach_tail(files, &w->drain)) {
        /* The kernel drops a descriptor for which the receiver has no number. */
        w->tail_errno = files->tail_fd < 0 ? EMFILE : errno;
        return;
    }
    w->mapped = sizeof(mp_tail);
    in_use = mp_resources_address_space_is_limited() ? w : NULL;
}

static void drain(mp_watch *w, mp_drain_goal goal);

static bool append_to_log(mp_watch *w, uint8_t table, uint32_t id, const uint8_t *body, size_t size)
{
    return !w->over && mp_watch_map_whole_tail(w) &&
           mp_log_append(w->drain.tail, MP_PARTY_OUTSIDE,
                         w->drain.state.logs[MP_PARTY_OUTSIDE].repeated, table, id, body, size);
}

static bool log_definition(void *w, uint8_t table, uint32_t id, const uint8_t *body, size_t size)
{
    if (append_to_log(w, table, id, body, size))
        return true;
    drain(w, (mp_drain_goal){.free_logs = true});
    return append_to_log(w, table, id, body, size);
}

mp_watch *mp_watch_new(const mp_peer *process, mp_files *files, mp_drain_scratch *scratch,
                       mp_funnel *stream)
{
    mp_watch *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    w->pid = process->pid;
    w->living_tid = mp_proc_id(process->pid);
    w->pid_fd = mp_resources_hold_if_spare(mp_peer_open_pid(process));
    w->foreign = process->foreign;
    mp_rights_lower(&w->rights, process->rights);
    w->files = *files;
    w->files.fd = mp_resources_hold_if_spare(files->fd);
    w->files.tail_fd = files->fd = -1;
    w->funnel = stream;
    w->definer = (mp_definer){.log = log_definition, .context = w};
    w->drain.party = MP_PARTY_OUTSIDE;
    w->drain.scratch = scratch;
    w->drain.output =
        (mp_drain_output){write_chunk, truncate_file, w, stream ? 0 : mp_file_size_limit()};
    attach_tail(w, files);
    w->last_scan = mp_monotonic_now();
    w->next_drain = stream ? 0 : mp_monotonic_now() + DRAIN_PERIOD_NS;
    return w;
}

void mp_watch_free(mp_watch *w, mp_outcome *result)
{
    const mp_tail *tail = w->drain.tail;
    const mp_drain_state *state = &w->drain.state;
    if (result) {
        *result = (mp_outcome){.path = w->files.path[0] ? strdup(w->files.path) : NULL,
                               .identity = w->files.identity,
                               .pid = w->pid,
                               .ending = {(mp_end_reason)state->end_reason, state->end_code, 0},
                               .dropped = tail ? tail->dropped : 0,
                               .write_errno = tail ? (int)(tail->write_errno & 0xfff) : 0,
                               .rights = w->rights,
                               .foreign = w->foreign || w->rights.user,
                               .had_no_tail = !tail,
                               .sealed = !tail || state->flags & MP_STATE_SEALED};
    }
    if (result && w->funnel)
        mp_funnel_lower_rights(w->funnel, w->rights);
    if (in_use == w)
        in_use = NULL;
    mp_os_unmap(w->drain.tail, w->mapped);
    mp_os_close(w->files.fd);
    mp_os_close(w->pid_fd);
    mp_scanner_free(w->scanner);
    mp_sampler_free(w->sampler);
    mp_definer_free(&w->definer);
    free(w);
}

void mp_watch_heartbeat(mp_watch *w, uint64_t now)
{
    if (w->drain.tail)
        atomic_store(&w->drain.tail->heartbeat, now);
}

static void drain(mp_watch *w, mp_drain_goal goal)
{
    if (!mp_watch_map_whole_tail(w))
        return;
    goal.now = mp_instant_now(w->drain.tail);
    mp_drain_result result = mp_drain_run(&w->drain, &goal);
    w->seen_generation = w->drain.state.generation;
    if (result == MP_DRAIN_DONE)
        w->drained_at = goal.now.nanoseconds;
    w->over = result == MP_DRAIN_ENDED || result == MP_DRAIN_BROKEN;
    /* A stream that ended unsealed goes on after an exec, and its tail's name is the next one's. */
    if (result == MP_DRAIN_ENDED &&
        (w->drain.state.flags & MP_STATE_SEALED || w->drain.state.end_reason != MP_END_EXEC))
        mp_remove_untrusted_tail(&w->files);
}

static bool has_room(const mp_watch *w)
{
    mp_tail *tail = w->drain.tail;
    mp_block *block = &tail->blocks[w->block];
    uint64_t cursor = w->drain.state.cursors[w->block];
    if (!mp_tail_is_reserved(tail, block, sizeof *block))
        return mp_tail_borrow_block(tail, block, cursor) == 0;
    return atomic_load(&block->head) - cursor < MP_BLOCK_ENTRIES;
}

static void drain_and_trim(mp_watch *w)
{
    drain(w, (mp_drain_goal){0});
    if (!w->over && mp_watch_map_whole_tail(w) && mp_drain_trim_if_quiet(&w->drain))
        w->seen_generation = w->drain.state.generation;
}

bool mp_watch_publish(mp_watch *w, mp_entry entry)
{
    if (!mp_watch_map_whole_tail(w))
        return false;
    for (int tried = 0; !w->over && !has_room(w); tried++) {
        w->block = (w->block + 1) % MP_OUTSIDE_BLOCKS;
        if (tried == MP_OUTSIDE_BLOCKS)
            drain(w, (mp_drain_goal){0});
        if (tried == 2 * MP_OUTSIDE_BLOCKS)
            return false;
    }
    if (w->over)
        return false;
    mp_block *block = &w->drain.tail->blocks[w->block];
    uint64_t head = atomic_load(&block->head);
    entry.stamp = mp_stamp(w->drain.tail, true);
    mp_publish(block, &block->entries[head % MP_BLOCK_ENTRIES], head, entry);
    return true;
}

static void publish_gauge(void *context, uint8_t gauge, uint64_t value)
{
    mp_watch_publish(context,
                     (mp_entry){.label = mp_label(0, MP_EVENT_GAUGE, gauge), .size = value});
}

bool mp_watch_read_gauges(mp_watch *w)
{
    uint32_t before = w->living_tid;
    if (!mp_gauges_read(&w->gauges, before))
        w->living_tid = mp_pid_living_thread(w->pid);
    return w->living_tid == before;
}

bool mp_watch_window_is_over(const mp_watch *w, uint64_t now)
{
    uint64_t deadline = w->drain.constants.deadline;
    return deadline && now >= deadline + DEADLINE_GRACE_NS &&
           mp_tail_expected_ending(w->drain.tail).reason == MP_END_UNKNOWN;
}

void mp_watch_drain(mp_watch *w)
{
    if (!w->over)
        drain(w, (mp_drain_goal){0});
}

static uint64_t drain_period(const mp_watch *w)
{
    return w->has_no_tail_on_disk ? SHORT_DRAIN_PERIOD_NS : DRAIN_PERIOD_NS;
}

static bool relieve(mp_watch *w, uint64_t now)
{
    if (w->mapped != sizeof(mp_tail)) {
        w->relief.due = 0;
        return false;
    }
    return mp_relief_step(&w->relief, &w->drain, now);
}

void mp_watch_step(mp_watch *w, uint64_t now, uint64_t gauge_period, bool urged)
{
    if (!w->drain.tail || w->over)
        return;
    mp_watch_heartbeat(w, now);
    mp_ending expected = mp_tail_expected_ending(w->drain.tail);
    /* After an exec the readings are another program's, and during an exit they fall to nothing. */
    if (now >= w->next_gauges && expected.reason == MP_END_UNKNOWN) {
        mp_watch_read_gauges(w);
        w->next_gauges = now + MP_HIGHER(gauge_period, w->gauges.rest_ns);
        mp_rights_lower(&w->rights, mp_rights_in_status(w->gauges.text));
        mp_gauges_report(&w->gauges, w->drain.tail, publish_gauge, w);
        /* A large process takes long to die, and by then shows no memory. */
        if (w->cgroups && strstr(w->gauges.text, "\nVmRSS:") &&
            mp_cgroups_follow(w->cgroups, &w->cgroup, w->living_tid, now))
            publish_gauge(w, MP_GAUGE_LIMIT, w->cgroup.limit);
    }
    if (mp_watch_window_is_over(w, now) && !w->is_being_searched && !w->ends_with_search) {
        drain(w, (mp_drain_goal){.end = true, .seal = true, .ending = {MP_END_STOP, 0, now}});
    } else if (!urged && relieve(w, now)) {
        w->seen_generation = w->drain.state.generation;
        w->next_drain = now + drain_period(w);
    } else if (urged || now >= w->next_drain) {
        w->next_drain = now + drain_period(w);
        /* A process that fills its own records is best left to it, since those compress better. */
        const mp_tail *tail = w->drain.tail;
        uint64_t generation = atomic_load(&tail->commit) / 4;
        bool is_busy = generation > w->seen_generation + 1 && tail->written == generation;
        w->seen_generation = generation;
        if (urged || !is_busy)
            drain_and_trim(w);
    }
}

static void look_for_oom_kill(mp_watch *w, mp_ending ending)
{
    bool was_killed = ending.reason == MP_END_UNKNOWN ||
                      (ending.reason == MP_END_SIGNAL && ending.code == SIGKILL);
    uint64_t kills = was_killed && w->cgroups ? mp_cgroups_claim_kill(w->cgroups, &w->cgroup) : 0;
    if (!kills)
        return;
    w->was_out_of_memory = true;
    publish_gauge(w, MP_GAUGE_LIMIT, w->cgroup.limit);
    publish_gauge(w, MP_GAUGE_OOM_KILLS, kills);
}

/* Its last scan has read the mark, unless it was too small for one. It grows a little after that.
 */
uint64_t mp_watch_peak_bound(const mp_watch *w)
{
    return w->gauges.values[MP_GAUGE_RSS_PEAK] + MP_LEAST_PEAK;
}

void mp_watch_raise_peak(mp_watch *w, uint64_t rss)
{
    if (w->drain.tail && rss > w->gauges.values[MP_GAUGE_RSS_PEAK])
        publish_gauge(w, MP_GAUGE_RSS_PEAK, rss);
}

void mp_watch_finish(mp_watch *w, mp_ending ending)
{
    if (w->drain.tail && !w->over) {
        /* The process knows best of an exec or a stop. An exit may yet have become a crash. */
        mp_ending expected = mp_tail_expected_ending(w->drain.tail);
        if (expected.reason > MP_END_SIGNAL || ending.reason == MP_END_UNKNOWN ||
            (expected.reason == MP_END_EXIT && ending.reason == MP_END_EXEC))
            ending = expected;
        look_for_oom_kill(w, ending);
        /* A process that saw its end coming left an event then. Any later time would have its
         * blocks overlap those of the process that replaced it. */
        ending.time = expected.reason == MP_END_UNKNOWN ? w->alive_until : 0;
        drain(w, (mp_drain_goal){.everything = true, .end = true, .seal = true, .ending = ending});
    }
    w->over = true;
}
