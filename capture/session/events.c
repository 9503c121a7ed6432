#include "capture/session/events.h"

#include "capture/record/culling.h"
#include "capture/record/module_events.h"
#include "capture/record/resident.h"
#include "capture/record/search.h"
#include "capture/record/signpost.h"
#include "capture/session/lifecycle.h"
#include "capture/stacks/definitions.h"
#include "capture/stacks/python/interpreter.h"
#include "lib/base/os.h"

#include <string.h>
#include <sys/mman.h>

/* Sets of calls, with a bit for each. */
enum {
    OBJECT_CALLS = (2 << MP_CALL_PY_FREE) - (1 << MP_CALL_PY_MALLOC),
    POOL_CALLS = 1 << MP_CALL_POOL_ALLOC | 1 << MP_CALL_POOL_FREE
};

enum { CACHE_LINE = 64 };

/* Such a call's blocks are remembered if they are recorded, since a free does not tell the size. */
static inline bool is_of_sampled_objects(mp_call call)
{
    return OBJECT_CALLS >> call & 1 && mp_samples_only_objects();
}

/* A pool's blocks lie inside others, whose addresses they may share. So all are recorded. */
static inline uint32_t thinned_calls(void)
{
    if (mp_process.settings.sample_interval | mp_process.settings.minimum_lifetime)
        return ~(uint32_t)POOL_CALLS;
    return mp_samples_only_objects() ? OBJECT_CALLS : 0;
}

static inline bool is_thinned(mp_call call)
{
    return thinned_calls() >> call & 1;
}

mp_lane *mp_begin_event(void)
{
    mp_busy_set(MP_IN_RECORD);
    mp_lane *lane = mp_lifecycle_take_lane();
    if (MP_UNLIKELY(mp_modules_need_publishing(lane)))
        mp_publish_modules(lane);
    else if (lane)
        lane->plain_calls = ~thinned_calls();
    return lane;
}

static inline void end_event(mp_lane *lane)
{
    if (!lane)
        return;
    uint64_t stamp = lane->last_stamp;
    mp_lane_release(lane);
    if (MP_UNLIKELY(stamp >= atomic_load_explicit(&mp_host.timer_stamp, memory_order_relaxed)))
        mp_lifecycle_run_timer();
}

static __attribute__((noinline)) void run_timer_and_become(mp_busy next)
{
    mp_busy_run(mp_lifecycle_run_timer);
    mp_busy_set(next);
}

/* Nearly every event is plain: it needs its entry and nothing else, and leaves errno alone. NULL if
 * this one needs more, and must go by mp_begin_event. */
static inline mp_lane *begin_plain_event(mp_call call)
{
    mp_busy_set(MP_IN_RECORD);
    mp_lane *lane = mp_lane_retake();
    if (!lane || MP_LIKELY(lane->room && lane->plain_calls >> call & 1 && !mp_modules_changed()))
        return lane;
    mp_lane_release(lane);
    return NULL;
}

static inline void end_plain_event(mp_lane *lane, mp_busy next)
{
    uint64_t stamp = lane->last_stamp;
    mp_lane_release(lane);
    if (MP_UNLIKELY(stamp >= atomic_load_explicit(&mp_host.timer_stamp, memory_order_relaxed)))
        run_timer_and_become(next);
    else
        mp_busy_set(next);
}

bool mp_enter_unusually(uintptr_t caller, const void *released, mp_module_examiner *examine)
{
    mp_busy busy = mp_busy_now();
    int error = errno;
    if (busy == MP_IN_RECORD)
        mp_count_dropped_event();
    if (busy == MP_IDLE)
        mp_lifecycle_prepare();
    if (mp_called_by_loader(caller) && mp_mode_now() != MP_MODE_UNSET) {
        mp_modules_note_loader_call(released, examine);
        if (busy == MP_IDLE && mp_modules_changed())
            end_event(mp_begin_event());
    }
    errno = error;
    mp_busy_set(busy == MP_IDLE ? MP_IN_CALL : busy);
    return busy == MP_IDLE;
}

/* The type of entry for a block of a thinned call, or 0 if it is left out. `old` is about the block
 * that it was resized from. */
