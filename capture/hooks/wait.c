/* The wait family, by which a parent learns that a child has ended. */
#include "capture/hooks/hooks.h"
#include "capture/session/children.h"
#include "capture/session/visits.h"

#include <sys/wait.h>

static void note_end(pid_t child, int signal)
{
    mp_visit visit;
    if (mp_visit_begin(&visit, false))
        mp_children_note_end(child, signal);
    mp_visit_end(&visit);
}

static pid_t note_status(pid_t child, int status)
{
    if (WIFSIGNALED(status) || WIFEXITED(status))
        note_end(child, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    return child;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with their own
#define WAIT_HOOK(name, parameters, arguments)                  \
    MP_HOOK pid_t name parameters                               \
    {                                                           \
        int unasked;                                            \
        status = status ? status : &unasked;                    \
        pid_t child = MP_REAL(name) arguments;                  \
        return child > 0 ? note_status(child, *status) : child; \
    }
// NOLINTEND(bugprone-macro-parentheses)

WAIT_HOOK(wait, (int *status), (status))
WAIT_HOOK(waitpid, (pid_t pid, int *status, int options), (pid, status, options))
WAIT_HOOK(wait3, (int *status, int options, struct rusage *usage), (status, options, usage))
WAIT_HOOK(wait4, (pid_t pid, int *status, int options, struct rusage *usage),
          (pid, status, options, usage))

MP_HOOK int waitid(idtype_t kind, id_t id, siginfo_t *child, int options)
{
    int result = MP_REAL(waitid)(kind, id, child, options);
    if (result != 0 || !child || !child->si_pid)
        return result;
    if (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED)
        note_end(child->si_pid, child->si_status);
    else if (child->si_code == CLD_EXITED)
        note_end(child->si_pid, 0);
    return result;
}
