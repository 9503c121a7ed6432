/* Takes 64 MiB in the way that its argument names, beside 2 MiB of heap that it frees again. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 64 << 20, HEAP = 2 << 20, WORKERS = 4 };

static char table[SIZE];

static void *map(int flags, int fd)
{
    return mmap(NULL, SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);
}

static void *map_raw(void)
{
    return (void *)syscall(SYS_mmap, NULL, (long)SIZE, (long)(PROT_READ | PROT_WRITE),
                           (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
}

static void *fill(void *memory)
{
    return memset(memory, 1, SIZE);
}

/* They live side by side until the pipe closes, and are scanned as they end. */
static void fork_workers(void)
{
    int gate[2];
    if (pipe(gate))
        abort();
    for (int i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            char *byte = malloc(1);
            close(gate[1]);
            exit((int)read(gate[0], byte, 1));
        }
    }
    close(gate[1]);
    while (wait(NULL) > 0)
        ;
}

/* The C library maps each by itself, so it can be given back where no hook sees. */
static void free_unseen(void)
{
    uintptr_t page = (uintptr_t)getpagesize();
    static void *block;
    for (int i = 0; i < 3; i++) {
        block = malloc(SIZE);
        syscall(SYS_munmap, (uintptr_t)block / page * page, SIZE + page);
    }
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    void *heap = memset(malloc(HEAP), 1, HEAP);
    if (!strcmp(way, "mapped") || !strcmp(way, "inherited"))
        fill(map(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    if (!strcmp(way, "inherited"))
        fork_workers();
    if (!strcmp(way, "unmapped"))
        munmap(fill(map(MAP_PRIVATE | MAP_ANONYMOUS, -1)), SIZE);
    if (!strcmp(way, "shared"))
        fill(map(MAP_SHARED | MAP_ANONYMOUS, -1));
    if (!strcmp(way, "file")) {
        int fd = open("data", O_RDWR | O_CREAT, 0600);
        if (ftruncate(fd, SIZE))
            abort();
        void *pages = map(MAP_SHARED, fd);
        mlock2(pages, SIZE, MLOCK_ONFAULT); /* or the kernel may evict them at any time */
        fill(pages);
    }
    if (!strcmp(way, "raw"))
        fill(map_raw());
    if (!strcmp(way, "spike"))
        syscall(SYS_munmap, fill(map_raw()), (long)SIZE);
    if (!strcmp(way, "reserved"))
        map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!strcmp(way, "static"))
        fill(table);
    if (!strcmp(way, "silent") && fork() == 0)
        _exit(!fill(table));
    if (!strcmp(way, "silent"))
        wait(NULL);
    if (!strcmp(way, "twice"))
        free_unseen();
    if (!strcmp(way, "daemon") && fork() == 0 && open("gate", O_RDONLY) >= 0)
        free(malloc(SIZE));
    free(heap);
    return 0;
}
