#include "capture/successor.h"

#include "capture/descriptors.h"
#include "capture/record.h"
#include "libfmt/os.h"
#include "libsession/messages.h"
#include "libsession/programs.h"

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
    bool own = mp_may_lock();
    if (own)
        mp_descriptors_lock();
    mp_tell_keeper(&mp_process.run, MP_MESSAGE_STARTING, (uint32_t)pid, NULL);
    if (own)
        mp_descriptors_unlock();
    errno = error;
}

static bool is_wanted(void)
{
    return !mp_process.settings.only &&
           (!mp_process.settings.no_children || (uint64_t)getpid() == mp_process.run.first_pid);
}

static mp_obstacle examine(const char *name, bool searching, bool preloaded)
{
    char text[PATH_MAX + MP_OBSTACLE_TEXT_MAX];
    if (!mp_program_find(text, name, searching))
        return MP_OBSTACLE_NONE;
    /* A child of vfork has descriptors of its own, and its parent's stream. */
    bool own = mp_may_lock();
    if (own)
        mp_descriptors_lock();
    mp_obstacle obstacle = preloaded ? mp_program_obstacle(text) : MP_OBSTACLE_ENVIRONMENT;
    bool noted = obstacle && is_wanted();
    bool stored = own && mp_mode_now() == MP_MODE_RECORDING;
    stpcpy(text + strlen(text), mp_obstacle_text(obstacle));
    if (noted && !stored)
        mp_tell_keeper_note(&mp_process.run, text);
    if (own)
        mp_descriptors_unlock();
    if (noted && stored)
        mp_record_text(MP_EVENT_NOTE, 0, text);
    return obstacle;
}

size_t mp_successor_examine(const char *name, bool searching, char *const *environment)
{
    const char *libraries = environment ? mp_find_variable(environment, PRELOAD) : NULL;
    bool preloaded = libraries && strstr(libraries, MP_LIBRARY_NAME);
    /* Without mprun, the library may have come by another way than that variable. */
    if (!name || (!preloaded && !mp_process.run.keeper_pid))
        return 0;
    int error = errno;
    mp_obstacle obstacle = examine(name, searching, preloaded);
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
