/* Gathers a stream's definitions into records, and writes each record twice (format.md, 4.3). */
#include "lib/base/bytes.h"
#include "libfmt/payloads.h"
#include "libfmt/write/writer_state.h"

#include <errno.h>

enum { RECORD_SIZE = 64 << 10, MOST_AWAITING_COPY = 256 << 10 };

void mp_writer_put_twice(mp_writer *writer, uint8_t type, const mp_buffer *payload)
{
    mp_writer_put(writer, type, payload->items, payload->count);
    mp_second_copy copy = {writer->output.segment.totals.length + MP_SECOND_COPY_DISTANCE,
                           payload->count, type};
    uint8_t *out = mp_writer_room(writer, &writer->copy_bytes, payload->count);
    if (out && MP_PUSH(writer->allocator, writer->copies, copy)) {
        memcpy(out, payload->items, payload->count);
        writer->copy_bytes.count += payload->count;
    } else {
        mp_output_fail(&writer->output, MP_NOMEM, ENOMEM);
    }
}

void mp_writer_put_copies(mp_writer *writer, bool all)
{
    mp_buffer *bytes = &writer->copy_bytes;
    size_t done = 0, used = 0;
    for (; done < writer->copies.count; done++) {
        const mp_second_copy *copy = &writer->copies.items[done];
        if (!all && writer->output.segment.totals.length < copy->due &&
            bytes->count - used - copy->size <= MOST_AWAITING_COPY)
            break;
        mp_writer_put(writer, copy->type, bytes->items + used, copy->size);
        used += copy->size;
    }
    if (!done)
        return;
    bytes->count -= used;
    memmove(bytes->items, bytes->items + used, bytes->count);
    writer->copies.count -= done;
    memmove(writer->copies.items, writer->copies.items + done,
            writer->copies.count * sizeof *writer->copies.items);
}

static void close_run(mp_writer *writer, uint8_t table)
{
    mp_open_run *run = &writer->runs[table];
    size_t size = run->entries.count;
    uint8_t *out =
        size ? mp_writer_room(writer, &writer->definitions, MP_PAYLOAD_OVERHEAD + size) : NULL;
    if (out) {
        out = mp_put_run(out, table, (uint32_t)run->first_id, size);
        memcpy(out, run->entries.items, size);
        mp_fill_to(&writer->definitions, out + size);
    }
    run->entries.count = 0;
    run->next_id = 0;
}

void mp_writer_put_definitions(mp_writer *writer)
{
    for (int table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++)
        close_run(writer, (uint8_t)table);
    if (!writer->definitions.count)
        return;
    mp_writer_put_twice(writer, MP_RECORD_DEFINITIONS, &writer->definitions);
    writer->definitions.count = 0;
    mp_writer_put_copies(writer, false);
}

/* Gives the place for an entry. `verdict` is what its values have been found to be. */
static mp_status begin_entry(mp_writer *writer, uint8_t table, uint32_t id, mp_status verdict,
                             const char *text, uint8_t **out)
{
    *out = NULL;
    mp_status status = mp_writer_require(writer, true);
    if (status != MP_OK)
        return status;
    if (!id || verdict != MP_OK)
        return mp_writer_refuse(writer, id ? verdict : MP_MISUSE);
    mp_open_run *run = &writer->runs[table];
    if (writer->definitions.count + run->entries.count >= RECORD_SIZE)
        mp_writer_put_definitions(writer);
    if (id != run->next_id) {
        close_run(writer, table);
        run->first_id = id;
    }
    run->next_id = (uint64_t)id + 1;
    *out = mp_writer_room(writer, &run->entries, MP_PAYLOAD_OVERHEAD + (text ? strlen(text) : 0));
    return mp_writer_status(writer);
}

mp_status mp_writer_string(mp_writer *writer, uint32_t id, const char *text)
{
    uint8_t *out;
    mp_status status =
        begin_entry(writer, MP_TABLE_STRING, id, mp_text_fits(text) ? MP_OK : MP_LIMIT, text, &out);
    if (out)
        mp_fill_to(&writer->runs[MP_TABLE_STRING].entries,
                   mp_put_blob(out, text, text ? strlen(text) : 0));
    return status;
}

mp_status mp_check_module(const mp_module *module)
{
    bool fits = mp_text_fits(module->path) && module->build_id_size <= sizeof module->build_id;
    return fits ? MP_OK : MP_LIMIT;
}

mp_status mp_writer_module(mp_writer *writer, uint32_t id, const mp_module *module)
{
    uint8_t *out;
    mp_status status =
        begin_entry(writer, MP_TABLE_MODULE, id, mp_check_module(module), module->path, &out);
    if (out)
        mp_fill_to(&writer->runs[MP_TABLE_MODULE].entries, mp_put_module(out, module));
    return status;
}

mp_status mp_writer_frame(mp_writer *writer, uint32_t id, const mp_frame *frame)
{
    uint8_t *out;
    mp_status verdict = (unsigned)frame->kind <= MP_FRAME_CUT ? MP_OK : MP_MISUSE;
    mp_status status = begin_entry(writer, MP_TABLE_FRAME, id, verdict, NULL, &out);
    if (out)
        mp_fill_to(&writer->runs[MP_TABLE_FRAME].entries, mp_put_frame(out, frame));
    return status;
}

mp_status mp_writer_stack(mp_writer *writer, uint32_t id, uint32_t parent, uint32_t frame)
{
    uint8_t *out;
    mp_status status =
        begin_entry(writer, MP_TABLE_STACK, id, parent < id ? MP_OK : MP_MISUSE, NULL, &out);
    if (out)
        mp_fill_to(&writer->runs[MP_TABLE_STACK].entries, mp_put_stack(out, id, parent, frame));
    return status;
}
