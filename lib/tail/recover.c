#include "lib/tail/recover.h"

#include "lib/base/os.h"
#include "lib/tail/drain.h"
#include "lib/tail/owner.h"
#include "lib/tail/space.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

/* Without O_NONBLOCK a FIFO of that name would hang the tool. */
static int open_tail(const char *path)
{
    char tail_path[PATH_MAX];
    mp_tail_find(path, tail_path);
    return mp_os_open(tail_path, O_RDONLY | O_NONBLOCK, 0);
}

static bool has_writer(int fd, const mp_owner *owner)
{
    /* On overlay file systems the lock may go with the writer's descriptor, not its mapping. */
    return (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) || mp_owner_alive(owner);
}

mp_tail_facts mp_tail_inspect(const char *tail_path)
{
    int fd = open_tail(tail_path);
    if (fd < 0) {
        bool absent = access(tail_path, F_OK) != 0 &&
                      (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG);
        return (mp_tail_facts){.condition = absent ? MP_TAIL_ABSENT : MP_TAIL_UNUSABLE};
    }
    mp_tail_facts facts = {.condition = MP_TAIL_UNUSABLE};
    mp_tail_constants constants;
    uint32_t write_errno;
    if (mp_os_read_at(fd, &constants, sizeof constants, 0) == sizeof constants &&
        mp_tail_constants_sound(&constants) &&
        mp_os_read_at(fd, &write_errno, sizeof write_errno, offsetof(mp_tail, write_errno)) ==
            sizeof write_errno)
        facts = (mp_tail_facts){has_writer(fd, &constants.owner) ? MP_TAIL_LIVE : MP_TAIL_ORPHANED,
                                constants.file_id, constants.stream_id, constants.owner.pid,
                                (int)(write_errno & 0xfff)};
    mp_os_close(fd);
    return facts;
}

typedef struct {
    mp_drain drain;
    mp_drain_scratch scratch;
    const mp_sink *sink;
    int sink_error;
} tail_recovery;

static int pass_record(void *context, const mp_record *record, const uint8_t *bytes)
{
    const mp_sink *sink = ((tail_recovery *)context)->sink;
    return sink->write(sink->context, bytes, MP_HEADER_SIZE + record->stored_size);
}

static int pass_chunk(void *context, const uint8_t *chunk, size_t size, uint64_t offset)
{
    (void)offset;
    tail_recovery *f = context;
    f->sink_error = mp_chunk_stream_records(chunk, size, pass_record, f);
    return f->sink_error ? EAGAIN : 0;
}

static mp_error run_recovery(tail_recovery *f, mp_tail *tail, const mp_sink *sink)
{
    f->sink = sink;
    mp_drain *drain = &f->drain;
    drain->tail = tail;
    drain->party = MP_PARTY_OUTSIDE;
    drain->output = (mp_drain_output){.write = pass_chunk, .context = f};
    drain->scratch = &f->scratch;
    drain->recovering = true;
    if (!mp_drain_attach(drain))
        return (mp_error){.status = MP_CORRUPT};

    mp_tail_fill_holes(tail, &drain->state);

    /* The capture at hand may be an earlier copy, so give the last chunk even if it was written.
     * Its records have their own hashes. */
    const mp_drain_state *state = &drain->state;
    pass_chunk(f, tail->slots[drain->commit % (2 * MP_PARTIES)].chunk, state->chunk_size, 0);
    atomic_store(&tail->written, state->generation);

    mp_drain_goal goal = {.now = state->synchronised,
                          .everything = true,
                          .end = true,
                          .ending = mp_tail_expected_ending(tail)};
    mp_drain_result result = f->sink_error ? MP_DRAIN_BLOCKED : mp_drain_run(drain, &goal);
    if (f->sink_error)
        return (mp_error){.status = MP_IO, .sys_errno = f->sink_error};
    return (mp_error){.status = result == MP_DRAIN_ENDED ? MP_OK : MP_CORRUPT};
}

static const mp_error NO_MEMORY = {.status = MP_NOMEM, .sys_errno = ENOMEM};

mp_error mp_tail_recover_copy(void *tail, const mp_sink *sink)
{
    tail_recovery *f = mp_os_map(sizeof *f, -1);
    mp_error error = f ? run_recovery(f, tail, sink) : NO_MEMORY;
    mp_os_unmap(f, sizeof *f);
    return error;
}

/* A tail that was cut short is given zeros. */
mp_error mp_tail_recover(const char *tail_path, const mp_sink *sink)
{
    int fd = open_tail(tail_path);
    if (fd < 0)
        return (mp_error){.status = MP_IO, .sys_errno = errno};
    mp_tail *copy = mp_os_map(sizeof *copy, -1);
    mp_error error = NO_MEMORY;
    errno = 0;
    if (copy && mp_os_read_at(fd, copy, sizeof *copy, 0) < sizeof *copy && errno)
        error = (mp_error){.status = MP_IO, .sys_errno = errno};
    else if (copy)
        error = mp_tail_recover_copy(copy, sink);
    mp_os_unmap(copy, sizeof *copy);
    mp_os_close(fd);
    return error;
}
