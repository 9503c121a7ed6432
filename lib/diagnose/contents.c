#include "lib/diagnose/contents.h"

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "libfmt/evidence.h"
#include "tools/common/progress.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

static void add_loss(contents *found, loss lost)
{
    if (found->loss_count < LOSSES_LISTED)
        found->losses[found->loss_count] = lost;
    found->loss_count++;
    found->lost_events += MP_LOWER(lost.events, UINT64_MAX - found->lost_events);
    found->has_gap_in_records |= lost.kind == MP_GAP_DAMAGE || lost.kind == MP_GAP_CUT;
    found->has_gap_from_writer |= lost.kind > MP_GAP_CUT;
}

static mp_status find_gap_events(mp_reader *reader, contents *found)
{
    mp_batch batch;
    mp_status status;
    progress_begin("finding the gaps", NULL);
    while ((status = mp_reader_next(reader, &batch)) == MP_OK) {
        for (const mp_event *event = batch.events; event < batch.events + batch.count; event++) {
            if (event->type == MP_EVENT_GAP)
                add_loss(found, (loss){batch.stream, event->kind ? event->kind : MP_GAP_DROPPED,
                                       event->time, event->size, event->value, true});
        }
    }
    progress_end();
    return status == MP_END ? mp_reader_select(reader, 0, UINT64_MAX, NULL) : status;
}

static bool any_input_is_incomplete(const mp_reader *reader)
{
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        if (!mp_reader_input(reader, i)->complete)
            return true;
    }
    return false;
}

mp_status contents_survey(mp_reader *reader, bool decode, contents *found)
{
    *found = (contents){0};
    found->misses_streams = mp_reader_misses_streams(reader, &found->missing_streams);
    mp_status status = MP_OK;
    if (decode && any_input_is_incomplete(reader))
        status = find_gap_events(reader, found);

    uint64_t first = UINT64_MAX, last = 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        const mp_ending *ending = &stream->ending;
        bool continues = stream->header.link >= MP_LINK_EXEC &&
                         mp_reader_has_stream(reader, stream->header.linked_stream);
        found->processes += !continues;
        found->events += stream->events;
        first = MP_LOWER(first, stream->first_time);
        last = MP_HIGHER(last, ending->time);
        if (!decode && stream->gaps)
            add_loss(found, (loss){i, MP_GAP_DAMAGE, .events = stream->lost_events});
        if (!decode && ending->reason == MP_END_CUT)
            add_loss(found, (loss){i, MP_GAP_CUT, .time = ending->time});
        if (ending->reason == MP_END_SIZE_CAP || ending->reason == MP_END_WRITE_ERROR)
            add_loss(found, (loss){i, .time = ending->time});
    }
    found->nanoseconds = last > first ? last - first : 0;
    return status;
}

bool contents_lack_something(const contents *found)
{
    return found->loss_count || found->misses_streams;
}

phrase contents_time(const mp_reader *reader, uint64_t time)
{
    phrase out;
    size_t length =
        mp_time_seconds(out.text, time, mp_reader_origin(reader), mp_time_decimals(reader));
    memcpy(out.text + length, " s", sizeof " s");
    return out;
}

phrase contents_process(const mp_reader *reader, size_t stream)
{
    phrase out;
    const mp_stream *facts = mp_reader_stream(reader, stream);
    if (facts->header.pid)
        snprintf(out.text, sizeof out.text, "process %" PRIu32, facts->header.pid);
    else
        snprintf(out.text, sizeof out.text, "stream %zu", stream + 1);
    return out;
}

phrase contents_events(uint64_t count)
{
    phrase out;
    snprintf(out.text, sizeof out.text, "%s event%s", mp_text_count(count).text,
             mp_text_plural(count));
    return out;
}

void contents_print_label(FILE *out, const char *label)
{
    fprintf(out, "  %s%*s", label, 7 - (int)strlen(label), "");
}

void contents_print_line(FILE *out, const char *label, const char *format, ...)
{
    char line[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    contents_print_label(out, label);
    mp_text_write(out, MP_TEXT_TERMINAL, line);
    fputc('\n', out);
}

void contents_print_amount(FILE *out, const contents *found)
{
    if (!found->processes) {
        fputs("no events", out);
        return;
    }
    fprintf(out, "%s over %s in %s process%s", contents_events(found->events).text,
            mp_text_duration(found->nanoseconds).text, mp_text_count(found->processes).text,
            found->processes == 1 ? "" : "es");
}

static void print_loss(FILE *out, const mp_reader *reader, const loss *lost)
{
    phrase process = contents_process(reader, lost->stream);
    phrase from = contents_time(reader, lost->time);
    phrase to = contents_time(reader, lost->time + MP_LOWER(lost->span, INT64_MAX - lost->time));
    phrase amount = lost->events ? contents_events(lost->events) : (phrase){"some events"};
    if (lost->kind == MP_GAP_CUT || !lost->kind)
        contents_print_line(out, "lost:", "whatever %s did after %s", process.text, from.text);
    else if (lost->kind == MP_GAP_DAMAGE && !lost->events)
        contents_print_line(out, "lost:", "records of %s that held names, but no events",
                            process.text);
    else if (!lost->timed)
        contents_print_line(out, "lost:", "%s of %s", amount.text, process.text);
    else if (!lost->span)
        contents_print_line(out, "lost:", "%s of %s, up to %s", amount.text, process.text, to.text);
    else
        contents_print_line(out, "lost:", "%s of %s, from %s to %s", amount.text, process.text,
                            from.text, to.text);
}

void contents_print_losses(FILE *out, const mp_reader *reader, const contents *found)
{
    for (size_t i = 0; i < MP_LOWER(found->loss_count, LOSSES_LISTED); i++)
        print_loss(out, reader, &found->losses[i]);
    if (found->loss_count > LOSSES_LISTED)
        contents_print_line(out, "lost:", "at least %s in all, in %s places",
                            contents_events(found->lost_events).text,
                            mp_text_count(found->loss_count).text);
    if (found->missing_streams)
        contents_print_line(out, "lost:", "every event of %s process%s",
                            mp_text_count(found->missing_streams).text,
                            found->missing_streams == 1 ? "" : "es");
    else if (found->misses_streams)
        contents_print_line(out, "lost:", "perhaps whole processes, which would leave no trace");
}
