#include "capture/hooks/shell.h"

#include <errno.h>
#include <paths.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEYS = 2, NOT_RUN = 127 };

/* The terminal's signals are for the command alone, from the first thread that waits for one to
 * the last. */
static const int keys[KEYS] = {SIGINT, SIGQUIT};
static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned waiting;
static struct sigaction before[KEYS];

/* Gives those that were not ignored already. */
static sigset_t ignore_keys(void)
{
    sigset_t changed;
    sigemptyset(&changed);
    pthread_mutex_lock(&waiting_lock);
    for (size_t i = 0; i < KEYS; i++) {
        if (!waiting)
            sigaction(keys[i], &(struct sigaction){.sa_handler = SIG_IGN}, &before[i]);
        if (before[i].sa_handler != SIG_IGN)
            sigaddset(&changed, keys[i]);
    }
    waiting++;
    pthread_mutex_unlock(&waiting_lock);
    return changed;
}

static void restore_keys(void)
{
    pthread_mutex_lock(&waiting_lock);
    waiting--;
    for (size_t i = 0; i < KEYS && !waiting; i++)
        sigaction(keys[i], &before[i], NULL);
    pthread_mutex_unlock(&waiting_lock);
}

static int status_of(pid_t shell)
{
    int status;
    return TEMP_FAILURE_RETRY(waitpid(shell, &status, 0)) == shell ? status : -1;
}

static void end_cancelled(void *shell)
{
    kill(*(pid_t *)shell, SIGKILL);
    status_of(*(pid_t *)shell);
    restore_keys();
}

static int await_shell(pid_t shell)
{
    int status;
    pthread_cleanup_push(end_cancelled, &shell);
    status = status_of(shell);
    pthread_cleanup_pop(0);
    return status;
}

int mp_run_in_shell(const char *command)
{
    sigset_t changed = ignore_keys(), children, mask;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &children, &mask);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &changed);
    posix_spawnattr_setsigmask(&attributes, &mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    char *const words[] = {(char *)"sh", (char *)"-c", (char *)command, NULL};
    pid_t shell;
    int failure = posix_spawn(&shell, _PATH_BSHELL, NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);

    int status = failure ? W_EXITCODE(NOT_RUN, 0) : await_shell(shell);
    restore_keys();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (failure)
        errno = failure;
    return status;
}
