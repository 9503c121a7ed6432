#include "lib/keeper/recorder/spool.h"

#include "lib/base/os.h"
#include "libfmt/record.h"

#include <errno.h>
#include <string.h>

static int append(void *context, const void *data, size_t size)
{
    mp_spool *spool = context;
    if (!MP_RESERVE(NULL, spool->waiting, spool->waiting.count + size))
        return ENOMEM;
    memcpy(spool->waiting.items + spool->waiting.count, data, size);
    spool->waiting.count += size;
    /* After a failure, the owner tries again at its own pace. */
    if (!spool->error)
        mp_spool_store(spool);
    return 0;
}

mp_sink mp_spool_sink(mp_spool *spool)
{
    return (mp_sink){append, spool};
}

/* How many of the first `most` waiting bytes are whole records. */
static size_t whole_records(const mp_spool *spool, uint64_t most)
{
    size_t size = 0;
    mp_record record;
    most = MP_LOWER(most, spool->waiting.count);
    for (size_t at = spool->stored ? 0 : MP_SIGNATURE_SIZE;
         at + MP_HEADER_SIZE <= most && mp_record_decode(spool->waiting.items + at, &record) &&
         (at += MP_HEADER_SIZE + record.stored_size) <= most;)
        size = at;
    return size;
}

void mp_spool_store(mp_spool *spool)
{
    if (spool->fd < 0 || spool->stored >= spool->room)
        return;
    size_t size = whole_records(spool, spool->room - spool->stored), done = 0;
    for (spool->error = 0; done < size && !spool->error;) {
        long count =
            mp_os_pwrite(spool->fd, spool->waiting.items + done, size - done, spool->stored + done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            spool->error = count ? errno : EIO;
    }
    if (spool->error) {
        size = whole_records(spool, done);
        mp_os_truncate(spool->fd, spool->stored + size);
    }
    if (!size)
        return;
    spool->stored += size;
    spool->waiting.count -= size;
    memmove(spool->waiting.items, spool->waiting.items + size, spool->waiting.count);
    if (!spool->waiting.count && spool->waiting.capacity > MP_MAX_PAYLOAD)
        MP_CLEAR(NULL, spool->waiting);
}

int mp_spool_read(const mp_spool *spool, void *buffer, size_t size, uint64_t offset)
{
    size_t of_file = offset < spool->stored ? (size_t)MP_LOWER(size, spool->stored - offset) : 0;
    if (of_file && mp_os_read_at(spool->fd, buffer, of_file, offset) != of_file)
        return ERANGE; /* somebody has cut it short */
    if (size > of_file)
        memcpy((uint8_t *)buffer + of_file,
               spool->waiting.items + (offset + of_file - spool->stored), size - of_file);
    return 0;
}
