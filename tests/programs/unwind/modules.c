/* Libraries that come and go. */
#include "tests/programs/unwind/scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <iconv.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_MODULES = 4096, LIBRARIES = 100, THREADS = 4 };

typedef void caller(void (*then)(void));

/* What has been reported, by serial. */
static const mp_loaded_module *loaded[MAX_MODULES];
static unsigned loads, unloads;

static void take_report(const mp_loaded_module *module, bool is_load)
{
    EXPECT(module->serial > 0 && module->serial < MAX_MODULES);
    EXPECT(loaded[module->serial] == (is_load ? NULL : module));
    for (size_t i = 0; is_load && i < module->serial; i++)
        EXPECT(!loaded[i] || loaded[i]->end <= module->start || module->end <= loaded[i]->start);
    loaded[module->serial] = is_load ? module : NULL;
    *(is_load ? &loads : &unloads) += 1;
}

static int expect_reported(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    const ElfW(Phdr) *segment = object->dlpi_phdr;
    while (segment->p_type != PT_LOAD)
        segment++;
    const mp_loaded_module *module = mp_module_at(object->dlpi_addr + segment->p_vaddr);
    EXPECT(module && loaded[module->serial] == module && module->object.bias == object->dlpi_addr);
    EXPECT(object->dlpi_name[0] != '/' || strcmp(module->path, object->dlpi_name) == 0);
    ++*(unsigned *)count;
    return 0;
}

static void expect_reports_match_loader(void)
{
    if (mp_modules_changed())
        mp_modules_poll(false, take_report);
    unsigned count = 0;
    dl_iterate_phdr(expect_reported, &count);
    EXPECT(count == loads - unloads && !mp_modules_changed());
}

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

static caller *entry_of(void *library)
{
    EXPECT(library);
    return (caller *)dlsym(library, "plugin_call");
}

static void *load(const char *name)
{
    return dlopen(path_of(name), RTLD_NOW);
}

static void all_modules_are_reported_at_the_start(void)
{
    expect_reports_match_loader();
    const mp_loaded_module *program = mp_module_at((uintptr_t)walk);
    EXPECT(strcmp(program->path, path_of("unwind_scenarios")) == 0);
    EXPECT(program->build_id_size == 4 && memcmp(program->build_id, "\x12\x34\xab\xcd", 4) == 0);
    EXPECT(!mp_called_by_loader((uintptr_t)walk) && mp_called_by_loader(_r_debug.r_brk));
}

static void a_library_that_never_runs_is_reported(void)
{
    expect_reports_match_loader();
    void *library = load("unwind_plugin_200.so");
    EXPECT(mp_modules_changed());
    expect_reports_match_loader();
    dlclose(library);
    expect_reports_match_loader();
    EXPECT(unloads == 1);
}

static void a_relative_path_is_made_absolute(void)
{
    EXPECT(chdir(directory) == 0);
    caller *entry = entry_of(dlopen("./unwind_plugin_200.so", RTLD_NOW));
    EXPECT(chdir("/") == 0);
    EXPECT(strcmp(mp_module_at((uintptr_t)entry)->path, path_of("unwind_plugin_200.so")) == 0);
}

