#include "capture/hooks/python_waits.h"

#include "capture/hooks/relays.h"
#include "capture/session/events.h"
#include "capture/session/visits.h"
#include "capture/stacks/native/registry.h"
#include "capture/stacks/python/waits.h"

static void *(*real_save_thread)(void);
static void (*real_restore_thread)(void *state);

/* False if no worker could be shown under the calling thread's stack. */
static bool begin_wait(const mp_registers *from)
{
    if (mp_python_phase_now() != MP_PYTHON_RUNNING || mp_in_range(&mp_python.module, from->pc) ||
        mp_mode_now() != MP_MODE_RECORDING || mp_busy_now())
        return false;
    const mp_loaded_module *module = mp_module_at(from->pc);
    if (!module || !mp_may_have_workers(module))
        return false;
    mp_python_prepare_thread();
    mp_visit visit;
    uint32_t stack =
        mp_visit_begin(&visit, false) ? mp_stack_id_if_in_python(&visit.lane->stack, from) : 0;
    if (stack)
        mp_wait_begin(stack, module);
    mp_visit_end(&visit);
    return mp_thread_waits();
}

/* An earlier wait is ended first, since the thread may have taken the lock back past the hooks. */
static void *save_thread(void)
{
    mp_wait_end();
    begin_wait(&MP_CALLER_REGISTERS());
    return real_save_thread();
}

static void restore_thread(void *state)
{
    mp_wait_end();
    real_restore_thread(state);
}

void mp_hook_interpreter_lock(void)
{
    real_save_thread = mp_python_export("PyEval_SaveThread");
    real_restore_thread = mp_python_export("PyEval_RestoreThread");
    if (!real_save_thread || !real_restore_thread)
        return;
    mp_edit edit = {.object = mp_python.library->object};
    mp_edit_export(&edit, "PyEval_RestoreThread", real_restore_thread, restore_thread);
    mp_edit_export(&edit, "PyEval_SaveThread", real_save_thread, save_thread);
    mp_edit_end(&edit);
}

/* Apart, so that the hook itself has no local whose address is taken, and can end in a jump. */
static __attribute__((noinline)) bool begin_region(mp_registers from)
{
    return !mp_thread_waits() && begin_wait(&from);
}

static void *run_parallel_region(MP_RELAYED_WORDS, mp_relayed_function *real)
{
    if (!begin_region(MP_CALLER_REGISTERS()))
        return real(a, b, c, d, e);
    real(a, b, c, d, e);
    mp_wait_end();
    return NULL;
}

void mp_hook_parallel_regions(const mp_loaded_module *library)
{
    if (mp_python_phase_now() != MP_PYTHON_RUNNING || !mp_process.settings.python_stacks)
        return;
    mp_edit edit = {.object = library->object};
    mp_relay_export(&edit, library->serial, "GOMP_parallel", run_parallel_region);
    mp_edit_end(&edit);
}

void mp_note_look_up(void *handle, uintptr_t caller)
{
    if (mp_python_phase_now() != MP_PYTHON_RUNNING || !handle || !mp_registry_has_node(handle))
        return;
    const mp_loaded_module *user = mp_module_at(caller);
    const mp_loaded_module *library = mp_module_at((uintptr_t)((struct link_map *)handle)->l_ld);
    if (user && library && !user->is_python)
        ((mp_loaded_module *)library)->dlsym_caller = user->serial;
}
