#include "libfmt/input/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

size_t mp_pool_make_room(mp_file_pool *files)
{
    size_t place = files->next_open++ % MP_OPEN_PATHS;
    if (files->open[place].file)
        close(files->open[place].fd);
    files->open[place].file = NULL;
    return place;
}

void mp_pool_keep(mp_file_pool *files, size_t place, const mp_file *file, int fd)
{
    files->open[place].file = file;
    files->open[place].fd = fd;
}

int mp_pool_open(const char *path, int flags, int *fd, struct stat *facts)
{
    do
        *fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
    while (*fd < 0 && errno == EINTR);
    if (*fd >= 0 && fstat(*fd, facts) == 0)
        return 0;
    int error = errno;
    if (*fd >= 0)
        close(*fd);
    return error ? error : EIO;
}

static int descriptor_of(mp_file_pool *files, const mp_file *file, int *fd)
{
    for (size_t i = 0; i < MP_OPEN_PATHS; i++) {
        *fd = files->open[i].fd;
        if (files->open[i].file == file)
            return 0;
    }
    size_t place = mp_pool_make_room(files);
    struct stat facts;
    /* Without O_NONBLOCK, a FIFO put in the file's place would hang the open. */
    int error = mp_pool_open(file->path, O_NONBLOCK, fd, &facts);
    if (error)
        return error;
    if (facts.st_dev != file->device || facts.st_ino != file->inode || !S_ISREG(facts.st_mode)) {
        close(*fd);
        return ESTALE;
    }
    mp_pool_keep(files, place, file, *fd);
    return 0;
}

int mp_file_read(mp_file_pool *files, const mp_file *file, void *buffer, size_t size,
                 uint64_t offset)
{
    if (offset > file->size || size > file->size - offset)
        return EINVAL;
    if (file->source.read)
        return size ? file->source.read(file->source.context, buffer, size, offset) : 0;
    int fd = file->fd;
    int error = file->path ? descriptor_of(files, file, &fd) : 0;
    for (size_t done = 0; !error && done < size;) {
        ssize_t got =
            pread(fd, (char *)buffer + done, size - done, (off_t)(file->base + offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            error = got ? errno : ESTALE;
    }
    return error;
}

void mp_pool_close_paths(mp_file_pool *files)
{
    for (size_t i = 0; i < MP_OPEN_PATHS; i++)
        mp_pool_make_room(files);
}

void mp_file_pool_close(mp_file_pool *files)
{
    mp_pool_close_paths(files);
    if (files->has_spool)
        close(files->spool);
}
