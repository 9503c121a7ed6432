/* Programs that are searched while they run. Each ends when its input does. */
#include "include/mp/capture.h"
#include "search.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

static void *volatile kept;
static atomic_bool is_over;
static int wake[2];

static void refuse_signal(int number)
{
    _exit(number);
}

/* Loses a list for each line of input. */
static void serve(void)
{
    signal(SIGCHLD, refuse_signal);
    kept = block(REACHABLE);
    lose(2);
    say("ready");
    for (char byte; errno = EDOM, read(STDIN_FILENO, &byte, 1) != 0; say("done")) {
        REQUIRE(errno == EDOM);
        lose(2);
    }
    REQUIRE(waitpid(-1, NULL, WNOHANG | (getpid() == 1 ? 0 : __WALL)) == -1 && errno == ECHILD);
}

/* The calls that a stop is most likely to break. None may fail, or change the signal mask. */
static void *wait_in(void *call)
{
    void *volatile on_stack = block(REACHABLE);
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    struct pollfd entry = {wake[0], POLLIN, 0};
    sigset_t during, after;
    sigemptyset(&during);
    sigaddset(&during, SIGUSR2);
    REQUIRE(epoll_ctl(poller, EPOLL_CTL_ADD, wake[0], &event) == 0);
    if (strcmp(call, "epoll_wait") == 0)
        REQUIRE(epoll_wait(poller, &event, 1, -1) == 1);
    else if (strcmp(call, "epoll_pwait") == 0)
        REQUIRE(epoll_pwait(poller, &event, 1, -1, &during) == 1);
    else if (strcmp(call, "ppoll") == 0)
        REQUIRE(ppoll(&entry, 1, NULL, &during) == 1);
    else
        REQUIRE(poll(&entry, 1, 1000000) == 1);
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    REQUIRE(on_stack && !sigismember(&after, SIGUSR2) && !sigismember(&after, SIGTERM));
    return NULL;
}

static void *serve_and_wake(void *unused)
{
    serve();
    is_over = true;
    close(wake[1]);
    return unused;
}

/* The main thread is the one that takes the snapshot. */
static void waiting(void)
{
    REQUIRE(pipe(wake) == 0);
    pthread_t other = start_thread(wait_in, arguments[2]);
    pthread_t server = start_thread(serve_and_wake, NULL);
    wait_in(arguments[2]);
    pthread_join(other, NULL);
    pthread_join(server, NULL);
}

static void *juggle(void *unused)
{
    void **holder = block(64);
    holder[0] = block(REACHABLE);
    for (size_t round = 0; !is_over; round++) {
        holder = realloc(holder, 64 + round % 7 * 9000);
        void **next = block(64);
        next[0] = holder[0];
        free(holder);
        holder = next;
        if (round % 16 == 0)
            usleep(1000);
    }
    free(holder[0]);
    free(holder);
    return unused;
}

/* The main thread's registers and flags are in use throughout. */
static void busy(void)
{
    REQUIRE(pipe(wake) == 0);
    pthread_t others[] = {start_thread(juggle, NULL), start_thread(juggle, NULL),
                          start_thread(serve_and_wake, NULL)};
    while (!is_over) {
        double sum = 0;
        uint64_t a = 0, b = 0, c = 0;
        for (uint64_t i = 0; i < 1000000; i++) {
            __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c));
            a += i, b += 2 * i, c += 3, sum += 0.5;
        }
        REQUIRE(a == 499999500000 && b == 2 * a && c == 3000000 && sum == 500000);
    }
    for (size_t i = 0; i < COUNT(others); i++)
        pthread_join(others[i], NULL);
}

static void *take_over(void *predecessor)
{
    if (predecessor)
        pthread_join((pthread_t)predecessor, NULL);
    free(block(10));
    usleep(200);
    if (!is_over)
        start_thread(take_over, (void *)pthread_self());
    return NULL;
}

/* As with a thread for each request, none but the main one lasts. */
static void relaying(void)
{
    start_thread(take_over, NULL);
    serve();
    is_over = true;
}

/* It has one thread, which allocates now and then. */
static void ticking(void)
{
    lose(2);
    say("ready");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 5) == 0)
        free(block(10));
}

static void large(void)
{
    for (int i = 0; i < 3000000; i++)
        free(block(8));
    serve();
}

