/* A running program to attach to. It prints "ready", and then does what its first argument says. */
#include "include/mp/attach.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEAK = 1001, CHURN = 1002, SAVED = 1003, PLUGIN = 1004, LOST = 1005, BLOCKS = 100 };
enum { LONG_SECONDS = 1000, THREADS = 16 };

static const char *argument = "";
static char plugins[2][4096];
static atomic_bool is_over;

#define CHECK(test) ((test) ? (void)0 : (printf("failed: %s\n", #test), fflush(stdout), _exit(1)))

static bool is(const char *word, const char *name)
{
    return strcmp(word, name) == 0;
}

static void say(const char *text)
{
    puts(text);
    fflush(stdout);
}

static void start(void *(*work)(void *), intptr_t number, pthread_t *thread)
{
    CHECK(pthread_create(thread ? thread : &(pthread_t){0}, NULL, work, (void *)number) == 0);
}

static void await_end_of_input(void)
{
    char byte;
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
}

/* Commands, one to a line */

static void *volatile kept[64 * BLOCKS];
static atomic_size_t kept_count;

static __attribute__((noinline)) void *leak_blocks(void *unused)
{
    for (int i = 0; i < BLOCKS; i++) {
        kept[kept_count++] = malloc(LEAK);
        free(malloc(CHURN));
    }
    return unused;
}

static __attribute__((noinline)) void lose_blocks(void)
{
    for (int i = 0; i < BLOCKS; i++)
        kept[0] = memset(malloc(LOST), 0, LOST);
    kept[0] = NULL;
}

/* In the heap, where no relocation points. */
static struct {
    void (*release)(void *);
    void *(*resize)(void *, size_t);
} *volatile saved;

static void release_through_saved_pointers(void)
{
    void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(SAVED);
    for (int i = 0; i < BLOCKS; i++)
        saved->release(i % 2 ? blocks[i] : saved->resize(blocks[i], 50 * SAVED));
    CHECK(saved->release == free);
}

static void *use_plugin(int which, size_t size, bool unload)
{
    void *plugin = dlopen(plugins[which], RTLD_NOW);
    CHECK(plugin);
    void *block = ((void *(*)(size_t))dlsym(plugin, "enter"))(size);
    CHECK(!unload || dlclose(plugin) == 0);
    return block;
}

static void show_linkage(void)
{
    uint64_t entry;
    memcpy(&entry, (void *)saved->release, sizeof entry);
    void *volatile own[] = {malloc, calloc, close};
    printf("%p %p %p %p %lx\n", own[0], own[1], own[2], dlsym(RTLD_DEFAULT, "malloc"), entry);
}

static void filter_call(long number, uint32_t action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
}

static void call_entry_point(mp_attach_request request, const char *output)
{
    void *library = dlopen(argument, RTLD_NOW);
    CHECK(library);
    __typeof__(&mp_capture_attach) entry = dlsym(library, "mp_capture_attach");
    CHECK(entry(request, (char *[]){(char *)output, NULL}) == MP_ATTACH_DONE);
}

