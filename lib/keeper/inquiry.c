#include "lib/keeper/inquiry.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/session/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MILLISECOND = 1000000 };

/* `line` is of the process's list of mappings. It may have another root, or other mounts. */
static int open_if_own_tail(uint32_t proc_id, char *line, mp_tail_constants *constants)
{
    char root[MP_PROC_PATH_MAX], rooted[MP_PROC_PATH_MAX + PATH_MAX];
    char *path = strchr(line, '/'), *suffix = strrchr(line, '.');
    if (!path || !suffix || strcmp(suffix, ".tail\n") != 0 || !strstr(line, " rw-s "))
        return -1;
    suffix[strlen(".tail")] = 0;
    snprintf(rooted, sizeof rooted, "%s%s", mp_proc_path(root, proc_id, "root"), path);
    int fd = mp_os_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    if (fd < 0)
        fd = mp_os_open(rooted, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    if (mp_os_read_at(fd, constants, sizeof *constants, 0) == sizeof *constants &&
        mp_tail_constants_sound(constants))
        return fd;
    mp_os_close(fd);
    return -1;
}

static int open_tail(uint32_t pid, mp_tail_constants *constants)
{
    char path[MP_PROC_PATH_MAX], *line = NULL;
    uint32_t proc_id = mp_pid_living_thread(pid);
    FILE *maps = fopen(mp_proc_path(path, proc_id, "maps"), "re");
    if (!maps) {
        errno = errno == ENOENT ? ESRCH : EACCES;
        return -1;
    }
    int fd = -1;
    for (size_t room = 0; fd < 0 && getline(&line, &room, maps) > 0;)
        fd = open_if_own_tail(proc_id, line, constants);
    free(line);
    fclose(maps);
    errno = ENOENT;
    return fd;
}

static mp_search_words read_words(int tail)
{
    mp_search_words words = {0};
    mp_os_read_at(tail, &words, sizeof words, offsetof(mp_tail, search));
    return words;
}

/* A caller trusts only root's keeper and its own user's. */
static int call_as_owner(int tail, const mp_tail_constants *constants, uint64_t max_pause,
                         unsigned *reason, mp_files *names)
{
    const mp_search_words words = read_words(tail);
    const mp_run run = {.address = words.keeper_address, .password = words.password};
    uint32_t most_ms = (uint32_t)MP_LOWER((max_pause + MILLISECOND - 1) / MILLISECOND, UINT32_MAX);
    struct stat file;
    bool has_switched = geteuid() == 0 && fstat(tail, &file) == 0 && seteuid(file.st_uid) == 0;
    int error = mp_ask_for_search(&run, constants->stream_id, most_ms, reason, names);
    return has_switched && seteuid(0) != 0 ? errno : error;
}

int mp_inquire(mp_inquiry *result, uint32_t pid, uint64_t max_pause)
{
    static mp_files names;
    mp_tail_constants constants;
    int tail = open_tail(pid, &constants);
    if (tail < 0)
        return errno;
    int error = call_as_owner(tail, &constants, max_pause, &result->reason, &names);
    result->pause = read_words(tail).pause;
    result->origin = constants.origin;
    stpcpy(result->path, names.path);
    stpcpy(result->pinned, names.tail_path);
    mp_os_close(tail);
    return error;
}
