#include "lib/keeper/outcome.h"

#include "lib/base/os.h"
#include "lib/keeper/untrusted.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Opens the file for each read, since a run can have more files than mprun may have descriptors. */
static int read_foreign(void *context, void *buffer, size_t size, uint64_t offset)
{
    const mp_outcome *file = context;
    int fd = mp_open_if_same_file(file->path, file->identity, O_RDONLY);
    int error = fd < 0 ? errno : mp_os_read_at(fd, buffer, size, offset) == size ? 0 : EIO;
    mp_os_close(fd);
    return error;
}

bool mp_outcome_is_displaced(const mp_outcome *file)
{
    struct stat status;
    return file->path && stat(file->path, &status) == 0 && status.st_ino != file->identity.inode;
}

bool mp_outcome_add_to_reader(mp_outcome *file, mp_reader *reader)
{
    if (!file->path || mp_outcome_is_displaced(file))
        return false;
    if (!file->foreign)
        return mp_reader_add_path(reader, file->path) == MP_OK;
    struct stat status;
    if (stat(file->path, &status) != 0)
        return false;
    mp_source source = {read_foreign, file, (uint64_t)status.st_size};
    return mp_reader_add_source(reader, &source, file->path) == MP_OK;
}
