/* Programs that take the clocks away, or move them. */
#include "host.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#ifndef CLONE_NEWTIME
#define CLONE_NEWTIME 0x80
#endif

static void *_Atomic passed;

/* Blocks cross between threads, so a wrong order shows in the heap's history. */
static void *pass_blocks(void *unused)
{
    for (int i = 0; i < 30000; i++)
        free(atomic_exchange(&passed, allocate(100)));
    return unused;
}

static void without_counter(void)
{
    pthread_t earlier = start_thread(pass_blocks, NULL);
    pass_blocks(NULL);
    REQUIRE(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    pthread_t later = start_thread(pass_blocks, NULL);
    pass_blocks(NULL);
    pthread_join(earlier, NULL);
    pthread_join(later, NULL);
    leak(FIRST, 1);
    usleep(300000);
    leak(FIRST, 1);
    pid_t child = fork();
    if (!child) {
        leak(SECOND, 1);
        exit(0);
    }
    await_success(child);
}

static void strict(void)
{
    free(allocate(FIRST));
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
        exit(77);
    free(allocate(SECOND));
    say("alive");
    syscall(SYS_exit, 0);
}

static void plain(void)
{
    usleep(50000);
    leak(SECOND, 1);
}

/* The second argument is the offset, in seconds. */
static void make_time_namespace(void)
{
    leak(FIRST, 1);
    REQUIRE(unshare(CLONE_NEWTIME) == 0);
    int fd = open("/proc/self/timens_offsets", O_WRONLY);
    REQUIRE(dprintf(fd, "monotonic %s 0\nboottime %s 0\n", arguments[2], arguments[2]) > 0);
    close(fd);
}

static void by_fork(void)
{
    make_time_namespace();
    pid_t child = fork();
    if (!child) {
        plain();
        exit(0);
    }
    await_success(child);
}

static void by_exec(void)
{
    make_time_namespace();
    REQUIRE(execl(arguments[0], arguments[0], "plain", NULL) == 0);
}

static void by_setns(void)
{
    make_time_namespace();
    REQUIRE(setns(open("/proc/self/ns/time_for_children", O_RDONLY), 0) == 0);
    plain();
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(without_counter), SCENARIO(strict),
                                   SCENARIO(plain),           SCENARIO(by_fork),
                                   SCENARIO(by_exec),         SCENARIO(by_setns)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
