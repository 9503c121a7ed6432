/* Preloaded into mprun, it allows the forks of the program and of the signal witness, and no more.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void spare_the_program(void)
{
    unsetenv("LD_PRELOAD");
}

__attribute__((visibility("default"))) pid_t fork(void)
{
    static int forks;
    if (++forks > 2) {
        errno = EAGAIN;
        return -1;
    }
    pid_t (*real)(void);
    *(void **)&real = dlsym(RTLD_NEXT, "fork");
    return real();
}
