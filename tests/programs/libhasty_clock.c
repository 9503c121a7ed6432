/* Clocks gain a second with each reading, so any work seems slow. */
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static atomic_long readings;
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += readings++;
    return result;
}
