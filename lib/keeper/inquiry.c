#include "lib/keeper/inquiry.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/session/messages.h"
#include "lib/session/tails.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MICROSECOND = 1000, MOST_TRIES = 5, NAP_NS = 20000000 };

typedef struct {
    uint64_t keeper_address, inode;
} found_tail;

/* The process may have another root, or other mounts. */
static bool read_named_tail(uint32_t proc_id, const char *path, found_tail *tail)
{
    char root[MP_PROC_PATH_MAX], rooted[MP_PROC_PATH_MAX + PATH_MAX];
    mp_tail_constants constants;
    snprintf(rooted, sizeof rooted, "%s%s", mp_proc_path(root, proc_id, "root"), path);
    int fd = mp_os_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    if (fd < 0)
        fd = mp_os_open(rooted, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    bool is_tail = mp_os_read_at(fd, &constants, sizeof constants, 0) == sizeof constants &&
                   mp_tail_constants_sound(&constants);
    if (is_tail) {
        mp_os_read_at(fd, &tail->keeper_address, sizeof tail->keeper_address,
                      offsetof(mp_tail, search.keeper_address));
        tail->inode = mp_file_identity_of(fd).inode;
    }
    mp_os_close(fd);
    return is_tail;
}

/* `line` is of the process's list of mappings. Only root could open a tail that has no file. */
static bool is_tail(uint32_t proc_id, char *line, found_tail *tail)
{
    const char unnamed[] = "/memfd:" MP_UNNAMED_TAIL;
    char *path = strchr(line, '/'), *suffix = strrchr(line, '.');
    if (!path || !strstr(line, " rw-s "))
        return false;
    if (strncmp(path, unnamed, sizeof unnamed - 1) == 0) {
        tail->keeper_address = mp_parse_decimal(path + sizeof unnamed - 1, NULL);
        while (path > line && path[-1] == ' ')
            path--;
        tail->inode = strtoull(memrchr(line, ' ', (size_t)(path - line)), NULL, 10);
        return true;
    }
    if (!suffix || strcmp(suffix, ".tail\n") != 0)
        return false;
    suffix[strlen(".tail")] = 0;
    return read_named_tail(proc_id, path, tail);
}

/* A keeper has the tails of all its processes. The inode is then 0. */
static int find_tail(uint32_t pid, found_tail *tail)
{
    char path[MP_PROC_PATH_MAX], *line = NULL;
    uint32_t proc_id = mp_pid_living_thread(pid);
    FILE *maps = fopen(mp_proc_path(path, proc_id, "maps"), "re");
    if (!maps)
        return errno == ENOENT ? ESRCH : EACCES;
    bool found = false;
    for (size_t room = 0; getline(&line, &room, maps) > 0;) {
        uint64_t earlier = tail->inode;
        if (!is_tail(proc_id, line, tail))
            continue;
        tail->inode = found && tail->inode != earlier ? 0 : tail->inode;
        found = true;
    }
    free(line);
    fclose(maps);
    return found ? 0 : ENOENT;
}

static int connect_to_keeper(uint64_t keeper_address)
{
    for (int kind = 0; keeper_address && kind < MP_ADDRESS_KINDS; kind++) {
        struct sockaddr_un address;
        socklen_t size = mp_keeper_address(&(mp_run){.address = keeper_address},
                                           (mp_address_kind)kind, &address);
        int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (connect(fd, (struct sockaddr *)&address, size) == 0)
            return fd;
        mp_os_close(fd);
    }
    return -1;
}

static int inquire_once(mp_inquiry *result, uint32_t pid, uint64_t max_pause)
{
    static mp_files names;
    found_tail tail = {0};
    int error = find_tail(pid, &tail);
    int keeper = error ? -1 : connect_to_keeper(tail.keeper_address);
    if (keeper < 0)
        return error ? error : ECONNREFUSED;
    uint64_t most_us = MP_LOWER((max_pause + MICROSECOND - 1) / MICROSECOND, UINT32_MAX);
    mp_message message = {.kind = MP_MESSAGE_SEARCH, .value = (uint32_t)most_us};
    mp_files_clear(&names);
    mp_put_decimal(names.path, tail.inode);
    bool answered = mp_message_send(keeper, &message, &names) &&
                    recv(keeper, result, sizeof *result, 0) == sizeof *result;
    result->pinned[sizeof result->pinned - 1] = 0;
    mp_os_close(keeper);
    return answered ? 0 : EPIPE;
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
