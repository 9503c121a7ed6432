#include "capture/session/events.h"

#include "capture/base/descriptors.h"
#include "capture/record/culling.h"
#include "capture/record/resident.h"
#include "capture/session/lifecycle.h"
#include "capture/session/timer.h"
#include "capture/stacks/definitions.h"
#include "capture/stacks/python/interpreter.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"

#include <string.h>
#include <sys/mman.h>

/* Guarded by the definitions lock. */
static mp_lane *reporting_lane;
static atomic_bool modules_unlisted;

uint32_t mp_string_id(const char *text)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return 0;
    uint32_t id = mp_define_string(text, strlen(text));
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

static void report_module(const mp_loaded_module *module, bool loaded)
{
    if (!loaded)
        mp_stacks_note_unload(module->start, module->end);
    mp_python_note_module(module, loaded);
    if (!reporting_lane)
        return;
    unsigned kind = loaded ? MP_MODULE_LOAD : MP_MODULE_UNLOAD;
    mp_lane_publish(reporting_lane, (mp_entry){.label = mp_own_label(MP_EVENT_MODULE, kind),
                                               .address = module->start,
                                               .size = module->end - module->start,
                                               .extra = mp_define_module(module)});
}

/* The lane is NULL if nothing is being recorded. */
static __attribute__((noinline)) void report_modules(mp_lane *lane)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return;
    reporting_lane = lane;
    mp_modules_poll(lane && atomic_exchange(&modules_unlisted, false), report_module);
    mp_lock_release(&mp_host.definitions_lock);
}

void mp_record_begin_stream(void)
{
    modules_unlisted = true;
}

static inline mp_lane *begin_event(void)
{
    mp_thread.busy = MP_IN_RECORD;
    mp_lane *lane = mp_lane_take();
    if (MP_UNLIKELY(mp_modules_changed() ||
                    (lane && atomic_load_explicit(&modules_unlisted, memory_order_relaxed))))
        report_modules(lane);
    return lane;
}

static inline void end_event(mp_lane *lane)
{
    if (!lane)
        return;
    uint64_t stamp = lane->last_stamp;
    mp_lane_release(lane);
    if (MP_UNLIKELY(stamp >= atomic_load_explicit(&mp_host.timer_stamp, memory_order_relaxed)))
        mp_timer_fire();
}

bool mp_enter_unusually(uintptr_t caller, const void *released)
{
    uint8_t busy = mp_thread.busy;
    int error = errno;
    if (busy == MP_IN_RECORD)
        mp_timer_count_dropped();
    if (busy == MP_IDLE)
        mp_lifecycle_prepare();
    if (mp_called_by_loader(caller) && mp_mode_now() != MP_MODE_UNSET) {
        mp_modules_note_loader_call(released);
        if (busy == MP_IDLE && mp_modules_changed())
            end_event(begin_event());
    }
    errno = error;
    mp_thread.busy = busy == MP_IDLE ? MP_IN_CALL : busy;
    return busy == MP_IDLE;
}

/* A pool's blocks lie inside others, whose addresses they may share. So all are recorded. */
static inline bool is_thinned(mp_call call)
{
    return (mp_process.settings.sample_interval | mp_process.settings.minimum_lifetime) &&
           call != MP_CALL_POOL_ALLOC && call != MP_CALL_POOL_FREE;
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
                                 const mp_registers *from)
{
    bool thinned = is_thinned(call);
    if (MP_UNLIKELY(thinned) && mp_process.settings.sample_interval &&
        !mp_sampling_pick(address, size))
        return;
    mp_entry entry = {.stack = mp_stack_id(&lane->stack, from),
                      .label = mp_own_label(MP_EVENT_ALLOC, call),
                      .address = address,
                      .size = size};
    if (MP_UNLIKELY(thinned) && mp_process.settings.minimum_lifetime)
        mp_culling_park(lane, entry);
    else
        mp_lane_publish(lane, entry);
}

