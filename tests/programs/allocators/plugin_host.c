/* A C program that loads a plug-in privately and calls its `run` with the count of what is left. */
#include <dlfcn.h>
#include <stdio.h>

extern void *mallocx(size_t, int) __attribute__((weak));
extern void *mi_malloc(size_t) __attribute__((weak));
extern void *tc_malloc(size_t) __attribute__((weak));

int main(int argc, char **argv)
{
    printf("%d %d %d\n", mallocx != NULL, tc_malloc != NULL, mi_malloc != NULL);
    void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*run)(int) = plugin ? (int (*)(int))dlsym(plugin, "run") : NULL;
    if (argc > 1 && !run)
        fprintf(stderr, "%s\n", dlerror());
    return run ? run(argc - 1) : argc > 1;
}