static void *use_destroyed_state(void *unused)
{
    REQUIRE(read(STDIN_FILENO, &(char){0}, 1) == 1);
    abort();
    return unused;
}

static void *read_all(void *unused)
{
    for (char bytes[4096]; read(wake[0], bytes, sizeof bytes) > 0;)
        continue;
    return unused;
}

/* It exits with a thread that must not get input any more, and with so many blocks to search. */
static void ending(void)
{
    for (long left = strtol(arguments[2], NULL, 10); left; left--) {
        void **next = malloc(8);
        *next = kept;
        kept = next;
    }
    signal(SIGALRM, refuse_signal);
    start_thread(use_destroyed_state, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
}

/* The last flush is of more than a pipe holds, and another thread reads that. */
static void flushing(void)
{
    static char buffer[2 * LARGE];
    REQUIRE(pipe(wake) == 0);
    start_thread(read_all, NULL);
    start_thread(juggle, NULL);
    FILE *file = fdopen(wake[1], "w");
    REQUIRE(file && setvbuf(file, buffer, _IOFBF, sizeof buffer) == 0);
    fprintf(file, "%*s", LARGE, "");
    for (int i = 0; i < 30000; i++)
        lose(1);
}

/* Each block is first in epoll alone, and then in a list. */
static void polling(void)
{
    enum { ENTRIES = 8 };
    REQUIRE(pipe(wake) == 0);
    struct epoll_event events[ENTRIES];
    int poller = epoll_create1(0), fds[ENTRIES];
    for (int i = 0; i < ENTRIES; i++)
        fds[i] = dup(wake[1]);
    pthread_t server = start_thread(serve_and_wake, NULL);
    while (!is_over) {
        static void *list;
        for (int i = 0; i < ENTRIES; i++) {
            events[0] = (struct epoll_event){EPOLLOUT, {.ptr = block(REACHABLE)}};
            REQUIRE(epoll_ctl(poller, EPOLL_CTL_ADD, fds[i], events) == 0);
        }
        usleep(300);
        REQUIRE(epoll_wait(poller, events, ENTRIES, -1) == ENTRIES);
        for (int i = 0; i < ENTRIES; i++) {
            *(void **)events[i].data.ptr = list;
            list = events[i].data.ptr;
            REQUIRE(epoll_ctl(poller, EPOLL_CTL_DEL, fds[i], NULL) == 0);
        }
        ESCAPE(&list);
        memset(events, 0, sizeof events);
    }
    pthread_join(server, NULL);
}

static void unforkable(void)
{
    forbid(SYS_clone, SECCOMP_RET_KILL_PROCESS);
    serve();
}

/* A fork's copy lacks the one mapping, and has zeros in the other. */
static NOINLINE void hide_from_forks(void)
{
    void **start = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *start = block(REACHABLE);
    REQUIRE(madvise(start, 4096, *arguments[2] == 'w' ? MADV_WIPEONFORK : MADV_DONTFORK) == 0);
}

static void uncopied(void)
{
    hide_from_forks();
    serve();
}

/* The child shares 64 MiB with its parent, and is read in place. */
static void sharing(void)
{
    static void *volatile shared;
    shared = memset(malloc(64 << 20), 1, 64 << 20);
    if (fork() == 0) {
        hide_from_forks();
        serve();
    }
    wait(NULL);
    free(shared);
}

static void marks(void)
{
    lose(1);
    mp_capture_mark("first");
    lose(3);
    mp_capture_mark("second");
    lose(5);
}

static NOINLINE void link_from_older_block(void)
{
    *(void **)kept = block(REACHABLE);
}

static void windows(void)
{
    kept = block(64);
    for (int length = 2; length <= 3; length++) {
        mp_capture_start();
        link_from_older_block();
        lose(length);
        mp_capture_stop();
    }
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(serve),    SCENARIO(waiting),    SCENARIO(busy),
                                   SCENARIO(ticking),  SCENARIO(unforkable), SCENARIO(uncopied),
                                   SCENARIO(large),    SCENARIO(marks),      SCENARIO(windows),
                                   SCENARIO(ending),   SCENARIO(flushing),   SCENARIO(polling),
                                   SCENARIO(relaying), SCENARIO(sharing)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
