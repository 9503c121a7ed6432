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
#include <time.h>

enum { MICROSECOND = 1000, MOST_TRIES = 5, NAP_NS = 20000000 };

/* `line` is of the process's list of mappings. It may have another root, or other mounts. */
static int open_if_tail(uint32_t proc_id, char *line, mp_tail_constants *constants)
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
    /* A keeper has the tails of all its processes, and stands for the oldest. */
    int fd = -1;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        mp_tail_constants its;
        int next = open_if_tail(proc_id, line, &its);
        bool is_better =
            next >= 0 && (fd < 0 || its.owner.start_ticks < constants->owner.start_ticks);
        mp_os_close(is_better ? fd : next);
        fd = is_better ? next : fd;
        *constants = is_better ? its : *constants;
    }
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
    uint32_t most_us = (uint32_t)MP_LOWER((max_pause + MICROSECOND - 1) / MICROSECOND, UINT32_MAX);
    struct stat file;
    bool has_switched = geteuid() == 0 && fstat(tail, &file) == 0 && seteuid(file.st_uid) == 0;
    int error = mp_ask_for_search(&run, constants->stream_id, most_us, reason, names);
    return has_switched && seteuid(0) != 0 ? errno : error;
}

static int inquire_once(mp_inquiry *result, uint32_t pid, uint64_t max_pause)
{
    static mp_files names;
    mp_tail_constants constants = {0};
    int tail = open_tail(pid, &constants);
    if (tail < 0)
        return errno;
    int error = call_as_owner(tail, &constants, max_pause, &result->reason, &names);
    result->pause = read_words(tail).pause;
    result->pid = constants.owner.pid;
    result->origin = constants.origin;
    stpcpy(result->path, names.path);
    stpcpy(result->pinned, names.tail_path);
    mp_os_close(tail);
    return error;
}

/* The process may be just between two files. */
int mp_inquire(mp_inquiry *result, uint32_t pid, uint64_t max_pause)
{
    for (int tries = 1;; tries++) {
        int error = inquire_once(result, pid, max_pause);
        bool may_pass =
            error ? error == ENOENT || error == EPIPE : result->reason == MP_SKIPPED_NO_KEEPER;
        if (!may_pass || tries == MOST_TRIES)
            return error;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}
