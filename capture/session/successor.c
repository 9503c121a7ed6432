#include "capture/session/successor.h"

#include "capture/base/descriptors.h"
#include "capture/record/caveats.h"
#include "capture/session/stream.h"
#include "capture/session/visits.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"
#include "lib/session/presence.h"
#include "lib/session/programs.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD"

const char *mp_successor_path(char room[PATH_MAX], int fd, const char *name)
{
    if (!name || fd < 0 || name[0] == '/')
        return name;
    int error = errno;
    char link[MP_PROC_PATH_MAX];
    mp_put_decimal(stpcpy(link, "/proc/thread-self/fd/"), (uint64_t)fd);
    ssize_t size = readlink(link, room, PATH_MAX - 1);
    room[size > 0 ? size : 0] = 0;
    /* A file that is deleted, or only in memory, has no better name. */
    if (access(room, F_OK) != 0)
        stpcpy(room, link);
    errno = error;
    if (strlen(room) + strlen(name) + 2 > PATH_MAX)
        return NULL;
    stpcpy(stpcpy(room + strlen(room), *name ? "/" : ""), name);
    return room;
}

void mp_successor_announce(pid_t pid)
{
    if (!mp_process.run.keeper_pid || mp_process.settings.no_children)
        return;
    int error = errno;
    if (!mp_presence_announce((uint32_t)(pid ? pid : getpid()))) {
        bool own = mp_may_lock();
        if (own)
            mp_descriptors_lock();
        mp_tell_keeper(&mp_process.run, MP_MESSAGE_STARTING, (uint32_t)pid, NULL);
        if (own)
            mp_descriptors_unlock();
    }
    errno = error;
}

/* Without mprun, the library may have come by another way than the variable. */
static bool came_by_variable;

__attribute__((constructor)) static void note_way_in(void)
{
    const char *libraries = environ ? mp_find_variable(environ, PRELOAD) : NULL;
    came_by_variable = libraries && strstr(libraries, MP_LIBRARY_NAME);
}

/* What the user has left out on purpose needs no word. Nor does the C library's small, static
 * ldconfig, which Python runs to find a library. */
static bool is_wanted(const char *name, mp_succession how)
{
    const mp_settings *settings = &mp_process.settings;
    const char *slash = strrchr(name, '/');
    bool is_first = !(how & MP_IN_CHILD) && (uint64_t)getpid() == mp_process.run.first_pid;
    const char *program = slash ? slash + 1 : name;
    return (settings->only ? strcmp(program, settings->only) == 0
                           : strncmp(program, "ldconfig", strlen("ldconfig")) != 0) &&
           (!settings->no_children || is_first);
}

/* A library that is named without a directory is the loader's to find. */
static bool can_read_library(const char *libraries)
{
    char path[512]; /* not more, since a signal handler's stack may be small */
    const char *start = strstr(libraries, MP_LIBRARY_NAME), *end = start + strcspn(start, ": ");
    while (start > libraries && !strchr(": ", start[-1]))
        start--;
    if (*start != '/' || (size_t)(end - start) >= sizeof path)
        return true;
    *(char *)mempcpy(path, start, (size_t)(end - start)) = 0;
    /* EPERM comes from filters that do not know the call. */
    return faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0 || errno == EPERM;
}

static mp_obstacle find_obstacle(char path[PATH_MAX], char *const *environment,
                                 const char *libraries)
{
    if (!libraries)
        return MP_OBSTACLE_ENVIRONMENT;
    mp_obstacle obstacle = mp_program_obstacle(path);
    if (!obstacle && !can_read_library(libraries))
        return MP_OBSTACLE_LIBRARY;
    return obstacle || mp_find_variable(environment, MP_RUN_VARIABLE) ? obstacle : MP_OBSTACLE_RUN;
}

/* The keeper stores the note where no stream of this process can. Outside a window it is only for
 * the user to read. */
