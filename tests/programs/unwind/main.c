/* unwind_scenarios [NAME]. With no name, it runs each scenario in a process of its own, both with
 * and without _dl_find_object. */
#include "tests/programs/unwind/oracle.h"
#include "tests/programs/unwind/scenario.h"

#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAX_FRAMES = 4 * MP_MAX_DEPTH, GUARD = 64 * 1024 };

_Thread_local mp_trace trace;
bool hooks_see_loader, has_find_object = true;
void (*on_loader_call)(void);
const char *directory;

static _Thread_local mp_trace fresh;
static _Thread_local mp_native_frame *before, *theirs;

void *__real_dlsym(void *handle, const char *name);
void *__wrap_dlsym(void *handle, const char *name);
void *__wrap_dlsym(void *handle, const char *name)
{
    bool hidden = !has_find_object && strcmp(name, "_dl_find_object") == 0;
    return __real_dlsym(handle, hidden ? "_dl_no_such_function" : name);
}

void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s (depth %u, kept %u, cut %d)\n", file, line, condition,
            trace.depth, trace.kept, trace.cut);
    _exit(EXIT_FAILURE);
}

void *map_guarded(size_t size)
{
    char *pages = mmap(NULL, size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + GUARD, size, PROT_READ | PROT_WRITE) == 0);
    return pages + GUARD;
}

static void walk_twice(mp_registers from)
{
    if (!before) {
        before = map_guarded(MAX_FRAMES * sizeof *before);
        theirs = map_guarded(MAX_FRAMES * sizeof *theirs);
    }
    uint32_t depth_before = trace.depth;
    mp_unwind(&trace, from);
    mp_trace_reset(&fresh);
    mp_unwind(&fresh, from);
    EXPECT(trace.depth > 0 && trace.depth == fresh.depth && trace.cut == fresh.cut);
    EXPECT(memcmp(trace.frames, fresh.frames, trace.depth * sizeof *before) == 0);
    EXPECT(fresh.kept == 0 && trace.kept <= trace.depth && trace.kept <= depth_before);
    EXPECT(memcmp(trace.frames, before, trace.kept * sizeof *before) == 0);
    memcpy(before, trace.frames, trace.depth * sizeof *before);
    try_shortcut(from);
}

FRAME void walk_only(void)
{
    mp_unwind(&trace, MP_CALLER_REGISTERS());
}

FRAME void walk(void)
{
    walk_twice(MP_CALLER_REGISTERS());
}

FRAME void walk_and_compare(void)
{
    mp_registers from = MP_CALLER_REGISTERS();
    walk_twice(from);
    oracle_stack stack = {theirs, MAX_FRAMES, 0, from.sp};
    oracle_walk(&stack);
    EXPECT(oracle_agreement(&stack, &trace) == trace.depth);
    EXPECT(trace.cut == (stack.depth > MP_MAX_DEPTH));
    EXPECT(trace.depth == (trace.cut ? MP_MAX_DEPTH : stack.depth));
}

FRAME void recurse(int depth, void (*then)(void)) /* NOLINT(misc-no-recursion) */
{
    if (depth > 1)
        recurse(depth - 1, then);
    else
        then();
}

void run_on_stack(void *stack, size_t size, void (*function)(void))
{
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    there.uc_link = &here;
    makecontext(&there, function, 0);
    EXPECT(swapcontext(&here, &there) == 0);
}

static void *call(void *function)
{
    (*(void (**)(void))function)();
    return NULL;
}

void run_in_thread(size_t stack_size, void (*function)(void))
{
    pthread_attr_t attributes;
    pthread_t thread;
    size_t least = (size_t)sysconf(_SC_THREAD_STACK_MIN);
    pthread_attr_init(&attributes);
    EXPECT(pthread_attr_setstacksize(&attributes, stack_size > least ? stack_size : least) == 0);
    EXPECT(pthread_create(&thread, &attributes, call, &function) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static int run(const scenario *chosen)
{
    EXPECT(mp_unwind_init());
    EXPECT(dlerror() == NULL);
    hooks_see_loader = true;
    chosen->run();
    return EXIT_SUCCESS;
}

static bool passes_in_child(const scenario *chosen, bool with_find_object)
{
    pid_t child = fork();
    if (child == 0) {
        has_find_object = with_find_object;
        _exit(run(chosen));
    }
    int status;
    bool passed = waitpid(child, &status, 0) == child && status == 0;
    printf("%s %s%s\n", passed ? "ok    " : "FAILED", chosen->name,
           with_find_object ? "" : " (old glibc)");
    fflush(stdout);
    return passed;
}

int main(int argc, char **argv)
{
    const scenario *const lists[] = {stack_scenarios, hostile_scenarios, module_scenarios,
                                     shortcut_scenarios, NULL};
    bool passed = true;
    directory = dirname(realpath(argv[0], NULL));
    for (const scenario *const *list = lists; *list; list++) {
        for (const scenario *each = *list; each->name; each++) {
            if (argc > 1 && strcmp(argv[1], each->name) == 0)
                return run(each);
            if (argc == 1) {
                passed &= passes_in_child(each, true);
                passed &= passes_in_child(each, false);
            }
        }
    }
    return argc == 1 && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
