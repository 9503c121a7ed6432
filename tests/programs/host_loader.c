/* Allocates where the dynamic loader is at work. */
#include "include/mp/capture.h"
#include "tests/programs/host.h"
#include "tests/programs/proc.h"

#include <dlfcn.h>
#include <link.h>

enum { LIBRARIES = 100 };

typedef void *entry(size_t size);

static void nothing(void)
{
    leak(FIRST, 1);
}

static entry *load(const char *path, void **library)
{
    *library = dlopen(path, RTLD_NOW);
    REQUIRE(*library);
    return (entry *)dlsym(*library, "enter");
}

static void *use_all(void *entries)
{
    for (int i = 0; i < LIBRARIES; i++)
        free(((entry **)entries)[i](FIRST));
    return NULL;
}

/* The test has made the copies. */
static void many_libraries(void)
{
    crowd all = {.count = 4, .rest_us = 100};
    crowd_start(&all);
    for (int round = 0; round < 3; round++) {
        void *libraries[LIBRARIES];
        entry *entries[LIBRARIES];
        for (int i = 0; i < LIBRARIES; i++) {
            char path[32];
            snprintf(path, sizeof path, "./plugin%d.so", i);
            entries[i] = load(path, &libraries[i]);
        }
        pthread_t other = start_thread(use_all, entries);
        use_all(entries);
        pthread_join(other, NULL);
        for (int i = 0; i < LIBRARIES; i++)
            REQUIRE(dlclose(libraries[i]) == 0);
    }
    crowd_stop(&all);
}

/* Both are found through the run path, $ORIGIN. */
static void same_address(void)
{
    static const char *const names[] = {"libhost_plugin.so", "libhost_plugin_two.so"};
    entry *previous = NULL;
    int reused = 0;
    churn(1000); /* so that shortcuts are in use */
    for (size_t i = 0; i < 10; i++) {
        void *library;
        entry *enter = load(names[i % 2], &library);
        free(enter(FIRST + i % 2));
        reused += enter == previous;
        previous = enter;
        REQUIRE(dlclose(library) == 0);
    }
    REQUIRE(reused);
}

static long anonymous_kib_after_loads(int count)
{
    while (count--) {
        void *library;
        free(load("libhost_plugin.so", &library)(count ? SECOND : FIRST));
        REQUIRE(dlclose(library) == 0);
    }
    char status[4096];
    REQUIRE(read_proc("self", "status", status, sizeof status));
    return strtol(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10);
}

static void many_loads(void)
{
    long before = anonymous_kib_after_loads(2000);
    printf("%ld\n", anonymous_kib_after_loads(20000) - before);
}

/* Through the run path, which only this program has. */
static void apart(void)
{
    const char *name = "libhost_plugin.so";
    bool deep = strcmp(arguments[2], "RTLD_DEEPBIND") == 0;
    void *library =
        deep ? dlopen(name, RTLD_NOW | RTLD_DEEPBIND) : dlmopen(LM_ID_NEWLM, name, RTLD_NOW);
    REQUIRE(library && !dlerror());
    mp_capture_stop();
    mp_capture_start();
    REQUIRE(((entry *)dlsym(library, "enter"))(SECOND));
    leak(FIRST, 1);
}

static void keeps_dlerror(void)
{
    REQUIRE(!dlerror() && !dlopen("missing.so", RTLD_NOW));
    churn(1000);
    leak(FIRST, 1);
    say(dlerror());
}

static void *load_and_unload(void *stop)
{
    while (!*(atomic_bool *)stop) {
        void *library;
        free(load("libhost_plugin.so", &library)(SECOND));
        REQUIRE(dlclose(library) == 0);
    }
    return NULL;
}

static void *allocate_elsewhere(void *unused)
{
    leak(FIRST, 1);
    return unused;
}

/* It holds the loader's lock until another thread has allocated. */
static int visit(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object;
    (void)size;
    leak(FIRST, 1);
    pthread_join(start_thread(allocate_elsewhere, unused), NULL);
    return 1;
}

static void inside_iteration(void)
{
    for (int i = 0; i < 100; i++)
        dl_iterate_phdr(visit, NULL);
}

static int visit_alone(struct dl_phdr_info *object, size_t size, void *first)
{
    (void)object;
    (void)size;
    free(allocate(*(bool *)first ? FIRST : 10));
    *(bool *)first = false;
    return 0;
}

static void iteration_against_loads(void)
{
    atomic_bool stop = false;
    pthread_t loader = start_thread(load_and_unload, &stop);
    for (int i = 0; i < 20000; i++)
        dl_iterate_phdr(visit_alone, &(bool){true});
    stop = true;
    pthread_join(loader, NULL);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(nothing),       SCENARIO(many_libraries),   SCENARIO(same_address),
        SCENARIO(keeps_dlerror), SCENARIO(inside_iteration), SCENARIO(iteration_against_loads),
        SCENARIO(apart),         SCENARIO(many_loads)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
