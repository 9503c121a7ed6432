/* The state of the profiled process, and of each of its threads.
 *
 * Locks are taken in this order: session, a lane, timer, scan, definitions, spare, drain,
 * descriptors. */
#ifndef MP_CAPTURE_HOST_H
#define MP_CAPTURE_HOST_H

#include "capture/base/lock.h"
#include "lib/session/run.h"
#include "lib/session/settings.h"

#include <limits.h>

#define MP_HIDDEN __attribute__((visibility("hidden")))
#define MP_LIKELY(test) __builtin_expect(!!(test), 1)
#define MP_UNLIKELY(test) __builtin_expect(!!(test), 0)

typedef enum {
    MP_MODE_UNSET,     /* at first, and after a fork */
    MP_MODE_READY,     /* the next event opens a stream */
    MP_MODE_RECORDING, /* a stream is open */
    MP_MODE_DELAYED,   /* waiting for a time */
    MP_MODE_PAUSED,    /* waiting to be told */
    MP_MODE_OFF
} mp_mode;

/* Which calls a hook may pass straight on. */
typedef enum { MP_SKIP_NONE, MP_SKIP_UNSAMPLED, MP_SKIP_ALL } mp_skip;

#ifdef __x86_64__
#define MP_LARGEST_PAGE 4096
#else
#define MP_LARGEST_PAGE 65536
#endif

/* A page of its own, which the kernel zeroes in a child, however that was forked. */
typedef struct {
    _Alignas(MP_LARGEST_PAGE) _Atomic uint8_t mode;
    _Atomic uint8_t skip;
    uint32_t pid;
    /* All ones under MP_SKIP_UNSAMPLED, else 0. Not atomic, so that reading it takes no instruction
     * of its own. */
    uintptr_t sampling_mask;
    const void *_Atomic soloist;  /* the thread that stamps without a fence: see lanes.h */
    _Atomic uint64_t dropped;     /* events that the tail has not been told of yet */
    _Atomic uint64_t timer_stamp; /* the first event from then on does the timed work */

    _Alignas(128) _Atomic uint64_t waits; /* a bit for each that stacks/python/waits.c holds */

    _Alignas(128) mp_lock session_lock, timer_lock, definitions_lock, drain_lock, descriptor_lock;
    mp_lock spare_lock, keeper_view_lock;
    mp_lock scan_lock;    /* only ever tried */
    void *_Atomic mirror; /* the tail that lists this library's own memory */
    _Atomic uint32_t mirror_users;
    _Atomic uint32_t leaving; /* execs and exits under way; raised under the session lock */
    _Atomic uint32_t descriptor_users; /* host threads that are closing, replacing or forking */
} mp_host_state;

/* What a forked child inherits. */
typedef struct {
    mp_settings settings;
    mp_run run;
    uint32_t rank_plus_one;
    bool configured, selected;
    bool begins_run;      /* it found no run in its environment */
    bool main_has_begun;  /* so its standard error may no longer be the user's */
    atomic_bool vigilant; /* see mp_set_vigilant */
    bool hooks_may_nest;  /* a call that a hook passes on may reach another, and be sampled twice */
    char output[PATH_MAX]; /* the pinned template */

    /* When recording is wanted, on CLOCK_MONOTONIC. */
    _Atomic uint64_t window_start, window_end;

    /* When the open stream began, on the same clock. */
    _Atomic uint64_t stream_start;

    /* How the next stream follows an earlier one. */
    uint32_t link;
    uint64_t linked_stream, fork_token;
    bool late_start;
} mp_host_process;

typedef struct {
    volatile uint8_t busy; /* an mp_busy, which only busy.h touches */
    bool forking, daemonising;
    uint32_t tid;
    uint32_t stream; /* the serial number of the stream that knows this thread */
    struct mp_lane *lane;
    int *error; /* for mp_errno_place */
    uint64_t fork_stream, fork_token;
    uint64_t until_sample, random;
} mp_host_thread;

extern MP_HIDDEN mp_host_state mp_host;
extern MP_HIDDEN mp_host_process mp_process;
extern MP_HIDDEN _Thread_local mp_host_thread mp_thread;

static inline mp_mode mp_mode_now(void)
{
    return (mp_mode)atomic_load_explicit(&mp_host.mode, memory_order_acquire);
}

void mp_set_mode(mp_mode mode);

/* Changes the mode only if it is MP_MODE_RECORDING, so it needs no lock. */
void mp_leave_recording(mp_mode next);

/* Counts an event that could not be recorded. It needs no lane, so a signal handler may call it in
 * mid-event. The timer passes the count on to the tail. */
void mp_count_dropped_event(void);

/* While vigilant, the hooks skip no call, even one that will not be recorded. It takes no lock. */
void mp_set_vigilant(bool vigilant);

/* Whether the process has only ever had one thread. */
static inline bool mp_alone(void)
{
    extern char __libc_single_threaded __attribute__((weak));
    return &__libc_single_threaded && __libc_single_threaded;
}

/* False in a child of vfork, which shares its parent's memory. */
bool mp_is_own_process(void);

/* For hooks that are signal-safe. False there too, and in a handler that interrupted a lock's
 * holder. */
bool mp_may_lock(void);

#endif
