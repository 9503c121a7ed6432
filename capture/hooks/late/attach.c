/* What <mp/attach.h> declares. The hooks go in while the process is paused, and come out after it
 * has paused again, so a window never sees half of them. */
#include <mp/attach.h>

#include "capture/base/own_memory.h"
#include "capture/hooks/exits.h"
#include "capture/hooks/hooks.h"
#include "capture/hooks/late/exclusion.h"
#include "capture/hooks/late/install.h"
#include "capture/record/resident.h"
#include "capture/record/title.h"
#include "capture/session/forking.h"
#include "capture/session/lifecycle.h"
#include "capture/session/runs.h"
#include "capture/session/visits.h"

#include <string.h>
#include <unistd.h>

enum { MOST_VARIABLES = 64, TEXT_SIZE = 3 * PATH_MAX };

/* It changes together with the hooks, so that it is right in a child too. */
static bool is_attached;

/* The settings point into these. */
static char *kept_variables[MOST_VARIABLES + 1];
static char kept_text[TEXT_SIZE];

static bool keep_variables(char *const *variables)
{
    size_t count = 0;
    for (char *end = kept_text; variables && variables[count]; count++) {
        if (count == MOST_VARIABLES ||
            strlen(variables[count]) >= (size_t)(kept_text + TEXT_SIZE - end))
            return false;
        kept_variables[count] = end;
        end = stpcpy(end, variables[count]) + 1;
    }
    kept_variables[count] = NULL;
    return true;
}

static bool is_of_current_run(char *const *variables)
{
    mp_run run;
    bool has_run = mp_run_parse(&run, mp_find_variable(variables, MP_RUN_VARIABLE));
    return is_attached && mp_process.run.address == (has_run ? run.address : 0);
}

static bool has_open_window(void)
{
    return mp_mode_now() == MP_MODE_RECORDING || mp_mode_now() == MP_MODE_READY;
}

/* The C library cannot take these back, and they do nothing while the process is paused. */
static void install_handlers(void)
{
    static bool installed;
    if (!installed) {
        mp_exits_install();
        mp_forking_install();
        mp_title_locate();
        /* Nothing tells whether it shares pages with a parent or a child. */
        mp_resident_note_fork(NULL);
    }
    installed = true;
}

static void join_run(void)
{
    const mp_capture_config config = {kept_variables, .missed_calls = true, .attached = true};
    /* It may have called mlockall, and our memory must not use up what it may lock. */
    if (mp_is_late())
        mp_future_is_locked = true;
    const mp_settings before = mp_process.settings;
    mp_join_run(&config);
    /* A preloaded library has chosen its hooks for Python, and keeps them. */
    if (!mp_is_late()) {
        mp_process.settings.python_objects = before.python_objects;
        mp_process.settings.python_stacks &= before.python_stacks;
    }
    if (mp_process.selected && mp_is_late())
        mp_install_late_hooks();
    mp_locks_may_ask_for_actions = mp_process.run.attached;
    is_attached = true;
}

static void remove_hooks(void)
{
    mp_remove_late_hooks();
    mp_locks_may_ask_for_actions = is_attached = false;
}

static void detach(void)
{
    mp_busy_run(mp_is_late() ? mp_leave_run : mp_return_to_first_run);
    mp_run_exclusively(remove_hooks);
}

static mp_attach_result attach(char *const *variables)
{
    bool is_same_run = is_of_current_run(variables);
    if (is_same_run && has_open_window())
        return MP_ATTACH_DONE;
    if (!is_same_run &&
        (mp_process.run.attached && is_attached ? !mp_run_is_abandoned() : has_open_window()))
        return MP_ATTACH_BUSY;
    if (is_attached)
        detach();
    if ((!mp_is_late() && !mp_process.selected) || !keep_variables(variables))
        return MP_ATTACH_LEFT_OUT;
    mp_run_exclusively(join_run);
    if (!mp_process.selected) {
        detach();
        return MP_ATTACH_LEFT_OUT;
    }
    if (mp_is_late())
        install_handlers();
    mp_busy_run(mp_lifecycle_open_window);
    mp_busy_scope scope = mp_busy_begin(MP_IDLE);
    mp_visit visit;
    bool opened = mp_visit_begin(&visit, false);
    if (opened)
        mp_caveats_publish(visit.lane);
    mp_visit_end(&visit);
    mp_busy_end(scope);
    if (!opened)
        detach();
    return opened ? MP_ATTACH_DONE : MP_ATTACH_NO_FILE;
}

mp_attach_result mp_capture_attach(mp_attach_request request, char *const *variables)
{
    /* A pid, so that a child of a fork is not kept out by its parent's call. */
    static _Atomic pid_t caller;
    pid_t self = getpid();
    if (atomic_exchange(&caller, self) == self)
        return MP_ATTACH_BUSY;
    mp_busy_scope scope = mp_busy_begin(MP_IN_CALL);
    mp_real_resolve();
    mp_process.main_has_begun = true;
    mp_lifecycle_prepare();
    mp_attach_result result = MP_ATTACH_DONE;
    if (request == MP_ATTACH)
        result = attach(variables);
    else if (is_of_current_run(variables))
        detach();
    mp_busy_end(scope);
    caller = 0;
    return result;
}
