#include "tests/support/reading.h"

#include "libfmt/evidence.h"

#include <inttypes.h>
#include <string.h>

/* Deeper stacks are cut short, so that a transcript stays in proportion to its events. */
enum { FRAMES_SHOWN = 8, TEXT_SHOWN = 64 };

static mp_reader *open_blobs(blob *files, size_t count, reading_mode mode, bool heals)
{
    mp_reader *reader;
    MUST(mp_reader_new(&(mp_reader_options){.use_index = mode == READ_BY_INDEX}, &reader));
    if (!heals)
        mp_reader_never_heal(reader);
    for (size_t i = 0; i < count; i++) {
        mp_source source = blob_source(&files[i]);
        mp_status status = mp_reader_add_source(reader, &source, "blob");
        REQUIRE(status == MP_OK || (status >= MP_UNSUPPORTED && status <= MP_LIMIT));
    }
    MUST(mp_reader_start(reader));
    if (mode == READ_VERIFIED)
        MUST(mp_reader_verify(reader));
    return reader;
}

mp_reader *read_blobs(blob *files, size_t count, reading_mode mode)
{
    return open_blobs(files, count, mode, true);
}

mp_reader *read_blobs_unhealed(blob *files, size_t count, reading_mode mode)
{
    return open_blobs(files, count, mode, false);
}

mp_error verdict_of(blob *file)
{
    mp_reader *reader = read_blobs(file, 1, READ_VERIFIED);
    mp_error verdict = mp_reader_input(reader, 0)->verdict;
    mp_reader_free(reader);
    return verdict;
}

static void print_text(blob *text, const char *value)
{
    blob_append(text, " '", 2);
    for (size_t i = 0; value && value[i] && i < TEXT_SHOWN; i++) {
        const char digits[] = "0123456789abcdef";
        blob_append(text, (char[]){digits[(uint8_t)value[i] >> 4], digits[value[i] & 15]}, 2);
    }
}

static mp_status print_frame(mp_reader *reader, size_t stream, uint32_t id, blob *text)
{
    mp_frame frame = {0};
    mp_reader_frame(reader, stream, id, &frame);
    const mp_module *module = mp_reader_module(reader, stream, frame.module);
    blob_print(text, " < %d %" PRIu64 " %" PRIu32, frame.kind, frame.address, frame.line);
    print_text(text, module ? module->path : mp_reader_string(reader, stream, frame.function));
    print_text(text, mp_reader_string(reader, stream, frame.file));
    const mp_symbol *symbols;
    size_t count = 0;
    mp_status status =
        module ? mp_reader_symbols(reader, module, frame.address, &symbols, &count) : MP_END;
    for (size_t i = 0; i < count && i < FRAMES_SHOWN; i++) {
        print_text(text, symbols[i].function);
        print_text(text, symbols[i].file);
        blob_print(text, " %" PRIu32, symbols[i].line);
    }
    return status == MP_END ? MP_OK : status;
}

static mp_status print_event(mp_reader *reader, size_t stream, const mp_event *event, blob *text)
{
    blob_print(text,
               "%s %zu %" PRIu64 " %" PRIu32 " %d %d %" PRIu64 " %" PRIu64 " %" PRIu32 " %" PRIu64
               " %" PRIu64,
               event->type >= MP_EVENT_START ? "bound" : "event", stream + 1, event->time,
               event->tid, event->type, event->kind, event->address, event->size, event->stack,
               event->weight, event->value);
    mp_status status = mp_reader_load_definitions(reader, stream);
    print_text(text, mp_reader_string(reader, stream, event->text));
    uint32_t stack = event->stack, frame;
    for (int depth = 0; status == MP_OK && depth < FRAMES_SHOWN &&
                        mp_reader_stack(reader, stream, stack, &stack, &frame);
         depth++)
        status = print_frame(reader, stream, frame, text);
    blob_append(text, "\n", 1);
    return status;
}

static void print_stream(const mp_stream *stream, blob *text)
{
    const mp_stream_header *header = &stream->header;
    blob_print(text, "stream %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu32 " %" PRIu32, header->id,
               header->start, header->origin, header->pid, stream->ending.code);
    print_text(text, header->executable);
    for (size_t i = 0; i < header->argument_count && i < FRAMES_SHOWN; i++)
        print_text(text, header->arguments[i]);
    blob_append(text, "\n", 1);
}

mp_status transcribe(mp_reader *reader, blob *text)
{
    mp_batch batch;
    mp_status status;
    while ((status = mp_reader_next(reader, &batch)) == MP_OK) {
        REQUIRE(batch.count);
        for (size_t i = 0; i < batch.count; i++)
            if ((status = print_event(reader, batch.stream, &batch.events[i], text)) != MP_OK)
                return status;
    }
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++)
        print_stream(mp_reader_stream(reader, i), text);
    uint64_t count;
    if (mp_reader_misses_streams(reader, &count))
        blob_print(text, "missing %" PRIu64 "\n", count);
    return status == MP_END ? MP_OK : status;
}

blob transcript_of(blob *files, size_t count, reading_mode mode)
{
    mp_reader *reader = read_blobs(files, count, mode);
    blob text = blob_of("", 0);
    MUST(transcribe(reader, &text));
    mp_reader_free(reader);
    return text;
}

void collect_events(mp_reader *reader, size_t stream, blob *events)
{
    MUST(mp_reader_select(reader, 0, UINT64_MAX, NULL));
    mp_batch batch;
    mp_status status;
    while ((status = mp_reader_next(reader, &batch)) == MP_OK) {
        for (size_t i = 0; batch.stream == stream && i < batch.count; i++) {
            const mp_event *event = &batch.events[i];
            bool derived = event->type == MP_EVENT_GAP && event->kind <= MP_GAP_CUT;
            if (event->type < MP_EVENT_START && !derived)
                blob_append(events, event, sizeof *event);
        }
    }
    REQUIRE(status == MP_END);
}

blob merge_blobs(blob *files, size_t count, reading_mode mode, const mp_writer_options *options)
{
    mp_reader *reader = read_blobs(files, count, mode);
    blob merged = {0};
    mp_sink sink = blob_sink(&merged);
    MUST(mp_merge(reader, options, &sink));
    mp_reader_free(reader);
    return merged;
}
