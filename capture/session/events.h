/* What hooks call to record the allocator's calls. Nothing here changes errno.
 *
 * A release is published before the real call and an allocation after it. So an event is in the
 * tail before any thread can act on its effect, and stamps give the true order. */
#ifndef MP_CAPTURE_EVENTS_H
#define MP_CAPTURE_EVENTS_H

#include "capture/base/busy.h"
#include "capture/record/caveats.h"
#include "capture/record/lanes.h"
#include "capture/record/sampling.h"
#include "capture/stacks/python/states.h"

#include <errno.h>

#define MP_CALLER ((uintptr_t)__builtin_return_address(0))

/* Whether calls that are not sampled are skipped, and this is not the loader's: one comparison. */
static inline bool mp_skips_unsampled(uintptr_t caller)
{
    return MP_LIKELY(((caller - mp_loader.start) & mp_host.sampling_mask) > mp_loader.size);
}

static inline bool mp_skips_all(uintptr_t caller)
{
    return mp_host.skip == MP_SKIP_ALL && !mp_called_by_loader(caller);
}

/* Whether a hook may pass a call straight on. */
static inline bool mp_skips_allocation(size_t size, uintptr_t caller)
{
    return mp_skips_unsampled(caller) ? mp_passes_unsampled(size) : mp_skips_all(caller);
}

static inline bool mp_skips_release(const void *block, uintptr_t caller)
{
    return mp_skips_unsampled(caller) ? !mp_may_be_sampled(block) : mp_skips_all(caller);
}

static inline bool mp_skips_resize(const void *old, size_t size, uintptr_t caller)
{
    return mp_skips_unsampled(caller) ? !mp_may_be_sampled(old) && mp_passes_unsampled(size)
                                      : mp_skips_all(caller);
}

/* For mp_enter_examining. */
bool mp_enter_unusually(uintptr_t caller, const void *released, mp_module_examiner *examine);

/* Marks the thread as inside the real call. If false, the call is not the program's own: pass it
 * on and record nothing. Otherwise one of the mp_leave functions must follow.
 *
 * If the caller is the loader, `examine` sees each module that it has added. */
static inline bool mp_enter_examining(uintptr_t caller, const void *released,
                                      mp_module_examiner *examine)
{
    if (MP_UNLIKELY(mp_busy_now() || mp_called_by_loader(caller)))
        return mp_enter_unusually(caller, released, examine);
    mp_python_prepare_thread();
    mp_busy_set(MP_IN_CALL);
    return true;
}

/* The same, for a function that the loader does not call. */
static inline bool mp_enter(uintptr_t caller, const void *released)
{
    return mp_enter_examining(caller, released, NULL);
}

static inline void mp_leave(void)
{
    mp_busy_set(MP_IDLE);
}

/* Also leaves. A NULL block is a failure, whose cause is in errno. */
void mp_record_allocation(mp_call call, const void *block, size_t size, const mp_registers *from);

void mp_note_python_shutdown(void);

/* Before a release, with no lane held. Python's finalisation frees what the program leaked, and may
 * give back memory that a daemon thread is reading without the interpreter's lock. */
static inline void mp_watch_for_python_shutdown(void)
{
    if (MP_UNLIKELY(mp_python_phase_now() == MP_PYTHON_RUNNING) && mp_python.is_finalizing() &&
        !mp_python.walks_ended)
        mp_note_python_shutdown();
}

/* Between mp_enter and the real call. */
void mp_record_free(mp_call call, const void *block);

/* A release that may fail, from before the real call until after it. It keeps a lane. */
typedef struct {
    mp_lane *lane;
    mp_entry release; /* its label is 0 if it is not to be recorded */
    mp_entry young;   /* its label is 0 unless the block is being culled */
    mp_pick pick;
    bool announced;
} mp_pending;

void mp_begin_resize(mp_pending *pending, mp_call call, const void *old);
void mp_begin_unmap(mp_pending *pending, mp_call call, const void *start, size_t size);

/* A NULL block with size 0 means that the old one was only freed. */
void mp_leave_resized(mp_pending *pending, mp_call call, const void *block, size_t size,
                      const mp_registers *from);
void mp_leave_unmapped(mp_pending *pending, bool succeeded);

/* `pending` is NULL for mmap. `start` is MAP_FAILED for a failure. `fd` is -1 if there is none. */
void mp_leave_mapped(mp_pending *pending, const void *start, size_t size, unsigned flags, int fd,
                     const mp_registers *from);

/* Takes a lane for any event, and marks the thread as recording. NULL if there is no stream. */
mp_lane *mp_begin_event(void);

#endif
