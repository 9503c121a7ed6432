/* Loads a plug-in, calls its `run` and unloads it, three times and never at the same address. */
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (int i = 0; argc > 1 && i < 3; i++) {
        void *plugin = dlopen(argv[1], RTLD_LAZY);
        Dl_info place;
        if (!plugin || ((int (*)(int))dlsym(plugin, "run"))(1) ||
            !dladdr(dlsym(plugin, "mi_version"), &place) || dlclose(plugin))
            return 1;
        syscall(SYS_mmap, place.dli_fbase, 4096L, (long)PROT_NONE,
                (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    }
    return argc < 2;
}
