#include "libfmt/payloads.h"

#include "lib/base/bytes.h"
#include "libfmt/fields.h"

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

static uint8_t *put_number(uint8_t *out, uint8_t tag, uint64_t value)
{
    if (!value)
        return out;
    uint8_t *end = mp_put_uvar(out + 2, value);
    out[0] = tag;
    out[1] = (uint8_t)(end - out - 2);
    return end;
}

static uint8_t *put_text(uint8_t *out, uint8_t tag, const char *text)
{
    size_t size = length_of(text);
    return size ? mp_put_blob(mp_put_uvar(out, tag), text, size) : out;
}

uint8_t *mp_put_file(uint8_t *out, const char *writer, uint64_t id, uint32_t streams)
{
    out = put_text(out, MP_FIELD_WRITER, writer);
    out = put_number(out, MP_FIELD_FILE_ID, id);
    return put_number(out, MP_FIELD_STREAMS, streams);
}

uint8_t *mp_put_ending(uint8_t *out, mp_end_reason reason, uint32_t code)
{
    return put_number(put_number(out, MP_FIELD_REASON, reason), MP_FIELD_CODE, code);
}

uint8_t *mp_put_missing(uint8_t *out, uint32_t count, uint64_t witness)
{
    return put_number(put_number(out, MP_FIELD_MISSING_COUNT, count), MP_FIELD_WITNESS, witness);
}

size_t mp_stream_header_bound(const mp_stream_header *header)
{
    enum { FIELD_BOUND = 2 + MP_MAX_UVAR, ARGUMENT_BOUND = 4 };
    size_t size = MP_FIELD_SOURCE * FIELD_BOUND + length_of(header->host) +
                  length_of(header->boot_id) + length_of(header->executable) +
                  length_of(header->source);
    for (size_t i = 0; i < header->argument_count; i++)
        size += ARGUMENT_BOUND + length_of(header->arguments[i]);
    return size;
}

uint8_t *mp_put_argument(uint8_t *out, const char *argument, size_t size)
{
    return mp_put_blob(mp_put_uvar(out, MP_FIELD_ARGUMENT), argument, size);
}

uint8_t *mp_put_link(uint8_t *out, mp_link link, uint64_t stream)
{
    return put_number(put_number(out, MP_FIELD_LINK, link), MP_FIELD_LINKED_STREAM, stream);
}

uint8_t *mp_put_stream_header(uint8_t *out, const mp_stream_header *header)
{
    out = put_number(out, MP_FIELD_PID, header->pid);
    out = put_number(out, MP_FIELD_PARENT_PID, header->parent_pid);
    out = put_number(out, MP_FIELD_START, header->start);
    out = put_number(out, MP_FIELD_ORIGIN, header->origin);
    out = put_number(out, MP_FIELD_MONOTONIC_ORIGIN, header->monotonic_origin);
    out = put_number(out, MP_FIELD_TICK, header->tick);
    out = put_text(out, MP_FIELD_HOST, header->host);
    out = put_text(out, MP_FIELD_BOOT_ID, header->boot_id);
    out = put_text(out, MP_FIELD_EXECUTABLE, header->executable);
    for (size_t i = 0; i < header->argument_count; i++)
        out = mp_put_argument(out, header->arguments[i], length_of(header->arguments[i]));
    out = mp_put_link(out, header->link, header->linked_stream);
    out = put_number(out, MP_FIELD_FORK_TOKEN, header->fork_token);
    out = put_number(out, MP_FIELD_FLAGS, header->flags);
    out = put_number(out, MP_FIELD_PAGE_SIZE, header->page_size);
    out = put_number(out, MP_FIELD_SAMPLE_INTERVAL, header->sample_interval);
    out = put_number(out, MP_FIELD_MINIMUM_LIFETIME, header->minimum_lifetime);
    out = put_number(out, MP_FIELD_RANK, header->rank_plus_one);
    return put_text(out, MP_FIELD_SOURCE, header->source);
}

uint8_t *mp_put_run(uint8_t *out, uint8_t table, uint32_t first_id, size_t size)
{
    *out++ = table;
    return mp_put_uvar(mp_put_uvar(out, first_id), size);
}

uint8_t *mp_put_module(uint8_t *out, const mp_module *module)
{
    out = mp_put_blob(out, module->path, length_of(module->path));
    out = mp_put_blob(out, module->build_id, module->build_id_size);
    return mp_put_uvar(out, module->bias);
}

uint8_t *mp_put_frame(uint8_t *out, const mp_frame *frame)
{
    bool by_address = frame->kind == MP_FRAME_NATIVE || frame->kind == MP_FRAME_INTERPRETER;
    bool by_name = frame->kind == MP_FRAME_PYTHON || frame->kind == MP_FRAME_NAMED;
    out = mp_put_uvar(out, frame->kind);
    out = mp_put_uvar(out, by_address ? frame->module : by_name ? frame->function : 0);
    out = mp_put_uvar(out, by_address ? frame->address : by_name ? frame->file : 0);
    return mp_put_uvar(out, by_name ? frame->line : 0);
}

uint8_t *mp_put_stack(uint8_t *out, uint32_t id, uint32_t parent, uint32_t frame)
{
    return mp_put_uvar(mp_put_uvar(out, id - parent), frame);
}
