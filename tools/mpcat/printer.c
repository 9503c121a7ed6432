#include "tools/mpcat/printer.h"

#include "libfmt/memory_file.h"

#include <stdlib.h>

printer *printer_new(const row_format *format, bool stacks, mp_reader *reader, mp_names *names)
{
    printer *p = calloc(1, sizeof *p);
    if (!p)
        return NULL;
    p->format = format;
    p->stacks = stacks;
    p->reader = reader;
    p->names = names;
    p->origin = mp_reader_origin(reader);
    p->decimals = mp_time_decimals(reader);
    p->stream = SIZE_MAX;
    if (format->header)
        format->header(p);
    return p;
}

void printer_free(printer *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->frame_capacity; i++)
        for (int role = 0; role < FRAME_ROLES; role++)
            free(p->frames[i][role].text);
    free(p->frames);
    free(p);
}

void printer_set_stream(printer *p, size_t stream)
{
    if (stream == p->stream)
        return;
    p->stream = stream;
    p->pid = mp_reader_stream(p->reader, stream)->header.pid;
    char *digits = p->stream_number.text;
    p->stream_number.length = (uint8_t)(put_decimal(digits, stream + 1) - digits);
    p->context_length = 0;
}

void printer_spell_context(printer *p, const mp_event *event)
{
    if (event->time != p->context_time || !p->time.length) {
        char time[MP_TIME_TEXT_SIZE];
        mp_time_seconds(time, event->time, p->origin, p->decimals);
        p->time = word_of(time);
    }
    p->context_time = event->time;
    p->context_tid = event->tid;
    char *end = p->format->context(p->context, p, &p->time, event->tid);
    p->context_length = (size_t)(end - p->context);
}

void printer_spell_call(const printer *p, const mp_event *event, call_words *words)
{
    char number[4] = "";
    const char *kind = mp_event_kind_name(event->type, event->kind);
    if (event->kind)
        snprintf(number, sizeof number, "%u", event->kind);
    words->key = (uint16_t)(event->type << 8 | event->kind);
    words->type = p->format->type_word(mp_event_type_name(event->type));
    words->kind = p->format->kind_word(kind ? kind : number);
}

static bool make_room(printer *p)
{
    size_t capacity = (size_t)mp_names_frame_count(p->names) * 2;
    void *frames = reallocarray(p->frames, capacity, sizeof *p->frames);
    if (!frames)
        return false;
    p->frames = frames;
    memset(p->frames + p->frame_capacity, 0, (capacity - p->frame_capacity) * sizeof *p->frames);
    p->frame_capacity = capacity;
    return true;
}

bool printer_spell_frame(printer *p, uint32_t frame, frame_role role)
{
    if (frame >= p->frame_capacity && !make_room(p))
        return false;
    mp_buffer text = {0};
    FILE *to = mp_memory_file_open(&text);
    bool written = to && p->format->frame(to, mp_names_frame(p->names, frame), frame, role);
    /* The buffer has room to spare, and there may be a million frames. */
    char *kept = mp_memory_file_close(to) && written ? malloc(text.count + 1) : NULL;
    if (kept && text.count)
        memcpy(kept, text.items, text.count);
    p->frames[frame][role] = (spelling){kept, text.count};
    free(text.items);
    return kept;
}

void printer_describe(printer *p, const mp_event *event, event_details *details)
{
    details->count = 0;
    bool plain_block = event->type == MP_EVENT_ALLOC && !event->value;
    if (!plain_block && mp_event_members[event->type] & SHOW_DETAILS && p->status == MP_OK)
        p->status = event_describe(p->reader, p->stream, event, details);
}
