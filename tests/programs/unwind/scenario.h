/* Scenarios that walk their own stacks. They use no test library, so they can be cross-built. */
#ifndef MP_TESTS_UNWIND_SCENARIO_H
#define MP_TESTS_UNWIND_SCENARIO_H

#include "capture/stacks/native/unwind.h"

typedef struct {
    const char *name;
    void (*run)(void);
} scenario;

/* Each list ends with an empty entry. */
extern const scenario stack_scenarios[], hostile_scenarios[], module_scenarios[],
    shortcut_scenarios[];

/* clang-format off */
#define SCENARIO(function) {#function, function}
/* clang-format on */

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
_Noreturn void fail(const char *file, int line, const char *condition);

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

/* The calling thread's latest stack. */
extern _Thread_local mp_trace trace;

/* Walks from the caller. The result must equal a fresh walk's and any shortcut's, and `kept` must
 * be true. */
void walk(void);

/* Also, the stack must be whole and equal to the oracle's. */
void walk_and_compare(void);

/* Walks and does nothing else. */
void walk_only(void);

/* After a walk from there: a shortcut must lead to the same frames, or else one is learnt. */
void try_shortcut(mp_registers from);

void recurse(int depth, void (*then)(void));
void run_on_stack(void *stack, size_t size, void (*function)(void));
void run_in_thread(size_t stack_size, void (*function)(void));

/* Memory between two unreadable pages. */
void *map_guarded(size_t size);

/* Whether the hooks pass the loader's calls on, and what they do next. */
extern bool hooks_see_loader;
extern void (*on_loader_call)(void);

extern bool has_find_object;

/* The directory of this program and its libraries. */
extern const char *directory;

#endif
