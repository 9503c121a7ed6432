/* The exec family. An attempt is an event; the stream is ended by the next program, which finds
 * the tail, or by the keeper. Each form needs a hook, since glibc's call each other directly. */
#include "capture/hooks/hooks.h"
#include "capture/hooks/toggle.h"
#include "capture/session/lifecycle.h"
#include "capture/session/stream.h"
#include "capture/session/successor.h"
#include "capture/session/visits.h"
#include "capture/stacks/definitions.h"

#include <stdarg.h>
#include <unistd.h>

static bool is_recording_here(void)
{
    return mp_mode_now() == MP_MODE_RECORDING && mp_may_lock();
}

static void before_exec(const char *path, char *const *environment)
{
    if (mp_may_lock())
        mp_lifecycle_before_exec();
    if (!is_recording_here()) {
        mp_successor_announce(0);
        return;
    }
    mp_busy_scope scope = mp_busy_begin(MP_IN_RECORD);
    mp_lifecycle_take_readings(true);
    mp_lane *lane = mp_lifecycle_take_lane();
    if (lane) {
        mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_EXEC, 0),
                                         .extra = path ? mp_string_id(path) : 0});
        mp_tail_expect_ending(mp_output_tail, MP_END_EXEC, 0);
        if (!mp_output_is_kept())
            mp_output_drain_all();
        mp_lane_release(lane);
    }
    if (!mp_stream_survives_exec(environment))
        mp_lifecycle_end_for_exec();
    mp_busy_end(scope);
}

static int exec_failed(int result, bool stepped_aside)
{
    mp_toggle_step_back(stepped_aside);
    if (mp_may_lock())
        mp_lifecycle_exec_failed();
    if (!is_recording_here())
        return result;
    mp_visit visit;
    if (mp_visit_begin(&visit, false)) {
        mp_tail_expect_ending(mp_output_tail, MP_END_UNKNOWN, 0);
        mp_lane_publish(visit.lane, (mp_entry){.label = mp_own_label(MP_EVENT_EXEC_FAILED, 0),
                                               .extra = (uint32_t)visit.scope.error});
    }
    mp_visit_end(&visit);
    return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments come with their own
#define EXEC_AT_HOOK(name, relative, parameters, arguments)          \
    MP_HOOK int name parameters                                      \
    {                                                                \
        char buffer[PATH_MAX];                                       \
        const char *whole = mp_successor_path(buffer, fd, relative); \
        MP_PREPARE_SUCCESSOR(whole, 0, envp);                        \
        before_exec(whole, envp);                                    \
        bool aside = mp_toggle_step_aside();                         \
        return exec_failed(MP_REAL(name) arguments, aside);          \
    }
// NOLINTEND(bugprone-macro-parentheses)

EXEC_AT_HOOK(fexecve, "", (int fd, char *const argv[], char *const envp[]), (fd, argv, envp))
#if __GLIBC_PREREQ(2, 34)
EXEC_AT_HOOK(execveat, path,
             (int fd, const char *path, char *const argv[], char *const envp[], int flags),
             (fd, path, argv, envp, flags))
#endif

static int exec_named(const char *name, bool searching, char *const argv[], char *const envp[])
{
    MP_PREPARE_SUCCESSOR(name, searching ? MP_BY_SEARCH : 0, envp);
    before_exec(name, envp);
    bool aside = mp_toggle_step_aside();
    return exec_failed((searching ? MP_REAL(execvpe) : MP_REAL(execve))(name, argv, envp), aside);
}

MP_HOOK int execve(const char *path, char *const argv[], char *const envp[])
{
    return exec_named(path, false, argv, envp);
}

MP_HOOK int execv(const char *path, char *const argv[])
{
    return exec_named(path, false, argv, environ);
}

MP_HOOK int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return exec_named(file, true, argv, envp);
}

MP_HOOK int execvp(const char *file, char *const argv[])
{
    return exec_named(file, true, argv, environ);
}

typedef enum { PLAIN, SEARCHING, WITH_ENVIRONMENT } list_form;

static int exec_list(list_form form, const char *path, const char *first, va_list rest)
{
    va_list counting;
    va_copy(counting, rest);
    size_t count = 0;
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);

    /* On the stack, as in glibc: this may be a child of vfork. */
    char **argv = __builtin_alloca((count + 1) * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    char *const *envp = form == WITH_ENVIRONMENT ? va_arg(rest, char *const *) : environ;
    return exec_named(path, form == SEARCHING, argv, envp);
}

#define EXEC_LIST_HOOK(name, form)                             \
    MP_HOOK int name(const char *path, const char *first, ...) \
    {                                                          \
        va_list rest;                                          \
        va_start(rest, first);                                 \
        int result = exec_list(form, path, first, rest);       \
        va_end(rest);                                          \
        return result;                                         \
    }

EXEC_LIST_HOOK(execl, PLAIN)
EXEC_LIST_HOOK(execlp, SEARCHING)
EXEC_LIST_HOOK(execle, WITH_ENVIRONMENT)
