/* Calls mlockall, goes on working, and says what is locked.
 *
 * host_locking WHEN FLAGS...: WHEN is "main", "early" (before any library's constructor) or "large"
 * (with more mapped than the usual limit). Each FLAGS is one call, in the letters c, f and o. */
#include "include/mp/capture.h"
#include "tests/programs/host.h"

#include <sys/mman.h>

enum { SIZE = 1 << 20 };

static int error;
static char *before;

static char *map(size_t size)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

static void lock(char **calls, size_t size)
{
    before = map(size);
    for (; *calls; calls++) {
        errno = EDOM;
        int result = mlockall((strchr(*calls, 'c') ? MCL_CURRENT : 0) |
                              (strchr(*calls, 'f') ? MCL_FUTURE : 0) |
                              (strchr(*calls, 'o') ? MCL_ONFAULT : 0));
        REQUIRE(result == -1 || errno == EDOM);
        error = result ? errno : 0;
    }
}

static void lock_early(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "early") == 0)
        lock(argv + 2, SIZE);
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(int,
                                                                            char **) = lock_early;

static bool is_resident(char *start)
{
    unsigned char state;
    REQUIRE(mincore(start, 1, &state) == 0);
    return state & 1;
}

static long locked_kib(void)
{
    static char status[16384];
    REQUIRE(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
    return strtol(strstr(status, "VmLck:") + strlen("VmLck:"), NULL, 10);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);
    leak(FIRST, 1);
    if (!before)
        lock(argv + 2, strcmp(argv[1], "large") == 0 ? 16 * SIZE : SIZE);
    /* A new window maps a new tail and new tables. */
    mp_capture_stop();
    mp_capture_start();
    churn(20000);
    leak(SECOND, 1);
    char *after = map(2 * SIZE);
    dprintf(STDOUT_FILENO, "%d %d %d %ld\n", error, is_resident(before), is_resident(after),
            locked_kib());
    return 0;
}
