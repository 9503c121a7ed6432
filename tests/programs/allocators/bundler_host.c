/* Calls the `run` that it links, or else loads each argument, calls its `run` and unloads it. */
#include <dlfcn.h>

int run(int unused) __attribute__((weak));

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_LAZY);
        if (!plugin || ((int (*)(int))dlsym(plugin, "run"))(0) || dlclose(plugin))
            return 1;
    }
    return argc == 1 && run(0);
}
