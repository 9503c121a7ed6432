/* Allocates a little in each way, then is killed. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

static void *volatile kept;

int main(void)
{
    for (size_t size = 16; size <= 64; size += 16) {
        kept = malloc(size);
        free(kept);
    }
    kept = calloc(10, 10);
    kept = realloc(kept, 5000);
    kept = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(kept, 4096);
    return raise(SIGKILL);
}
