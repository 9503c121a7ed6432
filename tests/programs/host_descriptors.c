/* Treats every descriptor as its own. */
#include "tests/programs/host.h"

#include <sys/resource.h>

enum { ROUNDS = 150000, LIMIT = 1024 };

static void set_limit(rlim_t count)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = count;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static int open_own(void)
{
    int fd = open("own.txt", O_RDWR | O_CREAT | O_TRUNC, 0666);
    REQUIRE(fd >= 0 && write(fd, "mine", 4) == 4);
    return fd;
}

static void check_own(int fd)
{
    char text[8];
    REQUIRE(pread(fd, text, sizeof text, 0) == 4 && memcmp(text, "mine", 4) == 0);
    REQUIRE(lseek(fd, 0, SEEK_CUR) == 4);
}

static void work(void)
{
    leak(FIRST, 1);
    churn(ROUNDS);
}

static void closes_all(void)
{
    work();
    for (int fd = STDERR_FILENO + 1; fd < LIMIT; fd++)
        close(fd);
    int own = open_own();
    work();
    check_own(own);
    closefrom(own + 1);
    work();
    dprintf(STDOUT_FILENO, "%d %d\n", own, dup(own));
}

static void replaces_all(void)
{
    set_limit(LIMIT);
    work();
    int own = open_own();
    for (int fd = LIMIT / 2; fd < LIMIT; fd++)
        REQUIRE(dup2(own, fd) == fd);
    work();
    pid_t pid = fork();
    if (pid == 0)
        work();
    for (int fd = LIMIT / 2; fd < LIMIT; fd++)
        check_own(fd);
    if (pid)
        await_success(pid);
}

/* The other threads only allocate, so the program can count on all that it checks here. */
static void closes_among_threads(void)
{
    crowd all = {.count = 3};
    leak(FIRST, 3);
    crowd_start(&all);
    for (int round = 0; round < 8000; round++) {
        closefrom(STDERR_FILENO + 1);
        int fd = open("/dev/null", O_RDONLY);
        churn(1);
        REQUIRE(fcntl(fd, F_GETFD) == 0);
        errno = EDOM;
        REQUIRE(dup2(fd, fd + 1) == fd + 1 && errno == EDOM);
    }
    crowd_stop(&all);
}

static void closes_standard_ones(void)
{
    closefrom(0);
    pid_t pid = fork();
    work();
    REQUIRE(open("/dev/null", O_RDONLY) == 0 && dup(0) == 1 && dup(0) == 2);
    if (pid) {
        await_success(pid);
        leak(FIRST, 1);
    }
}

/* From here on only the keeper can write. */
static void has_none_left(void)
{
    work();
    closefrom(STDERR_FILENO + 1);
    set_limit(STDERR_FILENO + 1);
    await_test("none left");
    churn(ROUNDS);
    work();
    await_test("went on");
    set_limit(LIMIT);
    usleep(100000);
    work();
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(closes_all), SCENARIO(replaces_all),
                                   SCENARIO(closes_among_threads), SCENARIO(closes_standard_ones),
                                   SCENARIO(has_none_left)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