static void *sleep_for_good(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void obey(const char *command, const char *self)
{
    pthread_t thread;
    if (is(command, "leak")) {
        leak_blocks(NULL);
    } else if (is(command, "lose")) {
        lose_blocks();
    } else if (is(command, "saved")) {
        release_through_saved_pointers();
    } else if (is(command, "thread")) {
        start(leak_blocks, 0, &thread);
        pthread_join(thread, NULL);
    } else if (is(command, "idler")) {
        start(sleep_for_good, 0, NULL);
    } else if (is(command, "one") || is(command, "two")) {
        use_plugin(is(command, "two"), PLUGIN, false);
    } else if (is(command, "unload")) {
        void *plugin = dlopen(plugins[0], RTLD_NOW);
        CHECK(dlclose(plugin) == 0 && dlclose(plugin) == 0);
    } else if (is(command, "fork")) {
        pid_t child = fork();
        if (!child)
            _exit(!!leak_blocks(NULL));
        CHECK(waitpid(child, NULL, 0) == child);
    } else if (is(command, "exec")) {
        execl(self, self, "serve", NULL);
    } else if (is(command, "alone")) {
        extern char __libc_single_threaded __attribute__((weak));
        CHECK(!&__libc_single_threaded || __libc_single_threaded);
    } else if (is(command, "linkage")) {
        show_linkage();
    } else if (is(command, "kill-socket") || is(command, "kill-reboot")) {
        filter_call(is(command, "kill-socket") ? SYS_socket : SYS_reboot, SECCOMP_RET_KILL_PROCESS);
    } else if (is(command, "detach")) {
        call_entry_point(MP_DETACH, NULL);
    } else {
        call_entry_point(MP_ATTACH, command);
    }
}

static void serve(const char *self)
{
    saved = malloc(sizeof *saved);
    saved->release = free;
    saved->resize = realloc;
    say("ready");
    for (char line[256]; fgets(line, sizeof line, stdin); say("done"))
        obey(strtok(line, "\n"), self);
}

/* One long call, which only SIGUSR1 may end */

static volatile sig_atomic_t handled;

static void count_signal(int number)
{
    (void)number;
    handled++;
}

static long block_in(const char *call)
{
    struct timespec span = {LONG_SECONDS, 0};
    sigset_t none, one;
    sigemptyset(&none);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR2);
    int ends[2];
    sem_t never;
    sem_init(&never, 0, 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){LONG_SECONDS, 0},
               sizeof(struct timeval));
    say("ready");
    if (is(call, "sigsuspend")) {
        sigaddset(&one, SIGUSR1);
        sigprocmask(SIG_BLOCK, &one, NULL);
        return sigsuspend(&none);
    }
    return is(call, "nanosleep")      ? nanosleep(&span, NULL)
           : is(call, "poll")         ? poll(NULL, 0, LONG_SECONDS * 1000)
           : is(call, "select")       ? pselect(0, NULL, NULL, NULL, &span, NULL)
           : is(call, "sigtimedwait") ? sigtimedwait(&one, NULL, &span)
           : is(call, "recv")         ? recv(ends[0], &span, 1, 0)
           : is(call, "read")         ? read(ends[1], &span, 1)
           : is(call, "sem_wait")     ? sem_wait(&never)
                                  : epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, -1);
}

static void block(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    long result = block_in(argument);
    printf("%ld %s %d\n", result, errno == EINTR ? "EINTR" : "other", handled);
}

/* Threads that never rest */

static void *compute(void *unused)
{
    typedef uint64_t lanes __attribute__((vector_size(32)));
    sigset_t mask;
    errno = ENOTTY;
    while (!is_over) {
        lanes sum = {0, 0, 0, 0};
        double half = 0;
        for (int i = 0; i < 1 << 20; i++) {
            sum += (lanes){1, 2, 3, 4};
            half += 0.5;
#ifdef __AVX2__
            __asm__ volatile("" : "+x"(sum), "+x"(half));
#endif
        }
        CHECK(sum[0] == 1 << 20 && sum[3] == 4 << 20 && half == 1 << 19);
        CHECK(*(volatile int *)&errno == ENOTTY);
        CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGTERM));
    }
    return unused;
}

static void *allocate(void *number)
{
    for (size_t size = (size_t)number; !is_over; size++)
        free(malloc(2000 + size % 5000));
    return NULL;
}

static void *load(void *number)
{
    while (!is_over)
        free(use_plugin((int)((intptr_t)number % 2), PLUGIN, true));
    return NULL;
}

static void end_work(int number)
{
    (void)number;
    is_over = true;
}

static void keep_busy(void *(*work)(void *), int count)
{
    pthread_t threads[THREADS];
    signal(SIGTERM, end_work);
    for (int i = 1; i < count; i++)
        start(work, i, &threads[i]);
    say("ready");
    work(NULL);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    say("correct");
}

/* Threads that allocate, fork and load libraries, and check all that comes of it */

static atomic_long rounds;

