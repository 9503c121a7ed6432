#include "capture/hooks/late/exclusion.h"

#include "capture/hooks/hook_table.h"
#include "lib/base/clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

/* The other side may hold a lock of the program's that this one needs, so no wait is endless. */
enum { PATIENCE_NS = 1000000000 };

static _Atomic uint32_t forks_under_way;
static atomic_bool is_closed;
static _Thread_local void (*pending_step)(void);

static void before_fork(void)
{
    atomic_fetch_add(&forks_under_way, 1);
    if (!is_closed)
        return;
    int error = errno;
    uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
    for (unsigned attempt = 0; is_closed && mp_monotonic_now() < deadline; attempt++) {
        mp_atomic_count_down(&forks_under_way);
        mp_back_off(attempt);
        atomic_fetch_add(&forks_under_way, 1);
    }
    errno = error;
}

static void after_fork_in_parent(void)
{
    mp_atomic_count_down(&forks_under_way);
}

static void after_fork_in_child(void)
{
    forks_under_way = 0;
    is_closed = false;
}

static void run_pending_step(void)
{
    void (*step)(void) = pending_step;
    if (!step)
        return;
    pending_step = NULL;
    is_closed = true;
    uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
    for (unsigned attempt = 0; forks_under_way && mp_monotonic_now() < deadline; attempt++)
        mp_back_off(attempt);
    step();
    is_closed = false;
}

/* The loader lends its lock to nobody, but dlsym holds it while it resolves an indirect function.
 */
static __attribute__((used)) void (*resolve_under_lock(void))(void)
{
    run_pending_step();
    return run_pending_step;
}

MP_HOOK void mp_capture_under_loader_lock(void) __attribute__((ifunc("resolve_under_lock")));

void mp_run_exclusively(void (*step)(void))
{
    static bool watches_forks;
    if (!watches_forks)
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    watches_forks = true;
    pending_step = step;
    /* This scope always takes in the caller's own library. */
    (void)dlsym(RTLD_DEFAULT, "mp_capture_under_loader_lock");
    run_pending_step();
}