void mp_leave_allocated(mp_call call, const void *block, size_t size, const mp_registers *from)
{
    int error = errno;
    mp_python_note_allocation(from->pc);
    mp_lane *lane = begin_event();
    mp_resident_note_block((uintptr_t)block, size);
    if (MP_LIKELY(lane && block))
        publish_block(lane, call, (uintptr_t)block, size, from);
    else if (lane)
        publish_failure(lane, call, size, error, from);
    end_event(lane);
    errno = error;
    mp_leave();
}

/* Clears the release's label if the stream does not have the block. */
static void thin_release(mp_pending *pending)
{
    uintptr_t address = pending->release.address;
    if (mp_process.settings.sample_interval) {
        pending->sampled = mp_sampling_forget(address);
        if (!pending->sampled)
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
    if (pending->sampled)
        mp_sampling_remember(pending->release.address);
    if (pending->young.label)
        mp_culling_restore(pending->lane, &pending->young);
}

static __attribute__((noinline)) void publish_thinned_free(mp_lane *lane, mp_entry release)
{
    mp_pending pending = {.lane = lane, .release = release};
    thin_release(&pending);
    confirm_release(&pending);
}

void mp_record_free(mp_call call, const void *block)
{
    /* The allocator is about to touch the block and its header. The wait overlaps with our work. */
    __builtin_prefetch((const char *)block - sizeof(size_t), 1);
    __builtin_prefetch(block, 1);
    int error = errno;
    mp_python_note_release();
    mp_lane *lane = begin_event();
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
    mp_thread.busy = MP_IN_CALL;
}

static void begin_release(mp_pending *pending, mp_event_type type, mp_call call, const void *start,
                          size_t size)
{
    int error = errno;
    mp_python_note_release();
    *pending = (mp_pending){.lane = begin_event()};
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
    errno = error;
    mp_thread.busy = MP_IN_CALL;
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
    mp_thread.busy = MP_IN_RECORD;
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

void mp_leave_resized(mp_pending *pending, mp_call call, const void *block, size_t size,
                      const mp_registers *from)
{
    int error = errno;
    mp_lane *lane = settle_release(pending, block || !size);
    mp_resident_note_block((uintptr_t)block, size);
    if (lane && block)
        publish_block(lane, call, (uintptr_t)block, size, from);
    else if (lane && size)
        publish_failure(lane, call, size, error, from);
    end_event(lane);
    errno = error;
    mp_leave();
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
    mp_lane *lane = pending ? settle_release(pending, start != MAP_FAILED) : begin_event();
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

bool mp_visit_begin(mp_visit *visit, bool open)
{
    *visit = (mp_visit){.error = errno, .busy = mp_thread.busy};
    if (visit->busy == MP_IDLE && (open || mp_mode_now() == MP_MODE_RECORDING))
        visit->lane = begin_event();
    return visit->lane;
}

void mp_visit_end(mp_visit *visit)
{
    if (visit->lane)
        mp_lane_release(visit->lane);
    mp_thread.busy = visit->busy;
    errno = visit->error;
}

void mp_record_text(mp_event_type type, unsigned kind, const char *text)
{
    mp_visit visit;
    if (mp_visit_begin(&visit, true))
        mp_lane_publish(visit.lane,
                        (mp_entry){.label = mp_own_label(type, kind), .extra = mp_string_id(text)});
    if (visit.lane && type == MP_EVENT_NOTE) {
        mp_descriptors_lock();
        mp_tell_keeper_note(&mp_process.run, text);
        mp_descriptors_unlock();
    }
    mp_visit_end(&visit);
}

void mp_record_nothing(void)
{
    mp_visit visit;
    mp_visit_begin(&visit, true);
    mp_visit_end(&visit);
}

void mp_record_exit(int status)
{
    mp_visit visit = {.error = errno, .busy = mp_thread.busy};
    /* A child of vfork must leave its parent's thread as it is. */
    if (!mp_is_own_process())
        return;
    mp_thread.busy = MP_IN_RECORD;
    mp_lifecycle_exit(status);
    mp_visit_end(&visit);
}
