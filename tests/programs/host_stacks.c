/* Allocates from stacks of every awkward kind. */
#include "tests/programs/host.h"

#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

enum { SMALL_STACK = 16 << 10, OTHER_STACK = 64 << 10, PAINT = 0xa5 };

static NOINLINE void leaf(size_t size)
{
    leak(size, 1);
}

static jmp_buf target;

static NOINLINE void jumper(void)
{
    leaf(SECOND);
    longjmp(target, 1);
}

static void jumps(void)
{
    for (volatile int i = 0; i < 100; i++) {
        if (!setjmp(target))
            jumper();
        leaf(FIRST);
    }
}

static ucontext_t outside, inside;

static void coroutine(void)
{
    for (;;) {
        leaf(SECOND);
        swapcontext(&inside, &outside);
    }
}

static void contexts(void)
{
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = allocate(OTHER_STACK), .ss_size = OTHER_STACK};
    makecontext(&inside, coroutine, 0);
    for (int i = 0; i < 100; i++) {
        swapcontext(&outside, &inside);
        leaf(FIRST);
    }
}

static NOINLINE void churn_at_each_level(int levels) /* NOLINT(misc-no-recursion) */
{
    volatile char frame[1000];
    frame[0] = 0;
    churn(10);
    if (levels)
        churn_at_each_level(levels - 1);
    (void)frame[0];
}

static void churn_once(void)
{
    churn_at_each_level(0);
}

/* Its frames come to lie where the recursion's were, but what was above those is now unreadable. */
static NOINLINE void run_beneath_guard(const char *how)
{
    const size_t page = (size_t)getpagesize();
    char room[OTHER_STACK + 3 * page];
    char *guard = room + OTHER_STACK + (page - (uintptr_t)room % page);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (strcmp(how, "mmap") == 0)
        REQUIRE(mmap(guard, page, PROT_NONE, flags, -1, 0) == guard);
    else if (strcmp(how, "munmap") == 0)
        REQUIRE(munmap(guard, page) == 0);
    else
        REQUIRE(mprotect(guard, page, PROT_NONE) == 0);
    for (volatile size_t less = 0; less < 2048; less += 16) {
        getcontext(&inside);
        inside.uc_stack = (stack_t){.ss_sp = guard - OTHER_STACK, .ss_size = OTHER_STACK - less};
        inside.uc_link = &outside;
        makecontext(&inside, churn_once, 0);
        swapcontext(&outside, &inside);
    }
    REQUIRE(mmap(guard, page, PROT_READ | PROT_WRITE, flags, -1, 0) == guard);
}

static void *carve(void *unused)
{
    errno = EDOM;
    churn_at_each_level(100);
    churn_at_each_level(100);
    run_beneath_guard(arguments[2]);
    leaf(FIRST);
    return unused;
}

/* In a thread, since the kernel would grow the first stack into a hole. */
static void carved_stack(void)
{
    pthread_join(start_thread(carve, NULL), NULL);
}

static void handler(int number)
{
    (void)number;
    leaf(SECOND); /* safe, since the signal is raised in place */
    STAY();
}

static void handle_elsewhere(int number, void (*action)(int))
{
    static char other[OTHER_STACK];
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = other, .ss_size = sizeof other}, NULL) == 0);
    sigaction(number, &(struct sigaction){.sa_handler = action, .sa_flags = SA_ONSTACK}, NULL);
}

static void signals(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    handle_elsewhere(SIGUSR2, handler);
    for (int i = 0; i < 100; i++) {
        raise(i % 2 ? SIGUSR1 : SIGUSR2);
        leaf(FIRST);
    }
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    dprintf(STDOUT_FILENO, "%d\n", sigisemptyset(&blocked));
}

static NOINLINE void stretcher(size_t size)
{
    char *volatile room = __builtin_alloca(size);
    memset(room, PAINT, size);
    leaf(SECOND);
    STAY();
}

static void stretches(void)
{
    for (size_t i = 0; i < 100; i++) {
        stretcher(1 + i * 997 % 5000);
        leaf(FIRST);
    }
}

/* Takes every slow path: a first event, definitions, drains, the timer and the exit. */
static void *in_little_room(void *unused)
{
    char *volatile room = __builtin_alloca(SMALL_STACK / 4);
    memset(room, PAINT, SMALL_STACK / 4);
    churn(300000);
    leaf(FIRST);
    pid_t pid = fork();
    if (pid == 0) {
        leaf(SECOND);
        _exit(0);
    }
    await_success(pid);
    _exit(0);
    return unused;
}

static void small_stack(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    /* Some processors have a larger minimum, which then stands. */
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    REQUIRE(pthread_create(&thread, &attributes, in_little_room, NULL) == 0);
    pthread_join(thread, NULL);
}

static NOINLINE void descend(int depth, size_t size) // NOLINT(misc-no-recursion)
{
    if (depth > 1)
        descend(depth - 1, size);
    else
        leaf(size);
    STAY();
}

static void recursion(void)
{
    descend(10000, FIRST);
    descend(50000, SECOND);
    STAY();
}

static void *live_briefly(void *unused)
{
    free(allocate(FIRST));
    return unused;
}

