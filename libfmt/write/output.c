#include "libfmt/write/output.h"

#include "libfmt/input/bulk.h"
#include "libfmt/payloads.h"
#include "libfmt/rules.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A record of DIRECT_SIZE goes to the sink with no copy. Smaller ones are gathered. */
enum { DIRECT_SIZE = 32 << 10, GATHERED_SIZE = 128 << 10 };

static int write_fd(void *fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(*(int *)fd, (const char *)data + done, size - done);
        if (wrote > 0)
            done += (size_t)wrote;
        else if (wrote == 0 || errno != EINTR)
            return wrote ? errno : EIO;
    }
    return 0;
}

mp_sink mp_fd_sink(int *fd)
{
    return (mp_sink){write_fd, fd};
}

bool mp_output_accepts(const mp_writer_options *options, const mp_sink *sink)
{
    return sink && sink->write && mp_codec_exists(options->codec) &&
           options->record_events <= MP_MAX_EVENTS && options->parity <= MP_PARITY_MOST &&
           !(options->reserved[0] | options->reserved[1] | options->reserved[2]) &&
           (!options->writer || strlen(options->writer) <= MP_MAX_TEXT);
}

void mp_output_open(mp_output *output, const mp_writer_options *options, const mp_sink *sink)
{
    output->allocator = options->allocator;
    output->sink = *sink;
    output->protection.percent = (unsigned)options->parity;
    if (!mp_compressor_open(&output->allocator, options->codec, &output->compressor))
        mp_output_fail(output, MP_NOMEM, ENOMEM);
}

void mp_output_close(mp_output *output)
{
    mp_compressor_close(&output->allocator, &output->compressor);
    MP_CLEAR(&output->allocator, output->framed);
    MP_CLEAR(&output->allocator, output->pending);
    MP_CLEAR(&output->allocator, output->unprotected);
    MP_CLEAR(&output->allocator, output->parity);
}

void mp_output_fail(mp_output *output, mp_status status, int sys_errno)
{
    if (output->error.status == MP_OK)
        output->error = (mp_error){status, sys_errno, output->segment.totals.length, NULL};
}

/* Where `size` more bytes may go, or NULL. */
static uint8_t *room(mp_output *output, mp_buffer *buffer, size_t size)
{
    if (output->error.status == MP_OK &&
        !MP_RESERVE(&output->allocator, *buffer, buffer->count + size))
        mp_output_fail(output, MP_NOMEM, ENOMEM);
    return output->error.status == MP_OK ? buffer->items + buffer->count : NULL;
}

static void gather_up_to(mp_output *output, const uint8_t *end)
{
    output->pending.count = (size_t)(end - output->pending.items);
}

static void send(mp_output *output, const uint8_t *bytes, size_t size)
{
    if (!bytes || !size || output->error.status != MP_OK)
        return;
    int error = output->sink.write(output->sink.context, bytes, size);
    if (error)
        mp_output_fail(output, MP_IO, error);
    uint8_t *kept = output->protection.percent ? room(output, &output->unprotected, size) : NULL;
    if (kept) {
        memcpy(kept, bytes, size);
        output->unprotected.count += size;
    }
}

void mp_output_send_pending(mp_output *output)
{
    send(output, output->pending.items, output->pending.count);
    output->pending.count = 0;
}

void mp_output_begin_segment(mp_output *output, const mp_writer_options *options, uint32_t streams)
{
    const char *writer = options->writer ? options->writer : "libmpfmt " MP_VERSION;
    size_t bound = strlen(writer) + MP_PAYLOAD_OVERHEAD;
    uint8_t *payload = room(output, &output->framed, bound);
    uint8_t *out = room(output, &output->pending, MP_SIGNATURE_SIZE + MP_HEADER_SIZE + bound);
    if (!payload || !out)
        return;
    size_t size = (size_t)(mp_put_file(payload, writer, 0, streams) - payload);
    uint32_t index_records = options->index_records ? options->index_records : MP_INDEX_RECORDS;
    gather_up_to(output, mp_segment_begin(&output->segment, out, payload, size, index_records));
}

const uint8_t *mp_output_frame(mp_output *output, mp_record *record, const uint8_t *raw,
                               size_t size)
{
    uint8_t *out = room(output, &output->framed, MP_HEADER_SIZE + size);
    if (!out)
        return NULL;
    mp_put_record(out, record, raw, size, &output->compressor);
    return mp_find_header(out + MP_HEADER_SIZE, record->stored_size) ? NULL : out;
}

