#include "tests/support/history.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096, MOST_UNITS = 3000, SPACE_OF_MAPPINGS = 2 };

/* A block, or one page of a mapping. Sets of streams are bits. */
typedef struct {
    uint64_t address, bytes;
    uint32_t holders, owners;
    size_t memory, stream, stack;
    bool freed, owner_exited, owner_was_cut_off;
} unit;

typedef struct {
    mp_reader *reader;
    history_outcome *outcome;
    unit units[MOST_UNITS];
    size_t count;
    uint32_t running;
    uint64_t peaks[HISTORY_MEMORIES];
} model;

static void look_for_peak(model *m)
{
    for (size_t memory = 0; memory < HISTORY_MEMORIES; memory++) {
        uint64_t total = 0;
        for (size_t stream = 0; stream < HISTORY_STREAMS; stream++)
            for (size_t stack = 0; stack <= HISTORY_STACKS; stack++)
                total += m->outcome->live[memory][stream][stack];
        if (total > m->peaks[memory]) {
            m->peaks[memory] = total;
            memcpy(m->outcome->peak[memory], m->outcome->live[memory], sizeof *m->outcome->peak);
        }
    }
}

static void let_go(model *m, unit *at, size_t stream, bool leaked)
{
    at->holders &= ~(1u << stream);
    if (at->holders)
        return;
    m->outcome->live[at->memory][at->stream][at->stack] -= at->bytes;
    m->outcome->leaked[at->memory][at->stream][at->stack] += leaked ? at->bytes : 0;
}

static void release(model *m, size_t stream, size_t space, uint64_t address)
{
    for (unit *at = m->units; at < m->units + m->count; at++) {
        size_t its_space = at->memory < SPACE_OF_MAPPINGS ? at->memory : SPACE_OF_MAPPINGS;
        if (at->holders >> stream & 1 && its_space == space && at->address == address) {
            at->freed = true;
            let_go(m, at, stream, false);
        }
    }
}

static void acquire(model *m, size_t stream, size_t memory, const mp_event *event, uint64_t address,
                    uint64_t bytes)
{
    REQUIRE(m->count < MOST_UNITS);
    m->units[m->count++] = (unit){address, bytes,        1u << stream, 1u << stream, memory,
                                  stream,  event->stack, false,        false,        false};
    m->outcome->live[memory][stream][event->stack] += bytes;
    m->outcome->allocated[memory][stream][event->stack] += bytes;
}

static void hand_on(model *m, size_t stream, mp_link link, uint64_t token)
{
    for (size_t heir = 0; heir < mp_reader_stream_count(m->reader); heir++) {
        const mp_stream_header *header = &mp_reader_stream(m->reader, heir)->header;
        if (header->link != link || header->fork_token != token ||
            header->linked_stream != mp_reader_stream(m->reader, stream)->header.id)
            continue;
        for (unit *at = m->units; at < m->units + m->count; at++) {
            at->holders |= (at->holders >> stream & 1) << heir;
            at->owners |= (link == MP_LINK_ROTATION && at->owners >> stream & 1) << heir;
        }
    }
}

static void end(model *m, size_t stream, mp_end_reason reason)
{
    hand_on(m, stream, MP_LINK_ROTATION, 0);
    for (unit *at = m->units; at < m->units + m->count; at++) {
        if (!(at->holders >> stream & 1))
            continue;
        bool owner = at->owners >> stream & 1, exits = reason != MP_END_EXEC;
        at->owner_exited |= owner && exits && reason != MP_END_ROTATION;
        at->owner_was_cut_off |= owner && (reason == MP_END_SIGNAL || reason == MP_END_STOP);
        const bool heir_leaks = at->freed ? at->owner_was_cut_off : exits || at->owner_exited;
        let_go(m, at, stream, owner ? exits : heir_leaks);
    }
    m->running &= ~(1u << stream);
}

static void apply(model *m, size_t stream, const mp_event *event)
{
    size_t heap = event->kind == MP_CALL_POOL_ALLOC || event->kind == MP_CALL_POOL_FREE;
    if (event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_FREE)
        release(m, stream, heap, event->address);
    if (event->type == MP_EVENT_ALLOC)
        acquire(m, stream, heap, event, event->address,
                event->weight ? event->weight : event->size);
    bool maps = event->type == MP_EVENT_MAP || event->type == MP_EVENT_UNMAP;
    for (uint64_t done = 0; maps && done < event->size; done += PAGE) {
        release(m, stream, SPACE_OF_MAPPINGS, event->address + done);
        if (event->type == MP_EVENT_MAP)
            acquire(m, stream, SPACE_OF_MAPPINGS + event->value, event, event->address + done,
                    event->size - done < PAGE ? event->size - done : PAGE);
    }
    if (event->type == MP_EVENT_START)
        m->running |= 1u << stream;
    if (event->type == MP_EVENT_FORK)
        hand_on(m, stream, MP_LINK_FORK, event->value);
    if (event->type == MP_EVENT_END)
        end(m, stream, event->kind);
    look_for_peak(m);
}

static void begin_range(model *m)
{
    memset(m->peaks, 0, sizeof m->peaks);
    memset(m->outcome->peak, 0, sizeof m->outcome->peak);
    memset(m->outcome->leaked, 0, sizeof m->outcome->leaked);
    memset(m->outcome->allocated, 0, sizeof m->outcome->allocated);
    look_for_peak(m);
}

void history_model(mp_reader *reader, uint64_t from, uint64_t to, history_outcome *outcome)
{
    model *m = calloc(1, sizeof *m);
    REQUIRE(m);
    m->reader = reader;
    m->outcome = memset(outcome, 0, sizeof *outcome);
    bool begun = false;
    MUST(mp_reader_select(reader, 0, UINT64_MAX, NULL));
    for (mp_batch batch; mp_reader_next(reader, &batch) == MP_OK;) {
        for (size_t i = 0; i < batch.count && batch.events[i].time < to; i++) {
            if (!begun && (begun = batch.events[i].time >= from))
                begin_range(m);
            apply(m, batch.stream, &batch.events[i]);
        }
    }
    if (!begun)
        begin_range(m);
    for (size_t stream = 0; stream < HISTORY_STREAMS; stream++)
        for (const unit *at = m->units; at < m->units + m->count; at++)
            outcome->held[stream] += (at->holders & m->running) >> stream & 1 ? at->bytes : 0;
    free(m);
}
