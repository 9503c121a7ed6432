#include "lib/tail/pointer.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* The signature has every tool take a pointer for a tail. The rest is for whoever looks inside. */
static const char HEADING[] = MP_TAIL_SIGNATURE "The capture's latest events are in this file:\n";

enum {
    HEADING_SIZE = sizeof HEADING - 1,
    SUFFIX_SIZE = sizeof MP_TAIL_SUFFIX - 1,
    ADDED_TO_NAME = 2 + MP_DECIMAL_MAX + SUFFIX_SIZE
};

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* How much of a pointer's name is part of its tail's. */
static size_t stem_size(const char *name)
{
    size_t size = strlen(name);
    return size > SUFFIX_SIZE ? MP_LOWER(size - SUFFIX_SIZE, NAME_MAX - ADDED_TO_NAME) : 0;
}

/* The directory, with its slash. NULL unless `more` bytes fit after it. */
static char *put_place(char out[PATH_MAX], const char *pointer, unsigned place, size_t more)
{
    static const char *const elsewhere[MP_TAIL_PLACES] = {NULL, "/dev/shm/", "/tmp/"};
    const char *path = place ? elsewhere[place] : pointer;
    size_t size = (size_t)(base_name(path) - path);
    return size + more < PATH_MAX ? mempcpy(out, path, size) : NULL;
}

bool mp_tail_name(char out[PATH_MAX], const char *pointer, unsigned place, uint64_t id)
{
    const char *name = base_name(pointer);
    char *end = put_place(out, pointer, place, stem_size(name) + ADDED_TO_NAME);
    if (!end)
        return false;
    end = mempcpy(stpcpy(end, "."), name, stem_size(name));
    stpcpy(mp_put_decimal(stpcpy(end, "."), id), MP_TAIL_SUFFIX);
    return true;
}

uint64_t mp_tail_parse_name(const char *name, size_t *stem)
{
    size_t size = strlen(name);
    const char *dot = size > SUFFIX_SIZE ? memrchr(name, '.', size - SUFFIX_SIZE) : NULL, *rest;
    *stem = 0;
    if (name[0] != '.' || !dot || dot == name)
        return 0;
    *stem = (size_t)(dot - name) - 1;
    uint64_t id = mp_parse_decimal(dot + 1, &rest);
    return strcmp(rest, MP_TAIL_SUFFIX) == 0 ? id : 0;
}

bool mp_pointer_write(int fd, const char *tail_path)
{
    const struct iovec parts[] = {
        {(void *)HEADING, HEADING_SIZE}, {(void *)tail_path, strlen(tail_path)}, {"\n", 1}};
    return syscall(SYS_writev, fd, parts, sizeof parts / sizeof *parts) > 0;
}

bool mp_pointer_read(int fd, char tail_path[PATH_MAX])
{
    if (mp_os_read_at(fd, tail_path, HEADING_SIZE, 0) != HEADING_SIZE ||
        memcmp(tail_path, HEADING, HEADING_SIZE) != 0)
        return false;
    size_t size = mp_os_read_at(fd, tail_path, PATH_MAX, HEADING_SIZE);
    if (!size || tail_path[size - 1] != '\n')
        return false;
    tail_path[size - 1] = 0;
    return true;
}

void mp_pointer_follow(const char *path, char tail_path[PATH_MAX])
{
    char named[PATH_MAX];
    /* Without O_NONBLOCK a FIFO of that name would hang the tool. */
    int fd = mp_os_open(path, O_RDONLY | O_NONBLOCK, 0);
    bool points = fd >= 0 && mp_pointer_read(fd, named);
    mp_os_close(fd);
    char *end = points ? put_place(tail_path, path, 0, strlen(base_name(named))) : NULL;
    if (end)
        stpcpy(end, base_name(named));
    if (!end || access(tail_path, F_OK) != 0)
        snprintf(tail_path, PATH_MAX, "%s", points ? named : path);
}

static uint64_t latest_id(const char *pointer, unsigned place)
{
    char path[PATH_MAX];
    char *end = put_place(path, pointer, place, 1);
    DIR *directory = end && stpcpy(end, ".") ? opendir(path) : NULL;
    const char *name = base_name(pointer);
    uint64_t latest = 0;
    if (!directory)
        return 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        size_t stem;
        uint64_t id = mp_tail_parse_name(entry->d_name, &stem);
        if (id > latest && stem == stem_size(name) && memcmp(entry->d_name + 1, name, stem) == 0)
            latest = id;
    }
    closedir(directory);
    return latest;
}

void mp_tail_find(const char *path, char tail_path[PATH_MAX])
{
    struct stat status;
    bool emptied = stat(path, &status) == 0 && status.st_size <= HEADING_SIZE;
    for (unsigned place = 0; emptied && place < MP_TAIL_PLACES; place++) {
        uint64_t id = latest_id(path, place);
        if (id && mp_tail_name(tail_path, path, place, id))
            return;
    }
    mp_pointer_follow(path, tail_path);
}
