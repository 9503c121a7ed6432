/* embed_python LIBRARY SOURCE...: runs each source in a new interpreter, while a thread that knows
 * nothing of Python allocates. The source "unload" closes the library instead. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *bystander(void *unused)
{
    for (;; usleep(50)) {
        void *volatile block = malloc(24);
        free(block);
    }
    return unused;
}

static __attribute__((noinline)) int run_source(void *library, const char *source)
{
    ((void (*)(void))dlsym(library, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(source);
    ((void (*)(void))dlsym(library, "Py_Finalize"))();
    return status;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, bystander, NULL);
    void *library = NULL;
    for (int i = 2; i < argc; i++) {
        if (!library && !(library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL))) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        if (strcmp(argv[i], "unload") == 0) {
            dlclose(library);
            library = NULL;
        } else if (run_source(library, argv[i]) != 0) {
            return 1;
        }
    }
    return 0;
}
