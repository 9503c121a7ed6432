#include "libfmt/input/spool.h"

#include "libfmt/input/unpack.h"
#include "libfmt/recognise.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 128 << 10 };

typedef struct {
    mp_file_pool *files;
    mp_file *file;
    bool sequential;
    uint64_t taken, written;
} copier;

/* Fills the buffer unless the input ends first. */
static int take(copier *copy, uint8_t *buffer, size_t capacity, size_t *size)
{
    if (!copy->sequential) {
        *size = (size_t)MP_LOWER(capacity, copy->file->size - copy->taken);
        copy->taken += *size;
        return mp_file_read(copy->files, copy->file, buffer, *size, copy->taken - *size);
    }
    for (*size = 0; *size < capacity;) {
        ssize_t got = read(copy->file->fd, buffer + *size, capacity - *size);
        if (got == 0)
            break;
        if (got > 0)
            *size += (size_t)got;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = copy->file->fd, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static int create_spool(mp_file_pool *files)
{
    const char *directory = secure_getenv("TMPDIR");
    char path[PATH_MAX];
    int length =
        snprintf(path, sizeof path, "%s/mp-XXXXXX", directory && *directory ? directory : "/tmp");
    if (length < 0 || (size_t)length >= sizeof path)
        return ENAMETOOLONG;
    files->spool = mkostemp(path, O_CLOEXEC);
    if (files->spool < 0)
        return errno;
    unlink(path);
    files->has_spool = true;
    return 0;
}

/* Zeros become holes, so that a wrapper full of them fills no disk. */
int mp_spool_append(mp_file_pool *files, const uint8_t *data, size_t size)
{
    int error = files->has_spool ? 0 : create_spool(files);
    size_t done = !data[0] && memcmp(data, data + 1, size - 1) == 0 ? size - 1 : 0;
    while (!error && done < size) {
        off_t offset = (off_t)(files->spool_size + done);
        ssize_t wrote = pwrite(files->spool, data + done, size - done, offset);
        if (wrote > 0)
            done += (size_t)wrote;
        else if (wrote == 0 || errno != EINTR)
            error = wrote ? errno : EIO;
    }
    files->spool_size += size;
    return error;
}

static int put(copier *copy, const uint8_t *data, size_t size)
{
    if (!copy->written && !copy->files->takes_foreign)
        copy->file->foreign = mp_recognise_foreign(data, size);
    if (copy->file->foreign || !size)
        return 0;
    copy->written += size;
    return mp_spool_append(copy->files, data, size);
}

static int copy_plain(copier *copy, uint8_t *block, size_t size)
{
    int error = put(copy, block, size);
    while (!error && !(error = take(copy, block, BLOCK, &size)) && size)
        error = put(copy, block, size);
    return error;
}

static int copy_unpacked(copier *copy, uint8_t *block, size_t size)
{
    uint8_t *unpacked = block + BLOCK;
    mp_unpacker unpacker = {.in = block, .in_size = size, .out = unpacked, .out_size = BLOCK};
    int error = mp_unpacker_begin(&unpacker, copy->file->wrapper, copy->files->allocator);
    bool ended = false;
    while (!error && !ended && !copy->file->foreign) {
        error = mp_unpacker_run(&unpacker);
        ended = unpacker.status == MP_CORRUPT;
        if (!error && !ended && unpacker.out_size) {
            unpacker.in = block;
            error = take(copy, block, BLOCK, &unpacker.in_size);
            ended = !unpacker.in_size;
        }
        if (!error && (ended || !unpacker.out_size)) {
            error = put(copy, unpacked, BLOCK - unpacker.out_size);
            unpacker.out = unpacked;
            unpacker.out_size = BLOCK;
        }
    }
    copy->file->wrapper_status = copy->file->foreign ? MP_OK : unpacker.status;
    mp_unpacker_end(&unpacker);
    return error;
}

int mp_spool_if_needed(mp_file_pool *files, mp_file *file, bool sequential)
{
    copier copy = {.files = files, .file = file, .sequential = sequential};
    uint8_t start[MP_RECOGNISED_BYTES];
    size_t size;
    int error = take(&copy, start, sizeof start, &size);
    if (error)
        return error;
    file->wrapper = mp_recognise_wrapper(start, size);
    if (!file->wrapper && !files->takes_foreign)
        file->foreign = mp_recognise_foreign(start, size);
    if (file->foreign || (!file->wrapper && !sequential))
        return 0;

    uint8_t *blocks = mp_resize(files->allocator, NULL, 2 * BLOCK);
    if (!blocks)
        return ENOMEM;
    memcpy(blocks, start, size);
    error = file->wrapper ? copy_unpacked(&copy, blocks, size) : copy_plain(&copy, blocks, size);
    mp_release(files->allocator, blocks);
    file->source = (mp_source){0};
    file->fd = files->has_spool ? files->spool : -1;
    file->base = files->spool_size - copy.written;
    file->size = copy.written;
    return error;
}
