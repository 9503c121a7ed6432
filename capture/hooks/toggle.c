#include "capture/hooks/toggle.h"

#include "capture/hooks/hooks.h"
#include "capture/session/lifecycle.h"
#include "lib/base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int toggle_signal;

/* What the host believes is installed. Two copies, so that a handler never reads half of one. */
static struct sigaction host_actions[2];
static _Atomic unsigned current;

/* Guards changes of those, and of the real action. */
static mp_lock action_lock;
static unsigned threads_aside; /* between mp_toggle_step_aside and mp_toggle_step_back */

static void toggle(void)
{
    mp_lifecycle_prepare();
    if (mp_monotonic_now() >= mp_process.window_end || mp_mode_now() == MP_MODE_PAUSED ||
        mp_mode_now() == MP_MODE_DELAYED)
        mp_lifecycle_start_window();
    else
        mp_lifecycle_stop_window();
}

/* A pre-fork master passes the signal on to its workers. If it was sent to all of them, each gets
 * it twice: from outside, and from its parent, which may take a while to get round to it. */
static bool is_second_copy(const siginfo_t *information)
{
    static const uint64_t patience_ns[] = {250000000, 5000000000};
    static _Atomic uint64_t
        unpaired[2];               /* when the latest came from outside, and from the parent */
    static _Atomic uint32_t owner; /* of those, which a fork copies */
    uint32_t pid = (uint32_t)getpid();
    if (pid == mp_process.run.first_pid)
        return false;
    if (atomic_exchange(&owner, pid) != pid)
        unpaired[0] = unpaired[1] = 0;
    bool is_passed_on =
        information->si_code <= SI_USER && information->si_pid && information->si_pid == getppid();
    uint64_t now = mp_monotonic_now(), other = atomic_exchange(&unpaired[!is_passed_on], 0);
    bool is_second = other && now - other < patience_ns[is_passed_on];
    unpaired[is_passed_on] = is_second ? 0 : now;
    return is_second;
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void on_signal(int number, siginfo_t *information, void *context)
{
    if ((mp_mode_now() == MP_MODE_UNSET ? !mp_busy_now() : mp_is_own_process()) &&
        !is_second_copy(information))
        mp_busy_run(toggle);
    struct sigaction *host = &host_actions[current];
    struct sigaction action = *host;
    if (!has_handler(&action))
        return;
    if ((unsigned)action.sa_flags & SA_RESETHAND)
        host->sa_handler = SIG_DFL;
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, information, context);
    else
        action.sa_handler(number);
}

static bool is_installed(void)
{
    struct sigaction real;
    return MP_REAL(sigaction)(toggle_signal, NULL, &real) == 0 && real.sa_sigaction == on_signal;
}

static int install(bool aside)
{
    const struct sigaction *host = &host_actions[current];
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_mask = host->sa_mask};
    ours.sa_flags =
        has_handler(host) ? (int)((unsigned)host->sa_flags & ~SA_RESETHAND) : SA_RESTART;
    ours.sa_flags |= SA_SIGINFO;
    return MP_REAL(sigaction)(toggle_signal, aside && mp_toggle_is_ignored() ? host : &ours, NULL);
}

static int take_signal(const struct sigaction *host)
{
    int error = errno;
    bool locked = mp_lock_take(&action_lock);
    errno = error;
    host_actions[!current] = *host;
    current = !current;
    int result = install(threads_aside);
    if (locked)
        mp_lock_release(&action_lock);
    return result;
}

/* A child of vfork has its own actions, and must leave its parent's memory as it is. */
static bool step(bool aside)
{
    int error = errno;
    bool own = mp_is_own_process(), locked = own && mp_lock_take(&action_lock);
    bool moves = !aside || (own && threads_aside) || is_installed();
    if (moves && own && (aside || threads_aside))
        threads_aside = aside ? threads_aside + 1 : threads_aside - 1;
    if (moves)
        install(own ? threads_aside : aside);
    if (locked)
        mp_lock_release(&action_lock);
    errno = error;
    return moves;
}

bool mp_toggle_is_ignored(void)
{
    return toggle_signal && host_actions[current].sa_handler == SIG_IGN;
}

bool mp_toggle_step_aside(void)
{
    return mp_toggle_is_ignored() && step(true);
}

void mp_toggle_step_back(bool stepped_aside)
{
    if (stepped_aside)
        step(false);
}

/* The threads that had stepped aside are gone. */
static void step_back_in_child(void)
{
    action_lock = (mp_lock){0};
    if (threads_aside)
        install(false);
    threads_aside = 0;
}

void mp_toggle_install(void)
{
    struct sigaction host;
    int number = mp_process.settings.toggle_signal;
    if (number && MP_REAL(sigaction)(number, NULL, &host) == 0) {
        toggle_signal = number;
        take_signal(&host);
        pthread_atfork(NULL, NULL, step_back_in_child);
    }
}

static bool is_ours(int number)
{
    return number && number == toggle_signal && mp_is_own_process();
}

/* A child of vfork that finds a handler resets it, so it too must see the host's action. */
MP_HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!is_ours(number)) {
        int result = MP_REAL(sigaction)(number, action, old);
        if (result == 0 && old && old->sa_sigaction == on_signal)
            *old = host_actions[current];
        return result;
    }
    struct sigaction previous = host_actions[current];
    int result = action ? take_signal(action) : 0;
    if (old)
        *old = previous;
    return result;
}

static sighandler_t as_host_sees(sighandler_t handler)
{
    return (uintptr_t)handler == (uintptr_t)on_signal ? host_actions[current].sa_handler : handler;
}

static sighandler_t set_handler(sighandler_t handler, unsigned flags)
{
    sighandler_t previous = host_actions[current].sa_handler;
    take_signal(&(struct sigaction){.sa_handler = handler, .sa_flags = (int)flags});
    return previous;
}

MP_HOOK sighandler_t signal(int number, sighandler_t handler)
{
    return is_ours(number) ? set_handler(handler, SA_RESTART)
                           : as_host_sees(MP_REAL(signal)(number, handler));
}

/* What `signal` is in a program compiled as strict ISO C. */
MP_HOOK sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return is_ours(number) ? set_handler(handler, SA_RESETHAND | SA_NODEFER)
                           : as_host_sees(MP_REAL(__sysv_signal)(number, handler));
}
