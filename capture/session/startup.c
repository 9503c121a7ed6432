#include "capture/session/startup.h"

#include "capture/base/descriptors.h"
#include "capture/hooks/exits.h"
#include "capture/hooks/real.h"
#include "capture/hooks/toggle.h"
#include "capture/record/caveats.h"
#include "capture/session/events.h"
#include "capture/session/forking.h"
#include "capture/session/lifecycle.h"
#include "capture/stacks/python/interpreter.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"
#include "lib/session/naming.h"
#include "lib/session/presence.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define OUTPUT_VARIABLE "MP_OUTPUT"

static bool begins_run, constructor_has_begun, main_has_begun;

/* As the kernel laid them out: a count, the arguments, NULL, the environment. */
static char *const *first_environment(void)
{
    extern void *__libc_stack_end;
    char *const *words = __libc_stack_end;
    return words + (uintptr_t)words[0] + 2;
}

static void complain(const char *subject, const char *problem, const char *detail)
{
    const char *words[] = {"libmpcapture: ", subject, problem, detail, "; not recording\n"};
    struct iovec parts[sizeof words / sizeof *words];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        parts[i] = (struct iovec){(void *)words[i], strlen(words[i])};
    if (begins_run && !main_has_begun)
        syscall(SYS_writev, STDERR_FILENO, parts, sizeof words / sizeof *words);
}

void mp_startup_report_failure(int error)
{
    char number[MP_DECIMAL_MAX];
    mp_put_decimal(number, (uint64_t)error);
    /* strerror may allocate, to translate. */
    // NOLINTNEXTLINE(readability-redundant-declaration): weak, since glibc 2.31 lacks it
    extern const char *strerrordesc_np(int) __attribute__((weak));
    const char *cause = strerrordesc_np ? strerrordesc_np(error) : NULL;
    complain(mp_process.output, cause ? ": " : ": error ", cause ? cause : number);
    mp_descriptors_lock();
    mp_tell_keeper_failure(&mp_process.run, error);
    mp_descriptors_unlock();
}

bool mp_startup_is_too_early(void)
{
    extern void __sanitizer_print_stack_trace(void) __attribute__((weak, visibility("default")));
    if (constructor_has_begun || !__sanitizer_print_stack_trace)
        return false;
    mp_process.late_start = true;
    return true;
}

void mp_startup_claim_page(void)
{
    if (!mp_host.pid)
        mp_host.pid = (uint32_t)getpid();
    if (!mp_process.configured)
        syscall(SYS_madvise, &mp_host, sizeof mp_host, MADV_WIPEONFORK);
}

static bool is_named(const char *path, const char *name)
{
    const char *slash = path ? strrchr(path, '/') : NULL;
    return path && strcmp(slash ? slash + 1 : path, name) == 0;
}

/* By the name that it was started under, which for a script is the script's, or by its binary. */
static bool is_selected(void)
{
    static char binary[PATH_MAX];
    const mp_settings *settings = &mp_process.settings;
    if (settings->no_children && mp_process.run.first_pid != mp_host.pid)
        return false;
    return !settings->only || is_named((const char *)getauxval(AT_EXECFN), settings->only) ||
           (readlink("/proc/self/exe", binary, sizeof binary - 1) > 0 &&
            is_named(binary, settings->only));
}

static void set_first_window(void)
{
    const mp_settings *settings = &mp_process.settings;
    mp_process.window_start =
        settings->delay ? mp_process.run.monotonic_origin + settings->delay : 0;
    mp_process.window_end = UINT64_MAX;
    if (settings->duration)
        mp_process.window_end =
            mp_process.run.monotonic_origin + settings->delay + settings->duration;
    if (settings->paused && !settings->delay)
        mp_process.window_end = 0;
}

/* Our own tools define this, so that variables left in a shell do not have them recorded.
 * `mprun mpcat` still does. */
extern const char mp_never_capture __attribute__((weak, visibility("default")));

void mp_startup_configure(void)
{
    mp_process.configured = true;
    mp_real_resolve();
    if (getauxval(AT_SECURE))
        return;
    char *const *environment = environ ? environ : first_environment();
    begins_run = !mp_run_parse(&mp_process.run, mp_find_variable(environment, MP_RUN_VARIABLE));
    if (begins_run)
        mp_process.run = mp_run_new();
    if (&mp_never_capture &&
        (!mp_process.run.keeper_pid || mp_process.run.first_pid != mp_host.pid))
        return;

    mp_settings *settings = &mp_process.settings;
    const mp_setting *bad = mp_settings_read(settings, environment);
    if (bad) {
        complain(bad->variable, " must be ", bad->expected ? bad->expected : "0 or 1");
        *settings = (mp_settings){0};
        return;
    }
    const char *command = (const char *)getauxval(AT_EXECFN);
    if (!mp_template_pin(mp_process.output, settings->output, command ? command : "",
                         mp_host.pid)) {
        mp_startup_report_failure(ENAMETOOLONG);
        mp_process.output[0] = 0;
        return;
    }
    mp_process.rank_plus_one = mp_rank_plus_one(environment);
    bool wanted = is_selected();
    mp_process.selected = wanted && mp_unwind_init();
    if (wanted && !mp_process.selected)
        mp_startup_report_failure(ENOMEM);
    set_first_window();
    if (mp_process.run.keeper_pid && (mp_process.selected || !settings->no_children))
        mp_presence_show(&mp_process.run);
    mp_await_replacement(&mp_process.run);
}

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

static bool has_address_sanitizer(void)
{
    extern void __asan_init(void) __attribute__((weak, visibility("default")));
    return __asan_init;
}

/* These may allocate or lock, so they wait for the constructor. */
__attribute__((constructor)) static void start(void)
{
    int error = errno;
    constructor_has_begun = true;
    mp_thread.busy = MP_IN_CALL;
    mp_lifecycle_prepare();
    if (begins_run && mp_process.output[0])
        export_run();
    if (mp_process.selected) {
        mp_exits_install();
        mp_forking_install();
        mp_python_start();
    }
    /* Even if not selected: the signal may go to a wrapper or to the whole group, and would kill.
     */
    mp_toggle_install();
    mp_thread.busy = MP_IDLE;
    /* Other processes get a file only if they allocate. */
    if (mp_process.run.first_pid == mp_host.pid || mp_process.link == MP_LINK_EXEC)
        mp_record_nothing();
    if (mp_process.selected && mp_program_has_malloc)
        mp_caveats_add(MP_CAVEAT_OWN_MALLOC);
    else if (mp_process.selected && has_address_sanitizer())
        mp_caveats_add(MP_CAVEAT_SANITIZER);
    main_has_begun = true;
    errno = error;
}
