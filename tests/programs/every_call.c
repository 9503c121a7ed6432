/* Makes each kind of call once, with a size that tells it apart. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : _exit(__LINE__))

static volatile size_t huge = PTRDIFF_MAX;

__attribute__((noinline)) static void use_heap(void)
{
    void (*free_sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
    void (*free_aligned_sized)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    EXPECT(free_sized && free_aligned_sized);

    errno = EDOM;
    void *block = malloc(101);
    free(NULL);
    block = realloc(block, 102);
    block = reallocarray(block, 103, 1000);
    EXPECT(errno == EDOM);
    EXPECT(!realloc(block, huge) && errno == ENOMEM);
    EXPECT(!reallocarray(block, huge, 4));
    EXPECT(!realloc(block, 0)); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
    free_sized(calloc(2, 52), 104);
    EXPECT(posix_memalign(&block, 64, 105) == 0);
    free(block);
    EXPECT(posix_memalign(&block, 3, 106) == EINVAL);
    free_aligned_sized(aligned_alloc(128, 128), 128, 128);
    free(memalign(32, 107));
    free(valloc(108));
    free(pvalloc(109));
    EXPECT(!malloc(huge));
}

__attribute__((noinline)) static void use_mappings(const char *path)
{
    enum { UNIT = 1 << 16 };
    char *start = mmap(NULL, 8 * UNIT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(munmap(start + 2 * UNIT, UNIT) == 0);
    EXPECT(munmap(start + 1, UNIT) != 0);
    EXPECT(mremap(start, 2 * UNIT, 16 * UNIT, 0) == MAP_FAILED);
    EXPECT(mremap(start, 2 * UNIT, 16 * UNIT, MREMAP_MAYMOVE) != MAP_FAILED);
    EXPECT(mmap(NULL, 100, PROT_READ, MAP_SHARED, open(path, O_RDONLY), 0) != MAP_FAILED);
    EXPECT(mmap(NULL, 200, PROT_READ, MAP_SHARED, -1, 0) == MAP_FAILED);
}

static void *named_thread(void *unused)
{
    free(malloc(110));
    prctl(PR_SET_NAME, "by prctl");
    pthread_setname_np(pthread_self(), "by pthread");
    return unused;
}

int main(int argc, char **argv)
{
    (void)argc;
    use_heap();
    use_mappings(argv[0]);
    pthread_t thread;
    pthread_create(&thread, NULL, named_thread, NULL);
    pthread_join(thread, NULL);
    EXPECT(dlclose(dlopen("libresolv.so.2", RTLD_NOW)) == 0);
    return 0;
}
