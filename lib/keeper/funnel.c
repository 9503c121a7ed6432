#include "lib/keeper/funnel.h"

#include "lib/base/hash.h"
#include "libfmt/codecs.h"
#include "libfmt/payloads.h"
#include "libfmt/write/output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* A reader that takes nothing for so many waits is given up on, if the user asks for an end. */
enum { WAIT_MS = 200, STALLED_WAITS = 10, LARGEST_COPY = 8 << 20 };

struct mp_funnel {
    int fd, error;
    int definitions_fd; /* a copy of all but the events, to look symbols up from */
    int copy_fd;
    bool (*waiting)(void *context);
    void *context;
    const mp_brake *brake;
    mp_rights rights;
    bool begun;
    mp_output output;
};

static void add_to_copy(mp_funnel *f, const uint8_t *data, ssize_t size)
{
    if (f->copy_fd >= 0 && (lseek(f->copy_fd, 0, SEEK_END) + size > LARGEST_COPY ||
                            write(f->copy_fd, data, (size_t)size) != size)) {
        close(f->copy_fd);
        f->copy_fd = -1;
    }
}

int mp_funnel_copy(const mp_funnel *f)
{
    return f->copy_fd;
}

/* The descriptor's flags are shared with whoever opened it, so each write is made not to block by
 * asking first and writing no more than a pipe is sure to take. */
static int put(mp_funnel *f, const uint8_t *data, const uint8_t *end)
{
    add_to_copy(f, data, end - data);
    for (int waits = 0; data < end && !f->error;) {
        if (poll(&(struct pollfd){f->fd, POLLOUT, 0}, 1, WAIT_MS) <= 0) {
            if (f->waiting(f->context) && ++waits == STALLED_WAITS)
                f->error = EINTR;
            continue;
        }
        waits = 0;
        ssize_t count = write(f->fd, data, end - data < PIPE_BUF ? (size_t)(end - data) : PIPE_BUF);
        if (count >= 0)
            data += count;
        else if (errno != EINTR && errno != EAGAIN)
            f->error = errno;
        f->waiting(f->context);
    }
    return f->error;
}

static void keep_copy(mp_funnel *f, const void *bytes, size_t size)
{
    mp_sink copy = mp_fd_sink(&f->definitions_fd);
    copy.write(copy.context, bytes, size);
}

static int write_out(void *context, const void *data, size_t size)
{
    mp_funnel *f = context;
    if (!f->begun)
        keep_copy(f, data, size);
    return put(f, data, (const uint8_t *)data + size);
}

/* Nothing is held back, since someone may be watching the stream. */
static int flush(mp_funnel *f)
{
    mp_output_send_pending(&f->output);
    return f->error = f->output.error.sys_errno;
}

mp_funnel *mp_funnel_new(int fd, unsigned parity, bool will_append, bool (*waiting)(void *context),
                         void *context)
{
    mp_funnel *f = calloc(1, sizeof *f);
    if (!f)
        return NULL;
    f->fd = fd;
    f->waiting = waiting;
    f->context = context;
    f->definitions_fd = will_append ? memfd_create("mp-definitions", MFD_CLOEXEC) : -1;
    f->copy_fd = will_append ? memfd_create("mp-copy", MFD_CLOEXEC) : -1;
    mp_writer_options options = {
        .codec = MP_CODEC_NONE, .writer = "mprun " MP_VERSION, .parity = parity};
    mp_output_open(&f->output, &options, &(mp_sink){write_out, f});
    mp_output_begin_segment(&f->output, &options, 0);
    flush(f);
    f->begun = true;
    return f;
}

void mp_funnel_obey(mp_funnel *f, const mp_brake *brake)
{
    f->brake = brake;
}

static int put_record(void *context, const mp_record *record, const uint8_t *bytes)
{
    mp_funnel *f = context;
    if (record->type == MP_RECORD_STREAM || record->type == MP_RECORD_DEFINITIONS ||
        record->type == MP_RECORD_END)
        keep_copy(f, bytes, MP_HEADER_SIZE + record->stored_size);
    f->output.segment.totals.streams += record->stream && record->number == 0;
    mp_output_copy(&f->output, record, bytes);
    long delay = flush(f) == 0 && f->brake ? mp_brake_delay(f->brake, record->event_count) : 0;
    if (delay)
        nanosleep(&(struct timespec){.tv_nsec = delay}, NULL);
    return f->error;
}

typedef struct {
    mp_funnel *funnel;
    uint64_t before_exec;
} chunk_source;

/* Both copies of a header come out the same. One that cannot be read passes as it is. */
static int put_linked_record(void *context, const mp_record *record, const uint8_t *bytes)
{
    static uint8_t raw[MP_MAX_STREAM_HEADER], linked[MP_HEADER_SIZE + MP_MAX_STREAM_HEADER];
    const chunk_source *source = context;
    mp_decompressor decompressor = {0};
    mp_cursor fields;
    mp_record header = *record;
    if (source->before_exec && record->type == MP_RECORD_STREAM &&
        record->raw_size <= sizeof raw - MP_PAYLOAD_OVERHEAD &&
        mp_hash(bytes + MP_HEADER_SIZE, record->stored_size) == record->payload_hash &&
        mp_decompress(NULL, &decompressor, record, bytes + MP_HEADER_SIZE, &fields) == MP_OK) {
        uint8_t *end = mp_put_link(mempcpy(raw, fields.next, record->raw_size), MP_LINK_EXEC,
                                   source->before_exec);
        mp_put_record(linked, &header, raw, (size_t)(end - raw), NULL);
        bytes = linked;
    }
    mp_decompressor_clear(NULL, &decompressor);
    return put_record(source->funnel, &header, bytes);
}

int mp_funnel_chunk(mp_funnel *f, const uint8_t *chunk, size_t size, uint64_t before_exec)
{
    return mp_chunk_stream_records(chunk, size, put_linked_record, &(chunk_source){f, before_exec});
}

void mp_funnel_lower_rights(mp_funnel *f, mp_rights seen)
{
    mp_rights_lower(&f->rights, seen);
}

mp_rights mp_funnel_rights(const mp_funnel *f)
{
    return f->rights;
}

void mp_funnel_append(mp_funnel *f, const mp_addition *more)
{
    mp_buffer capture = f->error ? (mp_buffer){0} : mp_append_as_capture(f->definitions_fd, more);
    mp_record record;
    for (size_t at = MP_SIGNATURE_SIZE;
         at + MP_HEADER_SIZE <= capture.count && mp_record_decode(capture.items + at, &record);
         at += MP_HEADER_SIZE + record.stored_size)
        if (record.type > MP_RECORD_INDEX)
            put_record(f, &record, capture.items + at);
    free(capture.items);
}

int mp_funnel_finish(mp_funnel *f)
{
    mp_output_seal(&f->output);
    int error = flush(f);
    mp_funnel_abandon(f);
    return error;
}

void mp_funnel_abandon(mp_funnel *f)
{
    close(f->fd);
    close(f->definitions_fd);
    close(f->copy_fd);
    mp_output_close(&f->output);
    free(f);
}
