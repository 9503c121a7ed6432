#include "libfmt/input/file.h"

#include "libfmt/input/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Frees the place of the path that was opened longest ago, and gives it. */
static size_t make_room(mp_file_pool *files)
{
    size_t place = files->next_open++ % MP_OPEN_PATHS;
    if (files->open[place].file)
        close(files->open[place].fd);
    files->open[place].file = NULL;
    return place;
}

static void keep_open(mp_file_pool *files, size_t place, const mp_file *file, int fd)
{
    files->open[place].file = file;
    files->open[place].fd = fd;
}

static int open_path(const char *path, int flags, int *fd, struct stat *facts)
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
    size_t place = make_room(files);
    struct stat facts;
    /* Without O_NONBLOCK, a FIFO put in the file's place would hang the open. */
    int error = open_path(file->path, O_NONBLOCK, fd, &facts);
    if (error)
        return error;
    if (facts.st_dev != file->device || facts.st_ino != file->inode || !S_ISREG(facts.st_mode)) {
        close(*fd);
        return ESTALE;
    }
    keep_open(files, place, file, *fd);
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
    size_t place = make_room(files);
    int fd;
    struct stat facts;
    int error = open_path(path, 0, &fd, &facts);
    if (error)
        return error;
    file->device = facts.st_dev;
    file->inode = facts.st_ino;
    file->size_on_disk = (uint64_t)facts.st_size;
    error = open_descriptor(files, file, fd, &facts);
    if (error || file->fd != fd || !S_ISREG(facts.st_mode)) {
        close(fd);
        return error;
    }
    file->path = path;
    keep_open(files, place, file, fd);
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
    return fstat(fd, &facts) == 0 ? open_descriptor(files, file, fd, &facts) : errno;
}

int mp_file_open_source(mp_file_pool *files, mp_file *file, const mp_source *source)
{
    file->source = *source;
    file->size = source->size;
    return mp_spool_if_needed(files, file, false);
}

void mp_file_pool_close(mp_file_pool *files)
{
    for (size_t i = 0; i < MP_OPEN_PATHS; i++)
        make_room(files);
    if (files->has_spool)
        close(files->spool);
}
