/* Whether the calling thread is inside a hook. A hook that finds it so passes its call on. */
#ifndef MP_CAPTURE_BUSY_H
#define MP_CAPTURE_BUSY_H

#include "capture/base/host.h"

#include <errno.h>

typedef enum {
    MP_IDLE,
    MP_IN_CALL,  /* inside the real allocator, whose own calls are not the program's */
    MP_IN_RECORD /* inside this library, where only a signal handler can reach a hook */
} mp_busy;

static inline mp_busy mp_busy_now(void)
{
    return (mp_busy)mp_thread.busy;
}

/* For the steps of one hooked call, from mp_enter to mp_leave. All else uses a scope. */
static inline void mp_busy_set(mp_busy state)
{
    mp_thread.busy = (uint8_t)state;
}

/* &errno, without the call into the C library. */
static inline int *mp_errno_place(void)
{
    return MP_LIKELY(mp_thread.error) ? mp_thread.error : (mp_thread.error = &errno);
}

/* A stretch of our own work. Its end restores the thread's state and errno. Scopes may nest. */
typedef struct {
    int error;
    mp_busy outer;
} mp_busy_scope;

static inline mp_busy_scope mp_busy_begin(mp_busy state)
{
    mp_busy_scope scope = {errno, mp_busy_now()};
    mp_busy_set(state);
    return scope;
}

static inline void mp_busy_end(mp_busy_scope scope)
{
    mp_busy_set(scope.outer);
    errno = scope.error;
}

/* Runs a step in a scope of MP_IN_RECORD. */
static inline void mp_busy_run(void (*step)(void))
{
    mp_busy_scope scope = mp_busy_begin(MP_IN_RECORD);
    step();
    mp_busy_end(scope);
}

#endif