static unsigned sample_block(mp_call call, uintptr_t address, size_t size, mp_pick old)
{
    if (mp_process.settings.sample_interval)
        return mp_sampling_pick(address, size) ? MP_EVENT_ALLOC : 0;
    if (!is_of_sampled_objects(call))
        return MP_EVENT_ALLOC;
    /* A large object that shrinks stays outside Python's pools, where a search would miss it. */
    if (size > MP_SMALL_OBJECT || old == MP_PICKED_FOR_SURE)
        return mp_sampling_remember(address, MP_PICKED_FOR_SURE) ? MP_EVENT_ALLOC : 0;
    return mp_sampling_pick(address, size) ? MP_ENTRY_SAMPLED_OBJECT : 0;
}

static void publish_failure(mp_lane *lane, mp_call call, size_t size, int error,
                            const mp_registers *from)
{
    mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_FAILED, call),
                                     .size = size,
                                     .stack = mp_stack_id(&lane->stack, from),
                                     .extra = (uint32_t)error});
}

static inline void publish_block(mp_lane *lane, mp_call call, uintptr_t address, size_t size,
                                 mp_pick old, const mp_registers *from)
{
    bool thinned = is_thinned(call);
    unsigned type = MP_UNLIKELY(thinned) ? sample_block(call, address, size, old) : MP_EVENT_ALLOC;
    if (!type)
        return;
    mp_entry entry = {.stack = mp_stack_id(&lane->stack, from),
                      .label = mp_own_label(type, call),
                      .address = address,
                      .size = size};
    if (MP_UNLIKELY(thinned) && mp_process.settings.minimum_lifetime)
        mp_culling_park(lane, entry);
    else
        mp_lane_publish(lane, entry);
}

static __attribute__((noinline)) void record_any_allocation(mp_call call, const void *block,
                                                            size_t size, const mp_registers *from)
{
    int error = errno;
    mp_lane *lane = mp_begin_event();
    mp_resident_note_block((uintptr_t)block, size);
    if (MP_LIKELY(lane && block))
        publish_block(lane, call, (uintptr_t)block, size, MP_NOT_PICKED, from);
    else if (lane)
        publish_failure(lane, call, size, error, from);
    end_event(lane);
    errno = error;
    mp_leave();
}

static inline bool is_plain_block(const void *block, size_t size)
{
    return MP_LIKELY(block && !(size >> MP_LARGE_BLOCK_BITS));
}

static inline __attribute__((always_inline)) mp_entry allocation_entry(mp_lane *lane, mp_call call,
                                                                       const void *block,
                                                                       size_t size,
                                                                       const mp_registers *from)
{
    int error = *mp_errno_place();
    uint32_t stack = mp_stack_id(&lane->stack, from);
    *mp_thread.error = error;
    return (mp_entry){.label = mp_own_label(MP_EVENT_ALLOC, call),
                      .address = (uintptr_t)block,
                      .size = size,
                      .stack = stack};
}

void mp_record_allocation(mp_call call, const void *block, size_t size, const mp_registers *from)
{
    mp_lane *lane = is_plain_block(block, size) ? begin_plain_event(call) : NULL;
    if (MP_UNLIKELY(!lane)) {
        record_any_allocation(call, block, size, from);
        return;
    }
    mp_lane_publish(lane, allocation_entry(lane, call, block, size, from));
    end_plain_event(lane, MP_IDLE);
}

/* Blocks that culling holds back are published first, or the shutdown would free them unseen. */
static void mark_shutdown(void)
{
    mp_busy busy = mp_busy_now();
    mp_lane *lane = mp_begin_event();
    if (lane) {
        mp_culling_release_all(lane);
        mp_resident_before_release(lane, SIZE_MAX);
        mp_search_finally(lane, MP_FROM_EVENT);
        if (!mp_python.walks_ended)
            mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_MARK, MP_MARK_SHUTDOWN),
                                             .extra = mp_string_id("Python shuts down")});
    }
    end_event(lane);
    mp_busy_set(busy);
}

void mp_note_python_shutdown(void)
{
    int error = errno;
    if (!mp_alone()) {
        /* A thread that takes a lane from now on sees that the interpreter is finalising. */
        atomic_thread_fence(memory_order_seq_cst);
        mp_lanes_wait_for_holders();
    }
    /* A program that only embeds Python lives on, and may yet free what is live now. */
    if (mp_python.is_program)
        mark_shutdown();
    /* Only now, or the finalising thread would free on while another had yet to write the mark. */
    mp_python.walks_ended = true;
    errno = error;
}

