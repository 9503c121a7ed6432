/* Reaches the C library's memory functions in ways that preloading does not cover. The first
 * argument names one. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s\n", #condition), exit(1)))

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), *__libc_valloc(size_t), *__libc_pvalloc(size_t);
void __libc_free(void *);

static void *c_library(void)
{
    return dlopen("libc.so.6", RTLD_NOW);
}

#define BY_HANDLE(name) ((__typeof__(&(name)))dlsym(c_library(), #name))
#define BY_VERSION(name) ((__typeof__(&(name)))dlvsym(c_library(), #name, FIRST_VERSION))

static void by_handle(void)
{
    void *block;
    BY_HANDLE(free)(BY_HANDLE(realloc)(BY_HANDLE(malloc)(100001), 100002));
    BY_VERSION(free)(BY_VERSION(calloc)(1, 100003));
    REQUIRE(BY_HANDLE(posix_memalign)(&block, 64, 100004) == 0);
    REQUIRE(BY_HANDLE(aligned_alloc)(1024, 102400));
}

static void by_alias(void)
{
    __libc_free(__libc_realloc(__libc_malloc(100001), 100002));
    __libc_free(__libc_calloc(1, 100003));
    __libc_free(__libc_memalign(64, 100004));
    __libc_free(__libc_valloc(100005));
    REQUIRE(__libc_pvalloc(100006));
}

static void same_pointers(void)
{
    printf("%d %d\n", BY_HANDLE(malloc) == malloc, (void *)__libc_free == (void *)free);
    REQUIRE(!dlerror() && !dlsym(c_library(), "no_such_function") && dlerror());
}

static void map_by_handle(void)
{
    void *start = BY_HANDLE(mmap)(NULL, 3 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(BY_HANDLE(munmap)(start, 1 << 20) == 0);
}

static void many_blocks(void)
{
    for (int i = 0; i < 200000; i++)
        REQUIRE(malloc(100));
}

static void move_break(void)
{
    char *start = sbrk(3000000);
    REQUIRE(start != MAP_FAILED && sbrk(-1000000) != MAP_FAILED);
    REQUIRE(brk(start + 2500000) == 0 && brk(start + 2400000) == 0);
    REQUIRE(sbrk((intptr_t)1 << 60) == MAP_FAILED);
    for (int i = 0; i < 100; i++) /* malloc moves it too */
        REQUIRE(malloc(50000));
}

static void share(void)
{
    enum { COUNT = 600 };
    int id = shmget(IPC_PRIVATE, 1 << 20, 0600);
    void *starts[COUNT];
    for (int i = 0; i < COUNT; i++)
        starts[i] = shmat(id, NULL, 0);
    REQUIRE(shmctl(id, IPC_RMID, NULL) == 0);
    for (int i = 2; i < COUNT; i++)
        REQUIRE(shmdt(starts[i]) == 0);
    REQUIRE(shmdt(starts[2]) != 0 && shmat(-1, NULL, 0) == MAP_FAILED);
}

/* As a patcher begins, but with nothing to tell it by. */
static void unprotect_munmap(void)
{
    uintptr_t page = (uintptr_t)dlsym(RTLD_DEFAULT, "munmap") & -(uintptr_t)getpagesize();
    REQUIRE(mprotect((void *)page, 1, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
}

/* The plug-in's `run` gets a block to free. */
static void call_plugin(void *plugin)
{
    int (*run)(void *) = plugin ? (int (*)(void *))dlsym(plugin, "run") : NULL;
    printf("%d\n", run ? run(malloc(100001)) : -1);
}

int main(int argc, char **argv)
{
#define WAY(name, call)              \
    if (strcmp(argv[1], #name) == 0) \
    return (call), 0
    REQUIRE(argc > 1);
    WAY(by_handle, by_handle());
    WAY(by_alias, by_alias());
    WAY(same_pointers, same_pointers());
    WAY(map_by_handle, map_by_handle());
    WAY(many_blocks, many_blocks());
    WAY(move_break, move_break());
    WAY(share, share());
    WAY(unprotect_munmap, unprotect_munmap());
    WAY(deep, call_plugin(dlopen(argv[2], RTLD_LAZY | RTLD_DEEPBIND)));
    WAY(apart, call_plugin(dlmopen(LM_ID_NEWLM, argv[2], RTLD_LAZY)));
    return 1;
}
