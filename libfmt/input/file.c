#include "libfmt/input_file.h"

#include "libfmt/input/appending.h"
#include "libfmt/input/spool.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_descriptor(mp_file_pool *files, mp_file *file, int fd, const struct stat *facts)
{
    off_t position = S_ISREG(facts->st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;
    file->fd = fd;
    if (position >= 0) {
        file->base = (uint64_t)position;
        file->size = facts->st_size > position ? (uint64_t)(facts->st_size - position) : 0;
    }
    return mp_spool_if_needed(files, file, position < 0);
}

int mp_file_open_path(mp_file_pool *files, mp_file *file, const char *path)
{
    size_t place = mp_pool_make_room(files);
    int fd;
    struct stat facts;
    int error = mp_pool_open(path, 0, &fd, &facts);
    if (error)
        return error;
    mp_await_append(fd, &facts);
    file->device = facts.st_dev;
    file->inode = facts.st_ino;
    file->size_on_disk = (uint64_t)facts.st_size;
    error = open_descriptor(files, file, fd, &facts);
    if (error || file->fd != fd || !S_ISREG(facts.st_mode)) {
        close(fd);
        return error;
    }
    file->path = path;
    mp_pool_keep(files, place, file, fd);
    return 0;
}

int mp_file_grow(mp_file *file, const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno;
    uint64_t size = (uint64_t)facts.st_size;
    if (facts.st_dev != file->device || facts.st_ino != file->inode || size < file->size_on_disk ||
        (!file->path && size != file->size_on_disk))
        return ESTALE;
    if (file->path)
        file->size = file->size_on_disk = size;
    return 0;
}

void mp_file_move(mp_file_pool *files, const mp_file *file, mp_file *to)
{
    *to = *file;
    for (size_t i = 0; i < MP_OPEN_PATHS; i++)
        if (files->open[i].file == file)
            files->open[i].file = to;
}

void mp_file_close(mp_file_pool *files, mp_file *file)
{
    for (size_t i = 0; i < MP_OPEN_PATHS; i++) {
        if (files->open[i].file == file) {
            close(files->open[i].fd);
            files->open[i].file = NULL;
        }
    }
    *file = (mp_file){0};
}

int mp_file_open_fd(mp_file_pool *files, mp_file *file, int fd)
{
    struct stat facts;
    if (fstat(fd, &facts) != 0)
        return errno;
    mp_await_append(fd, &facts);
    return open_descriptor(files, file, fd, &facts);
}

int mp_file_open_source(mp_file_pool *files, mp_file *file, const mp_source *source)
{
    file->source = *source;
    file->size = source->size;
    return mp_spool_if_needed(files, file, false);
}
