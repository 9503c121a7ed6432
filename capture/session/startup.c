#include "capture/session/startup.h"

#include "capture/base/descriptors.h"
#include "capture/base/host.h"
#include "capture/base/linkage.h"
#include "capture/stacks/native/unwind.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"
#include "lib/session/naming.h"
#include "lib/session/presence.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static void complain(const char *subject, const char *problem, const char *detail)
{
    const char *words[] = {"libmpcapture: ", subject, problem, detail, "; not recording\n"};
    struct iovec parts[sizeof words / sizeof *words];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        parts[i] = (struct iovec){(void *)words[i], strlen(words[i])};
    if (mp_process.begins_run && !mp_process.main_has_begun)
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
    if (settings->duration && !settings->start_above)
        mp_process.window_end =
            mp_process.run.monotonic_origin + settings->delay + settings->duration;
    if (settings->paused && !settings->delay)
        mp_process.window_end = 0;
}

/* Our own tools export this name, so that variables left in a shell do not have them recorded.
 * `mprun mpcat` still does. */
static bool is_own_tool(void)
{
    mp_object program;
    return mp_segment_at(getauxval(AT_PHDR), &program) &&
           mp_object_symbol(&program, "mp_never_capture", NULL);
}

void mp_startup_configure(const mp_capture_config *config)
{
    mp_process.late_start = config->missed_calls;
    if (getauxval(AT_SECURE) && !config->attached)
        return;
    char *const *environment = config->environment;
    mp_process.begins_run =
        !mp_run_parse(&mp_process.run, mp_find_variable(environment, MP_RUN_VARIABLE));
    if (mp_process.begins_run)
        mp_process.run = mp_run_new();
    if (is_own_tool() && (!mp_process.run.keeper_pid || mp_process.run.first_pid != mp_host.pid))
        return;

    mp_settings *settings = &mp_process.settings;
    const mp_setting *bad = mp_settings_read(settings, environment);
    if (bad) {
        complain(bad->variable, " must be ", bad->expected ? bad->expected : "0 or 1");
        *settings = (mp_settings){0};
        return;
    }
    /* Recording with no bound would fill the disk that the user meant to spare. */
    if (mp_settings_keep(settings) && !mp_process.run.streamed) {
        complain("MP_KEEP", " needs mprun", "");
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
    static bool can_unwind;
    mp_process.selected = wanted && (can_unwind || (can_unwind = mp_unwind_init()));
    if (wanted && !mp_process.selected)
        mp_startup_report_failure(ENOMEM);
    set_first_window();
    if (config->attached)
        mp_process.window_start = mp_process.window_end = 0;
    else if (mp_process.run.keeper_pid && (mp_process.selected || !settings->no_children))
        mp_presence_show(&mp_process.run);
    if (!config->attached)
        mp_await_replacement(&mp_process.run);
}
