/* Preloaded, makes PAGEMAP_SCAN refuse the category of guard pages, as from Linux 6.7 to 6.14. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_WORDS = 12, FIRST_MASK = 8, IS_GUARD = 1 << 8 };

static long (*next)(long, ...);

long syscall(long number, ...)
{
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_ioctl && (unsigned)words[1] == _IOWR('f', 16, uint64_t[REQUEST_WORDS])) {
        for (int i = FIRST_MASK; i < REQUEST_WORDS; i++) {
            if (((const uint64_t *)words[2])[i] & IS_GUARD) {
                errno = EINVAL;
                return -1;
            }
        }
    }
    if (!next)
        next = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
