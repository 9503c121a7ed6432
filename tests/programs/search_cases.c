/* Programs that lose blocks, or keep them in odd places, and then exit. */
#include "search.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <ucontext.h>

static void *volatile kept[8];
static __thread void *volatile own;
static sem_t ready;
static int ends[2];

static NOINLINE void make_shapes(void)
{
    void **cycle = block(LOST);
    void **rest = *cycle = block(LOST);
    *rest = cycle;
    void **list = kept[0] = block(LARGE + REACHABLE);
    for (int i = 0; i < 1000; i++)
        list = *list = block(REACHABLE);
    kept[1] = malloc(0);
}

static void shapes(void)
{
    make_shapes();
    lose(1);
    lose(100);
}

static NOINLINE void lose_large(void)
{
    void **large = block(LARGE + LOST);
    large[LARGE / 16] = block(LARGE + INDIRECT);
}

static void large_blocks(void)
{
    lose_large();
    shapes();
}

static bool spans_gibibytes(const void *large)
{
    enum { MARGIN = 8192 };
    return ((uintptr_t)large + MARGIN) >> 30 != ((uintptr_t)large + LARGE - MARGIN) >> 30;
}

static NOINLINE void lose_spanning_block(void)
{
    static void *volatile tried[1 << 14];
    size_t count = 0;
    /* Some allocators' calloc would touch every page. */
    while (!spans_gibibytes(tried[count] = malloc(LARGE + LOST)))
        REQUIRE(++count < COUNT(tried));
    tried[count] = NULL;
    while (count--) {
        free(tried[count]);
        tried[count] = NULL;
    }
}

static void spanning(void)
{
    lose_spanning_block();
    wipe_stack();
}

static NOINLINE void make_interior(void)
{
    void **inner = block(POSSIBLE);
    *inner = block(POSSIBLE);
    kept[0] = inner + 5;
}

static void interior(void)
{
    make_interior();
    lose(1);
}

/* Freed blocks still hold their pointers, in every kind of free list. */
static NOINLINE void free_holders(void)
{
    static const size_t sizes[] = {48, 64, 500, 3000, 70000, LARGE};
    void **holders[60];
    for (size_t i = 0; i < COUNT(holders); i++) {
        holders[i] = block(sizes[i % COUNT(sizes)]);
        holders[i][4] = block(LOST);
    }
    for (size_t i = 0; i < COUNT(holders); i++)
        free(holders[i]);
}

static void freed_holders(void)
{
    free_holders();
    wipe_stack();
}

static NOINLINE void resize_holder(void)
{
    void **holder = block(64);
    holder[1] = block(REACHABLE);
    holder[7] = block(LOST);
    kept[0] = realloc(realloc(holder, 100000), 24);
}

static void resized(void)
{
    resize_holder();
    wipe_stack();
}

static void exit_in_call(void)
{
    void *volatile on_stack = block(REACHABLE);
    lose(2);
    (void)on_stack;
    exit(0);
}

