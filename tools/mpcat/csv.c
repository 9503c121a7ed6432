/* The columns are a contract. Free text comes last, so that awk -F, is safe before it. */
#include "tools/mpcat/printer.h"

#include <inttypes.h>
#include <stdlib.h>

static bool may_be_long(const mp_reader *reader)
{
    uint64_t rows = 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader) && rows <= MP_TEXT_CSV_SAMPLED_ROWS; i++)
        rows += mp_reader_stream(reader, i)->events + 2; /* its start and end */
    return rows > MP_TEXT_CSV_SAMPLED_ROWS;
}

static void header(printer *p)
{
    buffer_add_text(&p->out, "event,time,pid,tid,kind,address,size,weight,stream,stack,line,");
    buffer_add_text(&p->out, may_be_long(p->reader) ? "\"file\",function" : "file,function");
    buffer_add_text(&p->out, p->stacks ? ",frames\n" : "\n");
}

static char *context(char *at, const printer *p, const word *time, uint32_t tid)
{
    at = PUT_LITERAL(put_word(PUT_LITERAL(at, ","), time), ",");
    at = PUT_LITERAL(put_decimal(at, p->pid), ",");
    return PUT_LITERAL(put_decimal(at, tid), ",");
}

/* For the inside of a quoted field in which semicolons part the frames. */
static bool write_inside_frames(FILE *to, const char *text)
{
    char *escaped = mp_text_escaped(MP_TEXT_TERMINAL, text);
    if (!escaped)
        return false;
    for (const char *at = escaped; *at; at++) {
        if (*at == ';' || (at == escaped && strchr("=+-@", *at)))
            fprintf(to, "\\x%02x", (unsigned char)*at);
        else if (*at == '"')
            fputs("\"\"", to);
        else
            fputc(*at, to);
    }
    free(escaped);
    return true;
}

static bool write_call(FILE *to, const mp_named_frame *frame)
{
    if (!write_inside_frames(to, frame->label))
        return false;
    if (!*frame->file)
        return true;
    fputs(" (", to);
    if (!write_inside_frames(to, frame->file))
        return false;
    if (frame->line)
        fprintf(to, ":%" PRIu32, frame->line);
    fputc(')', to);
    return true;
}

static bool write_frame(FILE *to, const mp_named_frame *frame, uint32_t id, frame_role role)
{
    if (role == AS_CALL)
        return write_call(to, frame);
    if (frame->line)
        fprintf(to, "%" PRIu32, frame->line);
    fputc(',', to);
    mp_text_write(to, MP_TEXT_CSV, frame->file);
    fputc(',', to);
    mp_text_write(to, MP_TEXT_CSV, id ? frame->label : "");
    return true;
}

/* An event with no stack has the last column free for what else it has to say. Its large frame
 * is kept out of row(). */
__attribute__((noinline)) static void add_details(printer *p, const mp_event *event)
{
    event_details details;
    printer_describe(p, event, &details);
    if (details.count == 1 && details.items[0].text) {
        buffer_add_escaped(&p->out, MP_TEXT_CSV, details.items[0].text);
        return;
    }
    char joined[UINT16_MAX + 256];
    joined[0] = '\0';
    for (size_t i = 0, length = 0; i < details.count && length < sizeof joined; i++) {
        const event_detail *detail = &details.items[i];
        length += (size_t)snprintf(joined + length, sizeof joined - length, "%s%s=%s", i ? " " : "",
                                   detail->key, detail->text ? detail->text : detail->number);
    }
    buffer_add_escaped(&p->out, MP_TEXT_CSV, joined);
}

static void add_stack(printer *p, uint32_t named)
{
    buffer_add_text(&p->out, named ? ",\"" : ",");
    while (named) {
        const mp_named_stack *stack = mp_names_stack(p->names, named);
        printer_add_frame(p, stack->frame, AS_CALL);
        named = stack->parent;
        buffer_add(&p->out, named ? ";" : "\"", 1);
    }
}

static inline char *put_sizes(char *at, const mp_event *event, unsigned members)
{
    if (!(members & SHOW_SIZE))
        return PUT_LITERAL(at, ",,");
    at = PUT_LITERAL(put_decimal(at, event->size), ",");
    return PUT_LITERAL(members & SHOW_WEIGHT ? put_decimal(at, weight_of(event)) : at, ",");
}

static void row(printer *p, const mp_event *event, uint32_t named)
{
    unsigned members = mp_event_members[event->type];
    const call_words *words = words_for(p, event);
    char *at = put_context(put_word(buffer_begin(&p->out), &words->type), p, event);
    at = PUT_LITERAL(put_word(at, &words->kind), ",");
    if (members & SHOW_ADDRESS)
        at = put_address(at, event->address, &p->address_prefix);
    at = put_word(put_sizes(PUT_LITERAL(at, ","), event, members), &p->stream_number);
    if (members & SHOW_STACK) {
        buffer_end(&p->out, PUT_LITERAL(put_decimal(PUT_LITERAL(at, ","), event->stack), ","));
        printer_add_frame(p, mp_names_stack(p->names, named)->site, AS_SITE);
    } else {
        buffer_end(&p->out, PUT_LITERAL(at, ",,,,"));
        if (members & SHOW_DETAILS)
            add_details(p, event);
    }
    if (p->stacks)
        add_stack(p, named);
    buffer_end(&p->out, PUT_LITERAL(buffer_begin(&p->out), "\n"));
}

const row_format csv_format = {"csv", header, context, word_of, word_of, write_frame, row};