static void leave_note(const char *text, bool may_lock)
{
    mp_mode mode = mp_mode_now();
    bool paused = mode == MP_MODE_PAUSED || mode == MP_MODE_DELAYED;
    bool stored = false;
    if (may_lock && !paused) {
        mp_record_text(MP_EVENT_NOTE, MP_NOTE_PROCESS, text);
        if (mp_mode_now() == MP_MODE_RECORDING)
            return;
    } else if (!paused) {
        stored = mp_caveats_leave_note(text);
    }
    if (may_lock)
        mp_descriptors_lock();
    (paused || stored ? mp_tell_keeper_note : mp_tell_keeper_omission)(&mp_process.run, text);
    if (may_lock)
        mp_descriptors_unlock();
}

/* In a sandbox the next program may have no way to be recorded, nor to say so. This one still has
 * the keeper's page. */
static void count_if_cut_off(void)
{
    const mp_run *run = &mp_process.run;
    if (!mp_presence_page || mp_presence_is_in_sight(run) ||
        mp_tell_keeper(run, MP_MESSAGE_LOOK, 0, NULL))
        return;
    int error = errno;
    if (mp_stream_may_create_files())
        mp_presence_note_unwatched();
    else
        mp_presence_count_failure(error);
}

/* `libraries` is NULL unless ours is among them. */
static mp_obstacle examine(const char *name, mp_succession how, char *const *environment,
                           const char *libraries)
{
    char text[PATH_MAX + MP_OBSTACLE_TEXT_MAX];
    if (!mp_program_find(text, name, how & MP_BY_SEARCH))
        return MP_OBSTACLE_NONE;
    /* A child of vfork has descriptors of its own, and its parent's stream. */
    bool own = mp_may_lock();
    if (own)
        mp_descriptors_lock();
    mp_obstacle obstacle = find_obstacle(text, environment, libraries);
    if (!obstacle && is_wanted(name, how))
        count_if_cut_off();
    if (own)
        mp_descriptors_unlock();
    stpcpy(text + strlen(text), mp_obstacle_text(obstacle));
    if (obstacle && is_wanted(name, how))
        leave_note(text, own);
    return obstacle;
}

size_t mp_successor_examine(const char *name, mp_succession how, char *const *environment)
{
    const char *libraries = environment ? mp_find_variable(environment, PRELOAD) : NULL;
    bool preloaded = libraries && strstr(libraries, MP_LIBRARY_NAME);
    if (!name || (!preloaded && !came_by_variable))
        return 0;
    int error = errno;
    mp_obstacle obstacle = examine(name, how, environment, preloaded ? libraries : NULL);
    errno = error;
    if (!preloaded || !mp_obstacle_forbids_preload(obstacle))
        return 0;
    size_t count = 0;
    while (environment[count])
        count++;
    return (count + 1) * sizeof *environment + sizeof PRELOAD "=" + strlen(libraries) + 1;
}

/* False if no library is left. */
static bool list_other_libraries(char *entry, const char *libraries)
{
    char *first = stpcpy(entry, PRELOAD "="), *end = first;
    for (size_t size; *libraries; libraries += size + (libraries[size] != 0)) {
        size = strcspn(libraries, ": ");
        if (size && !memmem(libraries, size, MP_LIBRARY_NAME, strlen(MP_LIBRARY_NAME)))
            end = mempcpy(stpcpy(end, end == first ? "" : ":"), libraries, size);
    }
    *end = 0;
    return end != first;
}

char *const *mp_environment_without_library(void *room, char *const *environment)
{
    char **end = room;
    size_t count = 0;
    for (; environment[count]; count++)
        if (strncmp(environment[count], PRELOAD "=", strlen(PRELOAD "=")) != 0)
            *end++ = environment[count];
    char *entry = (char *)((char **)room + count + 1);
    if (list_other_libraries(entry, mp_find_variable(environment, PRELOAD)))
        *end++ = entry;
    *end = NULL;
    return room;
}
