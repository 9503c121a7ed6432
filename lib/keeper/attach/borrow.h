/* Stops one thread of another process with ptrace, has it make calls, and lets it go on as it was.
 * The other threads are never stopped. SIGCHLD must be blocked.
 *
 * A thread that does not stop in time cannot be let go. It goes on by itself once the calling
 * thread has ended, so call these on a thread of their own. */
#ifndef MP_KEEPER_ATTACH_BORROW_H
#define MP_KEEPER_ATTACH_BORROW_H

#include "lib/keeper/attach/machine.h"

typedef struct {
    pid_t tid;
    uint64_t deadline; /* for each wait, on CLOCK_MONOTONIC */
    mp_thread_context context;
    mp_system_call call;
    bool is_of_stopped_process;
    mp_stub_start start;
    bool is_diverted;
} mp_borrowed_thread;

/* What /proc shows. False unless the thread is running, asleep or stopped by a signal. */
bool mp_thread_peek(pid_t tid, mp_system_call *call);

/* Whether a stop would make it return what it has done so far, which programs often mishandle. */
bool mp_call_may_end_short(const mp_system_call *call);

/* A signal that the process ignores is not dropped if the thread that it is sent to is traced. It
 * wakes another thread instead, whose epoll_wait then fails. kill sends to the main thread, and a
 * child's end to the thread that forked it. So those are best stopped last, or not at all. */
typedef enum { MP_NOT_EXPOSED, MP_EXPOSED_TO_KILL, MP_EXPOSED_TO_CHILDREN } mp_exposure;
mp_exposure mp_thread_exposure(uint32_t pid, uint32_t tid);

/* Returns 0 or an errno: EAGAIN if a signal came first, ETIMEDOUT if it has yet to stop. */
int mp_thread_stop(mp_borrowed_thread *thread, const mp_system_call *before);

/* The same, but first gives a running thread a moment to come to the breakpoint (breakpoint.h). */
int mp_thread_stop_at(mp_borrowed_thread *thread, const mp_system_call *before, int breakpoint);

/* Puts the stub at `start.stub`, and the signal frame on the stack. No register changes. */
bool mp_thread_prepare(mp_borrowed_thread *thread);

/* Where a part of the list that is given to mp_thread_call will lie in the process. */
uint64_t mp_thread_address_of(const mp_borrowed_thread *thread, const mp_stub_calls *list,
                              const void *part);

/* Has the calls made with all signals blocked, and reads the list back. Returns 0 or an errno. */
int mp_thread_call(mp_borrowed_thread *thread, mp_stub_calls *list);

/* A call that the stop interrupted goes on, unless a signal's handler is due to end it. */
void mp_thread_release(mp_borrowed_thread *thread);

#endif