static void check_blocks(unsigned *seed)
{
    unsigned char *blocks[8];
    size_t sizes[8];
    for (int i = 0; i < 8; i++) {
        sizes[i] = 1 + (size_t)rand_r(seed) % 3000;
        blocks[i] = memset(malloc(sizes[i]), i, sizes[i]);
    }
    for (int i = 0; i < 8; i++) {
        blocks[i] = realloc(blocks[i], 2 * sizes[i]);
        CHECK(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
        free(blocks[i]);
    }
}

static void *do_everything(void *number)
{
    unsigned seed = (unsigned)(intptr_t)number;
    int poller = epoll_create(1), status;
    for (; poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0; rounds++) {
        check_blocks(&seed);
        int choice = rand_r(&seed) % 100;
        if (choice < 8)
            free(use_plugin(choice % 2, PLUGIN, true));
        pid_t child = choice == 99 ? fork() : -1;
        if (!child) {
            check_blocks(&seed);
            _exit(42);
        }
        CHECK(child < 0 || (waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 42));
        CHECK(choice % 2 ? usleep(10000) == 0
                         : epoll_wait(poller, &(struct epoll_event){0}, 1, 10) == 0);
    }
    return NULL;
}

static void stress(void)
{
    pthread_t threads[THREADS];
    for (int i = 1; i < THREADS; i++)
        start(do_everything, i, &threads[i]);
    say("ready");
    do_everything(NULL);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(rounds > 0);
    await_end_of_input();
    say("correct");
}

/* The C library is at work for as long as it waits for this. */
static int compare_for_good(const void *a, const void *b)
{
    say("ready");
    await_end_of_input();
    return a < b;
}

static sem_t is_holding;

static int hold_loader(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object, (void)size;
    sem_post(&is_holding);
    return !!sleep_for_good(unused);
}

static void *go_through_objects(void *unused)
{
    dl_iterate_phdr(hold_loader, NULL);
    return unused;
}

static void fork_under_loaders_lock(void)
{
    sem_init(&is_holding, 0, 0);
    start(go_through_objects, 0, NULL);
    sem_wait(&is_holding);
    if (fork() == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
        say("ready");
        await_end_of_input();
        say("correct");
    }
    wait(NULL);
    _exit(0);
}

static void exec_until_input_ends(const char *self)
{
    if (is(argument, "first"))
        say("ready");
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 3) == 0)
        execl(self, self, "exec", NULL);
    await_end_of_input();
    say("correct");
}

static char message[1 << 20];

static void *read_in_the_end(void *fd)
{
    say("ready");
    await_end_of_input();
    for (char part[4096]; read((int)(intptr_t)fd, part, sizeof part) > 0;)
        continue;
    return NULL;
}

static void write_much(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    start(read_in_the_end, ends[0], NULL);
    CHECK(write(ends[1], message, sizeof message) == sizeof message);
    say("correct");
}

static void *poll_input(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create(1);
    epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    say("ready");
    CHECK(epoll_wait(poller, &event, 1, -1) == 1);
    is_over = true;
    return unused;
}

static void reap_children(void)
{
    start(poll_input, 0, NULL);
    while (!is_over) {
        if (fork() == 0)
            _exit(usleep(500));
        while (is(argument, "busy") && waitpid(-1, NULL, WNOHANG) == 0)
            for (int i = 0; i < 1000; i++)
                free(malloc(CHURN));
        CHECK(is(argument, "busy") || wait(NULL) > 0);
    }
    say("correct");
}

int main(int argc, char **argv)
{
    const char *mode = argv[1], *directory = getenv("PLUGINS");
    argument = argc > 2 ? argv[2] : "";
    snprintf(plugins[0], sizeof *plugins, "%s/libhost_plugin.so", directory ? directory : ".");
    snprintf(plugins[1], sizeof *plugins, "%s/libhost_plugin_two.so", directory ? directory : ".");
    /* Under Yama, a user's mprun may then attach. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    if (is(mode, "serve"))
        serve(argv[0]);
    else if (is(mode, "block"))
        block();
    else if (is(mode, "stress"))
        stress();
    else if (is(mode, "locked-child"))
        fork_under_loaders_lock();
    else if (is(mode, "exec"))
        exec_until_input_ends(argv[0]);
    else if (is(mode, "reap"))
        reap_children();
    else if (is(mode, "write"))
        write_much();
    else if (is(mode, "callback"))
        qsort((int[2]){0}, 2, sizeof(int), compare_for_good);
    else
        keep_busy(is(mode, "compute")  ? compute
                  : is(mode, "malloc") ? allocate
                                       : load,
                  atoi(argument));
    return 0;
}