static void append_record(mp_output *output, const mp_record *record, const uint8_t *bytes)
{
    size_t size = (size_t)mp_record_size(record);
    if (size >= DIRECT_SIZE) {
        mp_output_send_pending(output);
        send(output, bytes, size);
        size = 0;
    }
    uint8_t *out = room(output, &output->pending, size + MP_INDEX_RECORD_MAX);
    if (!out)
        return;
    memcpy(out, bytes, size);
    gather_up_to(output,
                 mp_segment_count(&output->segment, out + size, record, &output->compressor));
    if (output->pending.count >= GATHERED_SIZE)
        mp_output_send_pending(output);
}

/* Makes the records of a group from the first of the unprotected bytes. */
static void protect(mp_output *output, size_t size, bool closing)
{
    mp_buffer *bytes = &output->unprotected;
    if (output->error.status != MP_OK)
        return;
    mp_status status = mp_protect(&output->allocator, &output->protection, bytes->items, size,
                                  closing, &output->parity);
    if (status == MP_NOMEM)
        mp_output_fail(output, status, ENOMEM);
    else if (status != MP_OK) /* bytes that were made to defeat every mask go unprotected */
        output->protection.percent = 0;
    bytes->count -= size;
    memmove(bytes->items, bytes->items + size, bytes->count);
}

static void append_parity(mp_output *output)
{
    mp_record record;
    for (size_t at = 0;
         at < output->parity.count && mp_record_decode(output->parity.items + at, &record);
         at += (size_t)mp_record_size(&record))
        append_record(output, &record, output->parity.items + at);
    output->parity.count = 0;
}

static bool group_is_due(const mp_output *output)
{
    return output->error.status == MP_OK &&
           mp_protection_is_due(&output->protection, output->segment.totals.length);
}

static void append_due_groups(mp_output *output)
{
    while (group_is_due(output)) {
        mp_output_send_pending(output);
        protect(output, MP_GROUP_SIZE, false);
        append_parity(output);
    }
}

void mp_output_copy(mp_output *output, const mp_record *record, const uint8_t *bytes)
{
    append_record(output, record, bytes);
    append_due_groups(output);
}

static void load_unprotected(mp_output *output, const mp_source *file, size_t size)
{
    uint8_t *out = room(output, &output->unprotected, size);
    int error = out ? file->read(file->context, out, size, output->protection.covered) : 0;
    if (error)
        mp_output_fail(output, MP_IO, error);
    output->unprotected.count = size;
}

void mp_output_resume_parity(mp_output *output, const mp_source *file)
{
    mp_protection *protection = &output->protection;
    output->sealed_length = file->size;
    int error = protection->percent ? mp_protection_survey(protection, file) : 0;
    if (error)
        mp_output_fail(output, MP_IO, error);
    while (group_is_due(output)) {
        load_unprotected(output, file, MP_GROUP_SIZE);
        protect(output, MP_GROUP_SIZE, false);
    }
    if (!protection->percent || output->error.status != MP_OK)
        return;
    load_unprotected(output, file, (size_t)(file->size - protection->covered));
    append_parity(output);
    append_due_groups(output);
}

void mp_output_put(mp_output *output, mp_record record, const uint8_t *raw, size_t size)
{
    const uint8_t *bytes = mp_output_frame(output, &record, raw, size);
    if (bytes)
        mp_output_copy(output, &record, bytes);
    else
        mp_output_fail(output, MP_MISUSE, 0);
}

static void append_seal(mp_output *output)
{
    uint8_t *out = room(output, &output->pending, MP_INDEX_RECORD_MAX + MP_SEAL_RECORD_SIZE);
    if (out)
        gather_up_to(output, mp_segment_seal(&output->segment, out, &output->compressor));
    mp_output_send_pending(output);
}

/* The closing group ends with a seal, so that healing it makes the segment whole. */
void mp_output_seal(mp_output *output)
{
    if (!output->protection.percent || output->segment.totals.length != output->sealed_length)
        append_seal(output);
    if (!output->protection.percent)
        return;
    while (group_is_due(output)) {
        append_due_groups(output);
        append_seal(output);
    }
    protect(output, output->unprotected.count, true);
    append_parity(output);
    append_seal(output);
}
