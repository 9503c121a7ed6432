#include "capture/toggle.h"

#include "capture/hooks/hooks.h"
#include "capture/lifecycle.h"

#include <signal.h>

MP_NEXT(sigaction);

static int toggle_signal;

/* What the host believes is installed. Two copies, so that a handler never reads half of one. */
static struct sigaction host_actions[2];
static _Atomic unsigned current;

static void toggle(void)
{
    mp_visit visit = {.error = errno, .busy = mp_thread.busy};
    mp_thread.busy = MP_IN_RECORD;
    mp_lifecycle_prepare();
    if (mp_monotonic_now() >= mp_process.window_end || mp_mode_now() == MP_MODE_PAUSED ||
        mp_mode_now() == MP_MODE_DELAYED)
        mp_lifecycle_start_window();
    else
        mp_lifecycle_stop_window();
    mp_visit_end(&visit);
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void on_signal(int number, siginfo_t *information, void *context)
{
    if (mp_mode_now() == MP_MODE_UNSET ? !mp_thread.busy : mp_is_own_process())
        toggle();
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

static int take_signal(const struct sigaction *host)
{
    host_actions[!current] = *host;
    current = !current;
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_mask = host->sa_mask};
    ours.sa_flags =
        has_handler(host) ? (int)((unsigned)host->sa_flags & ~SA_RESETHAND) : SA_RESTART;
    ours.sa_flags |= SA_SIGINFO;
    return MP_REAL(sigaction)(toggle_signal, &ours, NULL);
}

void mp_toggle_install(void)
{
    struct sigaction host;
    int number = mp_process.settings.toggle_signal;
    if (number && MP_REAL(sigaction)(number, NULL, &host) == 0) {
        toggle_signal = number;
        take_signal(&host);
    }
}

static bool is_ours(int number)
{
    return number && number == toggle_signal && mp_is_own_process();
}

MP_HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!is_ours(number))
        return MP_REAL(sigaction)(number, action, old);
    struct sigaction previous = host_actions[current];
    int result = action ? take_signal(action) : 0;
    if (old)
        *old = previous;
    return result;
}

static sighandler_t set_handler(sighandler_t handler, unsigned flags)
{
    sighandler_t previous = host_actions[current].sa_handler;
    take_signal(&(struct sigaction){.sa_handler = handler, .sa_flags = (int)flags});
    return previous;
}

MP_NEXT(signal);
MP_HOOK sighandler_t signal(int number, sighandler_t handler)
{
    return is_ours(number) ? set_handler(handler, SA_RESTART) : MP_REAL(signal)(number, handler);
}

/* What `signal` is in a program compiled as strict ISO C. */
MP_NEXT(__sysv_signal);
MP_HOOK sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return is_ours(number) ? set_handler(handler, SA_RESETHAND | SA_NODEFER)
                           : MP_REAL(__sysv_signal)(number, handler);
}
