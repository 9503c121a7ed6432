#include "lib/keeper/recorder/edition.h"

#include "libfmt/metadata.h"

#include <errno.h>

/* A fork that has not come by then was lost. */
static const uint64_t FORK_PATIENCE_NS = 10000000000;

/* Events that come after their time was compacted are moved to its end. The fork that began a
 * stream may be one of them, so a stream that comes late moves too, for good. */
static void add_stream(mp_edition *edition, mp_recorded *source)
{
    uint64_t tick = source->header.tick, late = edition->history_end - source->first_time;
    if (source->first_time < edition->history_end)
        source->first_time += (late + tick - 1) / tick * tick;
    mp_rewriter_begin(&edition->rewriter, source, source->header);
}

static void add_end(mp_rewriter *to, mp_rewritten *stream, const mp_record *record,
                    const uint8_t *bytes)
{
    mp_cursor payload;
    mp_ending ending = {0};
    if (mp_decompress(NULL, &to->decompressor, record, bytes + MP_HEADER_SIZE, &payload) != MP_OK ||
        !mp_decode_ending(payload, &ending))
        ending = (mp_ending){.reason = MP_END_UNKNOWN};
    ending.time = record->last_time;
    mp_rewriter_end(to, stream, ending);
}

static void add_events(mp_edition *edition, mp_rewritten *stream, const mp_record *record,
                       const uint8_t *bytes, uint64_t from)
{
    const mp_segment_totals *totals = &edition->rewriter.output.segment.totals;
    uint64_t before = totals->length;
    mp_rewriter_copy(&edition->rewriter, stream, record, bytes, from);
    mp_edition_record added = {MP_HIGHER(record->first_time, from), record->last_time,
                               totals->length - before};
    if (!MP_PUSH(NULL, edition->records, added))
        mp_output_fail(&edition->rewriter.output, MP_NOMEM, ENOMEM);
}

void mp_edition_add(mp_edition *edition, uint64_t id, const mp_record *record, const uint8_t *bytes,
                    uint64_t from)
{
    mp_rewriter *to = &edition->rewriter;
    mp_rewritten *stream = mp_rewriter_stream(to, id);
    mp_recorded *source = stream ? NULL : mp_sources_find(to->sources, id);
    if (record->last_time < from || (stream && stream->ended))
        return;
    if (source && record->type == MP_RECORD_STREAM)
        add_stream(edition, source);
    else if (stream && record->type == MP_RECORD_DEFINITIONS)
        mp_rewriter_catch_up(to, stream);
    else if (stream && record->type == MP_RECORD_EVENTS)
        add_events(edition, stream, record, bytes, from);
    else if (stream && record->type == MP_RECORD_END)
        add_end(to, stream, record, bytes);
    mp_rewriter_flush(to);
    edition->latest = MP_HIGHER(edition->latest, record->last_time);
    edition->events_waiting =
        edition->spool.waiting.count ? edition->events_waiting + record->event_count : 0;
}

uint64_t mp_edition_time_for(const mp_edition *edition, uint64_t bytes)
{
    size_t count = edition->records.count;
    for (; count && edition->records.items[count - 1].size <= bytes; count--)
        bytes -= edition->records.items[count - 1].size;
    uint64_t time = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_edition_record *record = &edition->records.items[i];
        double older = i + 1 < count ? 1 : 1 - (double)bytes / (double)record->size;
        time = MP_HIGHER(time,
                         record->first_time +
                             (uint64_t)(older * (double)(record->last_time - record->first_time)));
    }
    return time;
}

uint64_t mp_edition_safe_end(const mp_edition *edition, uint64_t wanted, bool more_may_come)
{
    const mp_rewriter *to = &edition->rewriter;
    if (!to->streams.count)
        return 0;
    /* A child whose beginning is in the history inherits only by a fork that is there too. */
    for (size_t i = 0; more_may_come && i < to->streams.count; i++) {
        const mp_recorded *child = to->streams.items[i]->source;
        const mp_rewritten *parent = mp_rewriter_stream(to, child->header.linked_stream);
        if (child->header.link == MP_LINK_FORK && parent && !parent->ended &&
            parent->tokens_passed <= child->header.fork_token &&
            edition->latest - child->first_time < FORK_PATIENCE_NS)
            wanted = MP_LOWER(wanted, child->first_time);
    }
    const mp_recorded *first = to->streams.items[0]->source;
    return wanted <= first->first_time ? 0
                                       : wanted - (wanted - first->first_time) % first->header.tick;
}

void mp_edition_free(mp_edition *edition)
{
    if (!edition)
        return;
    mp_rewriter_close(&edition->rewriter);
    free(edition->spool.waiting.items);
    free(edition->records.items);
    free(edition);
}
