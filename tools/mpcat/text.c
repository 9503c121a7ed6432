/* Aligned columns for people. A value that is too wide pushes the rest of its row to the right. */
#include "tools/mpcat/printer.h"

#include <inttypes.h>

enum { SECONDS_WIDTH = 5, ID_WIDTH = 8, TYPE_WIDTH = 7, KIND_WIDTH = 8 };
enum { ADDRESS_WIDTH = 15, BYTES_WIDTH = 11 };

static void header(printer *p)
{
    char line[128];
    snprintf(line, sizeof line, "%*s%*s%*s  %-*s %-*s%*s%*s  %s\n",
             SECONDS_WIDTH + 1 + (int)p->decimals, "TIME", ID_WIDTH, "PID", ID_WIDTH, "TID",
             TYPE_WIDTH, "EVENT", KIND_WIDTH, "KIND", ADDRESS_WIDTH, "ADDRESS", BYTES_WIDTH,
             "BYTES", "WHERE");
    buffer_add_text(&p->out, line);
}

/* Moves the text from `start` to `end` to the right of a column, at least one space in. */
static char *align(char *start, char *end, size_t width)
{
    size_t length = (size_t)(end - start), padding = length < width ? width - length : 1;
    memmove(start + padding, start, length);
    memset(start, ' ', padding);
    return end + padding;
}

static char *context(char *at, const printer *p, const word *time, uint32_t tid)
{
    at = align(at, put_word(at, time), SECONDS_WIDTH + 1 + p->decimals);
    at = align(at, put_decimal(at, p->pid), ID_WIDTH);
    return PUT_LITERAL(align(at, put_decimal(at, tid), ID_WIDTH), "  ");
}

static word padded(const char *name, int width)
{
    char text[sizeof(word)];
    snprintf(text, sizeof text, "%-*s", width, name);
    return word_of(text);
}

static word type_word(const char *name)
{
    return padded(name, TYPE_WIDTH);
}

static word kind_word(const char *name)
{
    return padded(name, KIND_WIDTH);
}

static bool write_frame(FILE *to, const mp_named_frame *frame, uint32_t id, frame_role role)
{
    (void)id;
    fputs(role == AS_CALL ? "\n        " : "  ", to);
    mp_text_write(to, MP_TEXT_TERMINAL, frame->label);
    const char *place = *frame->file ? frame->file : *frame->function ? frame->module : "";
    if (*place) {
        fputs(" (", to);
        mp_text_write(to, MP_TEXT_TERMINAL, place);
        if (frame->line && *frame->file)
            fprintf(to, ":%" PRIu32, frame->line);
        fputc(')', to);
    }
    if (frame->inlined && role == AS_CALL)
        fputs(" [inlined]", to);
    return true;
}

static void add_details(printer *p, const mp_event *event)
{
    event_details details;
    if (mp_event_members[event->type] & SHOW_WEIGHT && weight_of(event) != event->size) {
        char *at = PUT_LITERAL(buffer_begin(&p->out), "  weight=");
        buffer_end(&p->out, put_decimal(at, weight_of(event)));
    }
    printer_describe(p, event, &details);
    for (const event_detail *detail = details.items; details.count-- > 0; detail++) {
        buffer_add_text(&p->out, "  ");
        buffer_add_text(&p->out, detail->key);
        buffer_add_text(&p->out, "=");
        buffer_add_escaped(&p->out, MP_TEXT_TERMINAL, detail->text ? detail->text : detail->number);
    }
}

static void row(printer *p, const mp_event *event, uint32_t named)
{
    unsigned members = mp_event_members[event->type];
    const call_words *words = words_for(p, event);
    char *at = put_word(put_context(buffer_begin(&p->out), p, event), &words->type);
    at = put_word(PUT_LITERAL(at, " "), &words->kind);
    at =
        align(at, members & SHOW_ADDRESS ? put_address(at, event->address, &p->address_prefix) : at,
              ADDRESS_WIDTH);
    at = align(at, members & SHOW_SIZE ? put_decimal(at, event->size) : at, BYTES_WIDTH);
    if (!(members & SHOW_STACK))
        while (at[-1] == ' ')
            at--;
    buffer_end(&p->out, at);
    if (members & SHOW_STACK && !(p->stacks && named))
        printer_add_frame(p, mp_names_stack(p->names, named)->site, AS_SITE);
    add_details(p, event);
    while (p->stacks && named) {
        const mp_named_stack *stack = mp_names_stack(p->names, named);
        printer_add_frame(p, stack->frame, AS_CALL);
        named = stack->parent;
    }
    buffer_end(&p->out, PUT_LITERAL(buffer_begin(&p->out), "\n"));
}

const row_format text_format = {"text", header, context, type_word, kind_word, write_frame, row};
