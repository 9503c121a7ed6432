#include "tools/mprun/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WITNESS_PATIENCE_MS = 1000 };

static sigset_t first_mask;
static struct sigaction first_child_action;
static int signal_fd = -1, witness_fd = -1;
static pid_t program, witness;
static bool asked_to_stop;

static sigset_t interruptions;
static bool program_is_over, interrupted;
static int final_status;
static const char *volatile last_words;

/* Those that mprun was started deaf to, as under nohup, do not count. */
static void choose_interruptions(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigemptyset(&interruptions);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
            !sigismember(&first_mask, numbers[i]))
            sigaddset(&interruptions, numbers[i]);
    }
}

int signals_begin(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &first_mask);
    choose_interruptions();
    /* If it were ignored, the program's exit status would be thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &first_child_action);
    signal_fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    return signal_fd;
}

void signals_restore(void)
{
    sigaction(SIGCHLD, &first_child_action, NULL);
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

static bool take_pending(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    return sigtimedwait(&one, NULL, &(struct timespec){0}) == number;
}

/* A signal does not say whether it was sent to mprun or to its whole group, and a second SIGINT or
 * SIGTERM tells many programs to skip their clean-up. So another process of the group, which nobody
 * would signal by itself, says whether it got the signal too. */
static _Noreturn void be_witness(int fd)
{
    prctl(PR_SET_NAME, "mp-witness");
    dup2(fd, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (uint8_t number; read(STDIN_FILENO, &number, 1) == 1;) {
        uint8_t answer = take_pending(number) ? number : 0;
        if (write(STDIN_FILENO, &answer, 1) != 1)
            break;
    }
    _exit(0);
}

void signals_relay_to(pid_t pid)
{
    program = pid;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    witness = fork();
    if (witness == 0)
        be_witness(ends[1]);
    close(ends[1]);
    witness_fd = ends[0];
}

void signals_take_all_as_own(void)
{
    program_is_over = true;
}

static bool went_to_group(uint8_t number)
{
    uint8_t answers[16];
    while (recv(witness_fd, answers, sizeof answers, MSG_DONTWAIT) > 0)
        ;
    return send(witness_fd, &number, 1, MSG_NOSIGNAL) == 1 &&
           poll(&(struct pollfd){witness_fd, POLLIN, 0}, 1, WITNESS_PATIENCE_MS) == 1 &&
           recv(witness_fd, answers, 1, 0) == 1 && answers[0] == number;
}

static void relay(const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    /* A closed pipe or a size limit that mprun itself ran into is not the program's business. */
    if (number == SIGCHLD || signal->ssi_pid == (uint32_t)getpid())
        return;
    asked_to_stop |= number == SIGTSTP;
    if (went_to_group((uint8_t)number) && getpgid(program) == getpgrp())
        return;
    /* What the program tells its parent, as an X server does when ready, must not come back. */
    if (signal->ssi_pid == (uint32_t)program)
        return;
    if (signal->ssi_code == SI_QUEUE)
        sigqueue(program, number, (union sigval){.sival_ptr = (void *)(uintptr_t)signal->ssi_ptr});
    else
        kill(program, number);
}

static void let_through(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static void take_default_action(int number)
{
    signal(number, SIG_DFL);
    let_through(number);
}

static void take_as_own(int number)
{
    interrupted |= sigismember(&interruptions, number) == 1;
    if (number == SIGTSTP && !sigismember(&first_mask, number))
        let_through(number);
}

static bool program_has_ended(void)
{
    siginfo_t ending = {0};
    return waitid(P_PID, (id_t)program, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid;
}

static void dismiss_witness(void)
{
    if (witness > 0) {
        kill(witness, SIGKILL);
        waitpid(witness, NULL, 0);
    }
    close(witness_fd);
    witness = 0;
    witness_fd = -1;
}

/* A signal to the whole group can end the program before mprun has read its own copy. */
static void note_end_of_program(void)
{
    struct signalfd_siginfo signal;
    while (read(signal_fd, &signal, sizeof signal) == sizeof signal)
        ;
    program_is_over = true;
    dismiss_witness();
}

void signals_relay(void)
{
    struct signalfd_siginfo signal;
    while ((program || program_is_over) &&
           read(signal_fd, &signal, sizeof signal) == sizeof signal) {
        if (program_is_over)
            take_as_own((int)signal.ssi_signo);
        else if (signal.ssi_signo == SIGCHLD && program_has_ended())
            note_end_of_program();
        else
            relay(&signal);
    }
}

bool signals_handle(int *status, struct rusage *usage)
{
    signals_relay();
    /* As the first process of a container, mprun is also left every orphan. */
    for (pid_t child; (child = wait4(-1, status, WNOHANG | WUNTRACED, usage)) > 0;) {
        if (child == witness && !WIFSTOPPED(*status))
            witness = 0;
        if (child != program)
            continue;
        if (!WIFSTOPPED(*status)) {
            if (!program_is_over)
                note_end_of_program();
            return true;
        }
        /* The shell must see a stopped job. But whoever stops the program alone, by SIGSTOP, will
         * also continue it alone. */
        if (WSTOPSIG(*status) != SIGSTOP || asked_to_stop)
            take_default_action(WSTOPSIG(*status));
        asked_to_stop = false;
    }
    return false;
}

bool signals_interrupted(void)
{
    return interrupted;
}

void signals_forget_interruption(void)
{
    interrupted = false;
}

void signals_ignore(void)
{
    close(signal_fd);
    signal_fd = -1;
    interrupted = false;
}

/* Standard error may be a full pipe, so a second signal gets in, and says nothing. */
static void exit_now(int number)
{
    (void)number;
    const char *words = last_words;
    last_words = NULL;
    if (words)
        (void)!write(STDERR_FILENO, words, strlen(words));
    _exit(signals_end_like(final_status));
}

void signals_exit_if_interrupted(int status, const char *words)
{
    static const int job_control[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    final_status = status;
    last_words = words;
    sigset_t taken = interruptions;
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&interruptions, number) == 1)
            sigaction(number, &(struct sigaction){.sa_handler = exit_now, .sa_flags = SA_NODEFER},
                      NULL);
    for (size_t i = 0; i < sizeof job_control / sizeof *job_control; i++)
        if (!sigismember(&first_mask, job_control[i]))
            sigaddset(&taken, job_control[i]);
    sigprocmask(SIG_UNBLOCK, &taken, NULL);
    if (interrupted)
        exit_now(0);
}

int signals_end_like(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    /* The program's core dump is the one that matters. */
    prctl(PR_SET_DUMPABLE, 0);
    take_default_action(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