static void many_threads(void)
{
    pthread_t threads[50];
    for (size_t done = 0; done < 100000; done += COUNT(threads)) {
        for (size_t i = 0; i < COUNT(threads); i++)
            threads[i] = start_thread(live_briefly, NULL);
        for (size_t i = 0; i < COUNT(threads); i++)
            pthread_join(threads[i], NULL);
    }
}

/* Ten calls from ten places, so six levels make a million stacks. */
static NOINLINE void branch(int levels) // NOLINT(misc-no-recursion)
{
    if (!levels) {
        free(allocate(FIRST));
        return;
    }
#define TWICE(step) step step
    TWICE(TWICE(TWICE(branch(levels - 1);)) branch(levels - 1);)
    STAY();
}

static void many_stacks(void)
{
    branch(6);
}

static sigjmp_buf recovery;

static void recover(int number)
{
    (void)number;
    siglongjmp(recovery, 1);
}

static void report_crash(int number)
{
    handler(number);
    recover(number);
}

static void bad_calls(void)
{
    handle_elsewhere(SIGSEGV, report_crash);
    handle_elsewhere(SIGBUS, report_crash);
    for (volatile uintptr_t address = 0; address < 2; address++)
        if (!sigsetjmp(recovery, 1))
            ((void (*)(void))address)(); // NOLINT(clang-analyzer-core.CallAndMessage)
    leaf(FIRST);
}

/* Mapping takes no lock of the C library's, so a program may well be interrupted in it. */
static NOINLINE void plunge(int depth) // NOLINT(misc-no-recursion)
{
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    if (depth >= 0)
        plunge(depth + 1);
    STAY();
}

static NOINLINE void plunge_from(size_t offset)
{
    char *volatile room = __builtin_alloca(offset);
    room[0] = 0;
    plunge(0);
    STAY();
}

static void *overflow(void *offset)
{
    handle_elsewhere(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        plunge_from(*(size_t *)offset);
    return NULL;
}

/* As language runtimes do, it catches the overflow of a stack. Another thread then goes on. */
static void overflows(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        /* Each goes deeper than the last, so that its final stacks are new. */
        size_t offset = (100 << 10) - (size_t)i * 1040;
        REQUIRE(pthread_create(&thread, &attributes, overflow, &offset) == 0);
        pthread_join(thread, NULL);
        descend(i + 1, FIRST);
    }
}

static void time_out(int times)
{
    signal(SIGALRM, recover);
    for (volatile int i = 0; i < times; i++) {
        if (sigsetjmp(recovery, 1)) {
            leaf(FIRST);
            continue;
        }
        ualarm(200, 0);
        for (;;)
            munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    }
}

/* With one thread, and a block that keeps its size, the C library has nothing to tear. */
static void timeouts_in_malloc(void)
{
    void *volatile block = allocate(100);
    signal(SIGALRM, recover);
    for (volatile int i = 0; i < 60; i++) {
        if (sigsetjmp(recovery, 1))
            continue;
        ualarm(1000, 0);
        for (;;)
            block = realloc(block, 100);
    }
    free(realloc(block, 100));
    leaf(FIRST);
}

static void timeouts(void)
{
    time_out(100);
    churn(300000);
    leaf(SECOND);
}

static void endless_timeouts(void)
{
    time_out(1000);
}

enum { TURNS = 14 };

static void turn_left(size_t path, int turns);
static void turn_right(size_t path, int turns);

/* The size tells the path. It is refused at once, so the C library has nothing to tear. */
static inline __attribute__((always_inline)) void turn(size_t path, int turns)
{
    if (turns == TURNS)
        REQUIRE(!malloc(((size_t)1 << 63) + path));
    else
        (path >> turns & 1 ? turn_right : turn_left)(path, turns + 1);
}

static NOINLINE void turn_left(size_t path, int turns)
{
    turn(path, turns);
    __asm__ volatile("nop"); /* unlike turn_right, or the compiler would make them one */
}

static NOINLINE void turn_right(size_t path, int turns)
{
    turn(path, turns);
    STAY();
}

static atomic_size_t paths;

static void set_timer(void)
{
    ualarm(paths < 1 << TURNS ? 60 : 0, 0);
}

/* Either leaves the event that it interrupted, or only seems to and then lets it go on. */
static void interrupt(int number)
{
    static unsigned calls;
    if (calls++ % 2)
        recover(number);
    if (!setjmp(target))
        longjmp(target, 1);
    turn(paths++, 0);
    set_timer();
}

static void timeouts_in_new_stacks(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    turn(paths++, 0);
    sigsetjmp(recovery, 1);
    set_timer();
    while (paths < 1 << TURNS)
        turn(paths++, 0);
    signal(SIGALRM, SIG_IGN);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(jumps),        SCENARIO(contexts),
                                   SCENARIO(signals),      SCENARIO(stretches),
                                   SCENARIO(small_stack),  SCENARIO(recursion),
                                   SCENARIO(many_stacks),  SCENARIO(overflows),
                                   SCENARIO(timeouts),     SCENARIO(endless_timeouts),
                                   SCENARIO(many_threads), SCENARIO(timeouts_in_malloc),
                                   SCENARIO(carved_stack), SCENARIO(timeouts_in_new_stacks),
                                   SCENARIO(bad_calls)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