static void a_library_linked_for_a_fixed_address_is_walked(void)
{
    entry_of(load("unwind_fixed_200.so"))(walk_and_compare);
    expect_reports_match_loader();
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static void another_namespace_is_followed(void)
{
    void *library = dlmopen(LM_ID_NEWLM, path_of("unwind_plugin_200.so"), RTLD_NOW);
    entry_of(library)(walk);
    EXPECT(!trace.cut && mp_module_at(trace.frames[trace.depth - 1].pc));
    dlclose(library);
    expect_reports_match_loader();
    EXPECT(unloads > 0);
}
#endif

static void a_new_stream_hears_only_of_loaded_modules(void)
{
    void *gone = load("unwind_plugin_200.so");
    expect_reports_match_loader();
    dlclose(gone);
    dlclose(load("unwind_plugin_200.so"));
    EXPECT(load("unwind_plugin_400.so"));
    memset(loaded, 0, sizeof loaded);
    loads = 0;
    mp_modules_poll(true, take_report);
    expect_reports_match_loader();
    EXPECT(unloads == 0);
}

static void a_new_library_at_an_old_address_has_its_own_rules(void)
{
    uintptr_t previous_pc = 0;
    unsigned coincidences = 0, depth = 0;
    for (volatile int i = 0; i < 6; i++) {
        void *library = load(i % 2 ? "unwind_fixed_200.so" : "unwind_fixed_400.so");
        entry_of(library)(walk);
        depth = depth ? depth : trace.depth;
        EXPECT(!trace.cut && trace.depth == depth && trace.kept == 0);
        coincidences += trace.frames[depth - 1].pc == previous_pc;
        previous_pc = trace.frames[depth - 1].pc;
        dlclose(library);
    }
    EXPECT(coincidences > 0);
    expect_reports_match_loader();
    EXPECT(unloads == 6);
}

static void a_library_loaded_unseen_is_found_by_glibc(void)
{
    hooks_see_loader = false;
    entry_of(load("unwind_plugin_200.so"))(walk);
    EXPECT((mp_module_at(trace.frames[trace.depth - 1].pc) != NULL) == has_find_object);
    EXPECT(!has_find_object || !trace.cut);
}

#ifndef ORACLE_LIBGCC /* the cross C library comes without converters */
static void the_c_librarys_own_unloads_are_noticed(void)
{
    for (int part = 2; part < 10; part++) {
        char name[32];
        snprintf(name, sizeof name, "ISO-8859-%d", part);
        iconv_t converter = iconv_open(name, "UTF-8");
        EXPECT(converter != (iconv_t)-1);
        iconv_close(converter);
        expect_reports_match_loader();
    }
    EXPECT(unloads > 0);
}
#endif

static void walk_inside_loader(void)
{
    walk();
    EXPECT(!trace.cut);
}

static void the_loaders_own_calls_can_be_walked(void)
{
    on_loader_call = walk_inside_loader;
    EXPECT(!load("no such library"));
    void *library = load("unwind_plugin_200.so");
    entry_of(library)(walk);
    dlclose(library);
    on_loader_call = NULL;
    expect_reports_match_loader();
}

static int walk_under_loader_lock(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object, (void)size, (void)unused;
    run_in_thread(1 << 20, walk_inside_loader);
    walk_and_compare();
    return 1;
}

static void walks_go_on_while_the_loader_is_locked(void)
{
    EXPECT(dl_iterate_phdr(walk_under_loader_lock, NULL) == 1);
}

static atomic_bool stopping;
static caller *resident;

static void use_thread_local(void)
{
    resident(walk_only);
    EXPECT(!trace.cut && mp_module_at(trace.frames[trace.depth - 1].pc));
}

static void *keep_walking(void *unused)
{
    while (!stopping) {
        use_thread_local();
        /* As a thread does that needs new thread-local storage. */
        mp_modules_note_loader_call(NULL, NULL);
        usleep(20);
    }
    return unused;
}

static void start_walkers(pthread_t *threads)
{
    resident = entry_of(load("unwind_plugin_400.so"));
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, keep_walking, NULL) == 0);
}

static void stop_walkers(const pthread_t *threads)
{
    stopping = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *load_copy(const char *name, const char *scratch)
{
    static char bytes[1 << 20];
    static unsigned copies;
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%u.so", scratch, copies++);
    int from = open(path_of(name), O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0700);
    ssize_t size = read(from, bytes, sizeof bytes);
    EXPECT(size > 0 && write(to, bytes, (size_t)size) == size);
    close(from);
    close(to);
    void *library = dlopen(path, RTLD_NOW);
    unlink(path);
    return library;
}

static void libraries_come_and_go_while_threads_walk(void)
{
    pthread_t threads[THREADS];
    void *libraries[LIBRARIES] = {0};
    char scratch[PATH_MAX];
    EXPECT(mkdtemp(memcpy(scratch, path_of("unwind_XXXXXX"), sizeof scratch)));
    start_walkers(threads);
    for (int turn = 0; turn < 4 * LIBRARIES; turn++) {
        void **library = &libraries[turn * 37 % LIBRARIES];
        if (*library)
            dlclose(*library);
        *library = load_copy(turn % 3 ? "unwind_plugin_200.so" : "unwind_plugin_400.so", scratch);
        entry_of (*library)(walk);
        EXPECT(!trace.cut);
        if (turn % 7 == 0)
            expect_reports_match_loader();
    }
    stop_walkers(threads);
    rmdir(scratch);
    expect_reports_match_loader();
    EXPECT(unloads == 3 * LIBRARIES);
}

static void a_child_can_load_libraries_whenever_it_was_forked(void)
{
    pthread_t threads[THREADS];
    start_walkers(threads);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            mp_modules_after_fork();
            entry_of(load("unwind_plugin_200.so"))(walk);
            expect_reports_match_loader();
            _exit(trace.cut);
        }
        int status;
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    stop_walkers(threads);
}

const scenario module_scenarios[] = {
    SCENARIO(all_modules_are_reported_at_the_start),
    SCENARIO(a_library_that_never_runs_is_reported),
    SCENARIO(a_relative_path_is_made_absolute),
    SCENARIO(a_library_linked_for_a_fixed_address_is_walked),
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    SCENARIO(another_namespace_is_followed),
#endif
    SCENARIO(a_new_stream_hears_only_of_loaded_modules),
    SCENARIO(a_new_library_at_an_old_address_has_its_own_rules),
    SCENARIO(a_library_loaded_unseen_is_found_by_glibc),
#ifndef ORACLE_LIBGCC
    SCENARIO(the_c_librarys_own_unloads_are_noticed),
#endif
    SCENARIO(the_loaders_own_calls_can_be_walked),
    SCENARIO(walks_go_on_while_the_loader_is_locked),
    SCENARIO(libraries_come_and_go_while_threads_walk),
    SCENARIO(a_child_can_load_libraries_whenever_it_was_forked),
    {0},
};
