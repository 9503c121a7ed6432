/* Preloaded into mprun. With KILL_AT, it kills that and its agent just before their Nth request of
 * ptrace. With SIGNAL_TARGET, the target gets SIGUSR1 as its borrowed thread is first set going. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { POKE_TEXT = 4, CONTINUE = 7 };

long ptrace(int request, pid_t pid, void *address, void *data);
long ptrace(int request, pid_t pid, void *address, void *data)
{
    static int count, runs;
    const char *step = getenv("KILL_AT");
    if (request == CONTINUE && !runs++ && getenv("SIGNAL_TARGET"))
        kill(pid, SIGUSR1);
    /* The stub is written a word at a time, and nothing runs it yet. */
    if (step && request != POKE_TEXT && ++count == atoi(step)) {
        kill(getppid(), SIGKILL);
        raise(SIGKILL);
    }
    return ((__typeof__(&ptrace))dlsym(RTLD_NEXT, "ptrace"))(request, pid, address, data);
}
