/* The part of a preloaded start that may allocate or lock, and so waits for the constructor. */
#include "capture/hooks/exits.h"
#include "capture/hooks/hooks.h"
#include "capture/hooks/toggle.h"
#include "capture/record/title.h"
#include "capture/session/forking.h"
#include "capture/session/lifecycle.h"
#include "capture/session/visits.h"
#include "lib/base/os.h"

#include <string.h>
#include <unistd.h>

#define OUTPUT_VARIABLE "MP_OUTPUT"

static bool defines(const char *entry, const char *name)
{
    return mp_find_variable((char *const[]){(char *)entry, NULL}, name);
}

/* Children need the run's origin, and a name that holds in any directory. setenv is no use: shells
 * define their own. */
static void export_run(void)
{
    static char run[sizeof MP_RUN_VARIABLE + MP_RUN_TEXT_MAX];
    static char output[sizeof OUTPUT_VARIABLE + PATH_MAX];
    mp_run_format(&mp_process.run, stpcpy(run, MP_RUN_VARIABLE "="));
    stpcpy(stpcpy(output, OUTPUT_VARIABLE "="), mp_process.output);

    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **extended = mp_os_map((count + 3) * sizeof *extended, -1);
    if (!extended)
        return;
    char **end = extended;
    for (size_t i = 0; i < count; i++)
        if (!defines(environ[i], MP_RUN_VARIABLE) && !defines(environ[i], OUTPUT_VARIABLE))
            *end++ = environ[i];
    end[0] = run;
    end[1] = output;
    environ = extended;
}

/* These two have library functions of their own, such as realpath, that never call malloc. */
static bool sanitizer_hides_blocks(void)
{
    extern void __asan_init(void) __attribute__((weak, visibility("default")));
    extern void __tsan_init(void) __attribute__((weak, visibility("default")));
    return __asan_init || __tsan_init;
}

/* For mprun -p, which reads it from outside. */
MP_HOOK bool mp_capture_is_loaded;

/* The priority puts it before this library's other constructors. */
__attribute__((constructor(101))) static void start(void)
{
    mp_bypass_sanitizer();
    mp_capture_is_loaded = true;
    if (mp_is_late())
        return;
    mp_busy_scope scope = mp_busy_begin(MP_IN_CALL);
    mp_start_preloaded();
    mp_lifecycle_prepare();
    if (mp_process.begins_run && mp_process.output[0])
        export_run();
    if (mp_process.selected) {
        mp_exits_install();
        mp_forking_install();
        mp_python_start();
        mp_title_locate();
    }
    /* Even if not selected: the signal may go to a wrapper or the whole group, and would kill. */
    mp_toggle_install();
    mp_busy_end(scope);
    if (mp_process.selected && mp_program_has_malloc)
        mp_caveats_raise(MP_CAVEAT_OWN_MALLOC);
    else if (mp_process.selected && sanitizer_hides_blocks())
        mp_caveats_raise(MP_CAVEAT_SANITIZER);
    /* Other processes get a file only if they allocate, or have a caveat to tell of. */
    mp_visit visit;
    if (mp_visit_begin(&visit, mp_process.run.first_pid == mp_host.pid ||
                                   mp_process.link == MP_LINK_EXEC || mp_caveats_any()))
        mp_caveats_publish(visit.lane);
    mp_visit_end(&visit);
    mp_process.main_has_begun = true;
}