static void *mapping(int flags)
{
    void *start = mmap(NULL, 8192, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

static NOINLINE void fill_mappings(void)
{
    void **gone = mapping(MAP_PRIVATE);
    *(void **)mapping(MAP_PRIVATE) = block(REACHABLE);
    *(void **)mapping(MAP_SHARED) = block(REACHABLE);
    *(void **)syscall(SYS_mmap, NULL, 4096L, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                      -1, 0L) = block(REACHABLE);
    *gone = block(LOST);
    REQUIRE(munmap(gone, 8192) == 0);
}

static void mappings(void)
{
    fill_mappings();
    wipe_stack();
}

static NOINLINE void fill_odd_memory(void)
{
    void **protected = mapping(MAP_PRIVATE);
    *protected = block(REACHABLE);
    REQUIRE(mprotect(protected, 8192, PROT_NONE) == 0);
    char *code = mapping(MAP_PRIVATE);
    memcpy(code + 4093, &(void *){block(REACHABLE)}, sizeof(void *));
    REQUIRE(mprotect(code, 8192, PROT_READ | PROT_EXEC) == 0);
    *(void **)sbrk(4096) = block(REACHABLE);
}

static void odd_memory(void)
{
    fill_odd_memory();
    lose(1);
}

static NOINLINE void hand_to_kernel(void)
{
    struct epoll_event event = {EPOLLIN, {.ptr = block(REACHABLE)}};
    REQUIRE(pipe(ends) == 0 && epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &event) == 0);
}

static void only_in_epoll(void)
{
    hand_to_kernel();
    lose(1);
}

static NOINLINE void fill_locals(void)
{
    pthread_key_t key;
    void *library = dlopen(arguments[2], RTLD_NOW);
    REQUIRE(library);
    *((void **(*)(void))dlsym(library, "thread_slot"))() = block(REACHABLE);
    own = block(REACHABLE);
    /* Those past the first 32 have their values in a block. */
    for (int i = 0; i < 40; i++)
        REQUIRE(pthread_key_create(&key, NULL) == 0 &&
                (i % 39 || pthread_setspecific(key, block(REACHABLE)) == 0));
}

static void *wait_with_locals(void *unused)
{
    void *volatile on_stack = block(REACHABLE);
    fill_locals();
    lose(2);
    int poller = epoll_create1(0);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sem_post(&ready);
    /* LeakSanitizer's stop makes it fail. Ours must not. */
    while (epoll_wait(poller, &(struct epoll_event){0}, 1, -1) < 0 && getenv("LSAN_OPTIONS"))
        continue;
    REQUIRE(!on_stack);
    return unused;
}

static void *end_with_local(void *unused)
{
    own = block(LOST);
    lose_list(3);
    return unused;
}

static void await_threads(void *(*body)(void *), int count)
{
    for (int i = 0; i < count; i++) {
        start_thread(body, NULL);
        REQUIRE(sem_wait(&ready) == 0);
    }
}

static void thread_locals(void)
{
    fill_locals();
    await_threads(wait_with_locals, 3);
    wipe_stack();
}

static void ended_thread(void)
{
    pthread_join(start_thread(end_with_local, NULL), NULL);
    wipe_stack();
}

/* The only pointers are in a general and in a vector register. */
static void *spin_with_registers(void *unused)
{
    uintptr_t general = (uintptr_t)block(REACHABLE), hidden = ~(uintptr_t)block(REACHABLE);
    wipe_stack();
    sem_post(&ready);
#ifdef __x86_64__
    __asm__ volatile("not %1; movq %1, %%xmm5; xor %1, %1; 1: pause; jmp 1b"
                     : "+r"(general), "+r"(hidden));
#endif
    for (hidden = ~hidden;;)
        __asm__ volatile("" : "+r"(general), "+r"(hidden));
    return unused;
}

static void registers(void)
{
    await_threads(spin_with_registers, 1);
    /* Until it has shown the second pointer. */
    clockid_t clock = CLOCK_PROCESS_CPUTIME_ID;
    struct timespec start, now;
    clock_gettime(clock, &start);
    do {
        usleep(20000);
        clock_gettime(clock, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 5000000);
    lose(1);
}

/* Each moves its only pointers from block to block. */
static void *juggle(void *unused)
{
    void **holder = block(64);
    holder[0] = block(REACHABLE);
    sem_post(&ready);
    for (size_t round = 0;; round++) {
        holder = realloc(holder, 64 + round % 7 * 9000);
        void **next = block(64);
        next[0] = holder[0];
        free(holder);
        holder = next;
        if (round % 64 == 0)
            usleep(1);
    }
    return unused;
}

static void busy_threads(void)
{
    await_threads(juggle, 4);
    lose(2);
}

static void *exit_after_main(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    exit_in_call();
    return NULL;
}

static void main_ends_first(void)
{
    start_thread(exit_after_main, (void *)pthread_self());
    pthread_exit(NULL);
}

static NOINLINE void keep_two(void)
{
    kept[0] = block(REACHABLE);
    kept[1] = block(LOST);
}

/* The child loses one of its own, and one that the parent keeps. */
static void forked(void)
{
    keep_two();
    wipe_stack();
    pid_t child = fork();
    if (child == 0) {
        kept[1] = NULL;
        lose(3);
        exit(0);
    }
    await_success(child);
}

static void forked_from_threads(void)
{
    await_threads(wait_with_locals, 1);
    pid_t child = fork();
    if (child == 0) {
        lose(1);
        _exit(0);
    }
    await_success(child);
}

static void *fork_and_lose(void *unused)
{
    pid_t child = fork();
    if (child == 0) {
        lose(1);
        _exit(0);
    }
    await_success(child);
    return unused;
}

static void forked_from_other_thread(void)
{
    pthread_join(start_thread(fork_and_lose, NULL), NULL);
}

static void exit_on_signal(int number)
{
    exit(!number);
}

static NOINLINE void raise_from_deep_frame(void)
{
    void *volatile on_stack = block(REACHABLE);
    lose(1);
    raise(SIGUSR1);
    (void)on_stack;
}

/* That stack lies above the frame that the signal interrupts. */
static void signal_stack(void)
{
    char stack[64 << 10];
    memset(stack, 0, sizeof stack);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = exit_on_signal, .sa_flags = SA_ONSTACK},
              NULL);
    raise_from_deep_frame();
}