/* Clears the release's label if the stream does not have the block. */
static void thin_release(mp_pending *pending)
{
    uintptr_t address = pending->release.address;
    if (mp_process.settings.sample_interval ||
        is_of_sampled_objects(mp_label_kind(pending->release.label))) {
        pending->pick = mp_sampling_forget(address);
        if (!pending->pick)
            pending->release.label = 0;
    }
    if (mp_process.settings.minimum_lifetime && pending->release.label &&
        mp_culling_take(pending->lane, address, &pending->young))
        pending->release.label = 0;
}

static void confirm_release(mp_pending *pending)
{
    if (pending->release.label)
        mp_lane_publish(pending->lane, pending->release);
    if (pending->young.label)
        mp_culling_count(pending->lane, &pending->young);
}

static void cancel_release(mp_pending *pending)
{
    if (pending->announced)
        mp_lane_publish(pending->lane, (mp_entry){.label = mp_own_label(MP_ENTRY_CANCEL, 0)});
    if (pending->pick)
        mp_sampling_remember(pending->release.address, pending->pick);
    if (pending->young.label)
        mp_culling_restore(pending->lane, &pending->young);
}

static __attribute__((noinline)) void publish_thinned_free(mp_lane *lane, mp_entry release)
{
    mp_pending pending = {.lane = lane, .release = release};
    thin_release(&pending);
    confirm_release(&pending);
}

static __attribute__((noinline)) void record_any_free(mp_call call, const void *block)
{
    int error = errno;
    mp_lane *lane = mp_begin_event();
    if (MP_LIKELY(lane)) {
        mp_resident_before_free(lane, (uintptr_t)block);
        mp_entry release = {.label = mp_own_label(MP_EVENT_FREE, call),
                            .address = (uintptr_t)block};
        if (MP_UNLIKELY(is_thinned(call)))
            publish_thinned_free(lane, release);
        else
            mp_lane_publish(lane, release);
    }
    end_event(lane);
    errno = error;
    mp_busy_set(MP_IN_CALL);
}

void mp_record_free(mp_call call, const void *block)
{
    /* The allocator is about to touch the block's header, and that of a small block's neighbour.
     * The wait overlaps with our work. */
    __builtin_prefetch((const char *)block - sizeof(size_t), 1);
    __builtin_prefetch((const char *)block - sizeof(size_t) + CACHE_LINE, 1);
    mp_watch_for_python_shutdown();
    bool is_large = mp_large_block_at((uintptr_t)block)->address == (uintptr_t)block;
    mp_lane *lane = MP_UNLIKELY(is_large) ? NULL : begin_plain_event(call);
    if (MP_UNLIKELY(!lane)) {
        record_any_free(call, block);
        return;
    }
    mp_lane_append(
        lane, (mp_entry){.label = mp_own_label(MP_EVENT_FREE, call), .address = (uintptr_t)block});
    end_plain_event(lane, MP_IN_CALL);
}

static void begin_release(mp_pending *pending, mp_event_type type, mp_call call, const void *start,
                          size_t size)
{
    int error = *mp_errno_place();
    mp_watch_for_python_shutdown();
    /* Only now, or the search at that shutdown would take a block to be on the move. */
    if (type == MP_EVENT_FREE)
        mp_is_resizing = true;
    pending->lane = mp_begin_event();
    pending->release.label = pending->young.label = 0;
    pending->pick = MP_NOT_PICKED;
    pending->announced = false;
    if (pending->lane && start) {
        if (call == MP_CALL_MUNMAP)
            mp_resident_before_release(pending->lane, size);
        pending->release = (mp_entry){
            .label = mp_own_label(type, call), .address = (uintptr_t)start, .size = size};
        if (type == MP_EVENT_FREE && is_thinned(call))
            thin_release(pending);
    }
    /* Only another thread could be handed the memory before the call returns. */
    if (pending->release.label && !mp_alone()) {
        mp_entry notice = pending->release;
        notice.label =
            mp_own_label(type == MP_EVENT_FREE ? MP_ENTRY_WILL_FREE : MP_ENTRY_WILL_UNMAP, call);
        mp_lane_publish(pending->lane, notice);
        pending->announced = true;
    }
    *mp_thread.error = error;
    mp_busy_set(MP_IN_CALL);
}

