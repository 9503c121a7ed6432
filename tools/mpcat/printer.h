/* Prints events as rows. Whatever repeats from row to row is spelled once and copied. */
#ifndef MP_TOOLS_MPCAT_PRINTER_H
#define MP_TOOLS_MPCAT_PRINTER_H

#include "lib/symbols/names.h"
#include "tools/mpcat/buffer.h"
#include "tools/mpcat/digits.h"
#include "tools/mpcat/events.h"

typedef struct printer printer;

typedef struct {
    char *text;
    size_t length;
} spelling;

/* A named frame shows in a row, or in a whole stack. */
typedef enum { AS_SITE, AS_CALL, FRAME_ROLES } frame_role;

typedef struct {
    const char *name;
    void (*header)(printer *p); /* may be NULL */
    /* The part of a row that follows from the time, the stream and the thread. */
    char *(*context)(char *at, const printer *p, const word *time, uint32_t tid);
    word (*type_word)(const char *name);
    word (*kind_word)(const char *name); /* "" for none */
    /* Writes a frame, or the want of one (id 0), to a stream in memory. False: no memory. */
    bool (*frame)(FILE *to, const mp_named_frame *frame, uint32_t id, frame_role role);
    void (*row)(printer *p, const mp_event *event, uint32_t named);
} row_format;

extern const row_format text_format, csv_format, jsonl_format;

typedef struct {
    uint16_t key; /* type and kind */
    word type, kind;
} call_words;

struct printer {
    const row_format *format;
    bool stacks;
    mp_reader *reader;
    mp_names *names;
    mp_status status; /* the first failure */

    uint64_t origin;
    unsigned decimals;
    size_t stream;
    uint32_t pid;
    word stream_number;

    uint64_t context_time;
    uint32_t context_tid;
    size_t context_length; /* 0: none yet */
    char context[128];
    word time;
    hex_prefix address_prefix;

    call_words calls[256];
    spelling (*frames)[FRAME_ROLES];
    size_t frame_capacity;
    buffer out;
};

/* NULL if there is no memory. Prints the header. */
printer *printer_new(const row_format *format, bool stacks, mp_reader *reader, mp_names *names);
void printer_free(printer *p);

void printer_set_stream(printer *p, size_t stream);

/* The rest is for the formats. */

void printer_spell_context(printer *p, const mp_event *event);
void printer_spell_call(const printer *p, const mp_event *event, call_words *words);
bool printer_spell_frame(printer *p, uint32_t frame, frame_role role);

/* None after a failure. */
void printer_describe(printer *p, const mp_event *event, event_details *details);

/* May overwrite sizeof p->context bytes. */
static inline char *put_context(char *at, printer *p, const mp_event *event)
{
    if (event->time != p->context_time || event->tid != p->context_tid || !p->context_length)
        printer_spell_context(p, event);
    memcpy(at, p->context, sizeof p->context / 2);
    if (p->context_length > sizeof p->context / 2)
        memcpy(at, p->context, sizeof p->context);
    return at + p->context_length;
}

static inline const call_words *words_for(printer *p, const mp_event *event)
{
    call_words *words = &p->calls[(uint8_t)(event->type * 37 + event->kind)];
    if (words->key != (event->type << 8 | event->kind))
        printer_spell_call(p, event, words);
    return words;
}

static inline void printer_add_frame(printer *p, uint32_t frame, frame_role role)
{
    if ((frame < p->frame_capacity && p->frames[frame][role].text) ||
        printer_spell_frame(p, frame, role))
        buffer_add(&p->out, p->frames[frame][role].text, p->frames[frame][role].length);
    else
        p->status = MP_NOMEM;
}

static inline uint64_t weight_of(const mp_event *event)
{
    return event->weight && mp_event_members[event->type] & SHOW_STACK ? event->weight
                                                                       : event->size;
}

#endif