static void exit_holding_block(void)
{
    void *volatile on_stack = block(REACHABLE);
    exit(!on_stack);
}

static void coroutine(void)
{
    ucontext_t outer, inner;
    lose(2);
    void *volatile on_stack = block(REACHABLE);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = block(LARGE + REACHABLE), .ss_size = LARGE};
    makecontext(&inner, exit_holding_block, 0);
    wipe_stack();
    swapcontext(&outer, &inner);
    (void)on_stack;
}

static void many_blocks(void)
{
    for (int i = 0; i < 3000000; i++) {
        void **next = malloc(8);
        *next = kept[0];
        kept[0] = next;
    }
    lose(2);
}

static void strict_sandbox(void)
{
    static const unsigned unusual[] = {SYS_rt_sigaction,  SYS_rt_tgsigqueueinfo, SYS_sigaltstack,
                                       SYS_rt_sigpending, SYS_rt_sigtimedwait,   SYS_clone};
    await_threads(juggle, 1);
    for (size_t i = 0; i < COUNT(unusual); i++)
        forbid(unusual[i], SECCOMP_RET_KILL_PROCESS);
    lose(1);
}

static void *write_too_much(void *unused)
{
    static char bytes[LARGE];
    REQUIRE(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
    return unused;
}

static void blocked_in_write(void)
{
    REQUIRE(pipe(ends) == 0);
    start_thread(write_too_much, NULL);
    REQUIRE(read(ends[0], &(char){0}, 1) == 1);
}

static void undumpable(void)
{
    lose(1);
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
}

static void without_ptrace(void)
{
    bool kills = strcmp(arguments[2], "kill") == 0;
    forbid(SYS_ptrace, kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    execvp(arguments[3], arguments + 3);
    REQUIRE(false);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(shapes),
                                   SCENARIO(only_in_epoll),
                                   SCENARIO(undumpable),
                                   SCENARIO(blocked_in_write),
                                   SCENARIO(large_blocks),
                                   SCENARIO(odd_memory),
                                   SCENARIO(interior),
                                   SCENARIO(freed_holders),
                                   SCENARIO(resized),
                                   SCENARIO(exit_in_call),
                                   SCENARIO(mappings),
                                   SCENARIO(thread_locals),
                                   SCENARIO(ended_thread),
                                   SCENARIO(registers),
                                   SCENARIO(busy_threads),
                                   SCENARIO(main_ends_first),
                                   SCENARIO(forked),
                                   SCENARIO(forked_from_threads),
                                   SCENARIO(signal_stack),
                                   SCENARIO(coroutine),
                                   SCENARIO(many_blocks),
                                   SCENARIO(strict_sandbox),
                                   SCENARIO(without_ptrace),
                                   SCENARIO(spanning),
                                   SCENARIO(forked_from_other_thread)};
    (void)argc;
    sem_init(&ready, 0, 0);
    /* The first call of memset goes through the loader, which leaves registers on the stack. */
    wipe_stack();
    return run_scenario(all, COUNT(all), argv);
}