void mp_begin_resize(mp_pending *pending, mp_call call, const void *old)
{
    begin_release(pending, MP_EVENT_FREE, call, old, 0);
}

void mp_begin_unmap(mp_pending *pending, mp_call call, const void *start, size_t size)
{
    begin_release(pending, MP_EVENT_UNMAP, call, start, size);
}

/* Returns the lane, if the call's result is to be recorded. */
static mp_lane *settle_release(mp_pending *pending, bool succeeded)
{
    mp_busy_set(MP_IN_RECORD);
    if (pending->lane && succeeded)
        confirm_release(pending);
    else if (pending->lane)
        cancel_release(pending);
    /* If the window closed meanwhile, the result may be memory whose release went unrecorded. */
    if (MP_UNLIKELY(pending->lane && mp_mode_now() != MP_MODE_RECORDING)) {
        end_event(pending->lane);
        return NULL;
    }
    return pending->lane;
}

static __attribute__((noinline)) void leave_any_resize(mp_pending *pending, mp_call call,
                                                       const void *block, size_t size,
                                                       const mp_registers *from)
{
    int error = errno;
    mp_lane *lane = settle_release(pending, block || !size);
    mp_resident_note_block((uintptr_t)block, size);
    if (lane && block)
        publish_block(lane, call, (uintptr_t)block, size, pending->pick, from);
    else if (lane && size)
        publish_failure(lane, call, size, error, from);
    mp_is_resizing = false;
    end_event(lane);
    errno = error;
    mp_leave();
}

void mp_leave_resized(mp_pending *pending, mp_call call, const void *block, size_t size,
                      const mp_registers *from)
{
    mp_lane *lane = pending->lane;
    if (MP_UNLIKELY(!lane || lane->room < 2 || !is_plain_block(block, size) || is_thinned(call) ||
                    mp_mode_now() != MP_MODE_RECORDING)) {
        leave_any_resize(pending, call, block, size, from);
        return;
    }
    mp_busy_set(MP_IN_RECORD);
    mp_entry allocation = allocation_entry(lane, call, block, size, from);
    /* A signal handler that forked meanwhile has left its child's lane with no room. */
    if (MP_LIKELY(lane->room)) {
        /* Entries of one block stay in order, so they can share a stamp. */
        allocation.stamp = pending->release.stamp = mp_lane_stamp(lane);
        if (pending->release.label)
            mp_lane_append_stamped(lane, pending->release);
        mp_lane_append_stamped(lane, allocation);
    }
    mp_is_resizing = false;
    end_plain_event(lane, MP_IDLE);
}

void mp_leave_unmapped(mp_pending *pending, bool succeeded)
{
    int error = errno;
    end_event(settle_release(pending, succeeded));
    errno = error;
    mp_leave();
}

static uint32_t path_id(int fd)
{
    static char path[PATH_MAX];
    char link[MP_PROC_PATH_MAX];
    mp_put_decimal(stpcpy(link, "/proc/thread-self/fd/"), (uint64_t)fd);
    if (!mp_lock_take(&mp_host.definitions_lock))
        return 0;
    ssize_t size = readlink(link, path, sizeof path);
    uint32_t id = mp_define_string(path, size > 0 ? (size_t)size : 0);
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

void mp_leave_mapped(mp_pending *pending, const void *start, size_t size, unsigned flags, int fd,
                     const mp_registers *from)
{
    int error = errno;
    mp_call call = pending ? MP_CALL_MREMAP : MP_CALL_MMAP;
    mp_lane *lane = pending ? settle_release(pending, start != MAP_FAILED) : mp_begin_event();
    if (lane && start != MAP_FAILED)
        mp_signpost_note_mapping(size);
    if (lane && start == MAP_FAILED)
        publish_failure(lane, call, size, error, from);
    else if (lane)
        mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_MAP, call),
                                         .address = (uintptr_t)start,
                                         .size = size,
                                         .stack = mp_stack_id(&lane->stack, from),
                                         .extra = (fd < 0 ? 0 : path_id(fd) << 2) | flags});
    end_event(lane);
    errno = error;
    mp_leave();
}
