/* Finds a thread at a moment when it may call malloc, dlopen and pthread_create.
 *
 * That is when its whole stack shows no work of the C library, the loader or an allocator under
 * way: it runs the program's own code, or waits in a system call that the program asked for. A
 * thread that is at no such point goes on at once. */
#ifndef MP_KEEPER_ATTACH_MOMENT_H
#define MP_KEEPER_ATTACH_MOMENT_H

#include "lib/keeper/attach/borrow.h"
#include "lib/keeper/attach/layout.h"

/* Whether the thread must do the work itself, and not start another for it. One that a stopped
 * process starts would be stopped too. */
bool mp_thread_works_alone(const mp_borrowed_thread *thread);

/* Returns 0 with the thread stopped, or an errno: ETIMEDOUT at `thread->deadline`, and ESRCH if the
 * program has ended or given way to another. */
int mp_await_safe_moment(const mp_layout *layout, uint32_t pid, mp_borrowed_thread *thread);

#endif
