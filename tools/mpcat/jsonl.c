/* One object a line. A key is left out where it does not apply or its value is unknown. Addresses
 * are strings, since many readers of JSON lose bits above 2^53. */
#include "tools/mpcat/printer.h"

#include <inttypes.h>

static char *context(char *at, const printer *p, const word *time, uint32_t tid)
{
    at = put_word(PUT_LITERAL(at, "\",\"time\":"), time);
    at = put_decimal(PUT_LITERAL(at, ",\"pid\":"), p->pid);
    at = put_decimal(PUT_LITERAL(at, ",\"tid\":"), tid);
    return put_word(PUT_LITERAL(at, ",\"stream\":"), &p->stream_number);
}

static void write_text(FILE *to, const char *key, const char *text)
{
    if (!*text)
        return;
    fprintf(to, ",\"%s\":", key);
    mp_text_write(to, MP_TEXT_JSON, text);
}

static bool write_frame(FILE *to, const mp_named_frame *frame, uint32_t id, frame_role role)
{
    static const char *const kinds[] = {[MP_FRAME_UNKNOWN] = "unknown",
                                        [MP_FRAME_NATIVE] = "native",
                                        [MP_FRAME_INTERPRETER] = "interpreter",
                                        [MP_FRAME_PYTHON] = "python",
                                        [MP_FRAME_NAMED] = "native",
                                        [MP_FRAME_CUT] = "cut"};
    if (role == AS_CALL)
        fprintf(to, "{\"kind\":\"%s\"", kinds[frame->kind]);
    write_text(to, "function", id ? frame->label : "");
    write_text(to, "file", frame->file);
    if (frame->line)
        fprintf(to, ",\"line\":%" PRIu32, frame->line);
    if (role == AS_SITE)
        return true;
    write_text(to, "module", frame->module);
    if (*frame->module)
        fprintf(to, ",\"offset\":\"0x%" PRIx64 "\"", frame->offset);
    fputs(frame->inlined ? ",\"inlined\":true}" : "}", to);
    return true;
}

static void add_details(printer *p, const mp_event *event)
{
    event_details details;
    printer_describe(p, event, &details);
    for (const event_detail *detail = details.items; details.count-- > 0; detail++) {
        buffer_add_text(&p->out, ",\"");
        buffer_add_text(&p->out, detail->key);
        buffer_add_text(&p->out, "\":");
        if (detail->text)
            buffer_add_escaped(&p->out, MP_TEXT_JSON, detail->text);
        else
            buffer_add_text(&p->out, detail->number);
    }
}

static void add_stack(printer *p, uint32_t named)
{
    buffer_add_text(&p->out, ",\"frames\":[");
    while (named) {
        const mp_named_stack *stack = mp_names_stack(p->names, named);
        printer_add_frame(p, stack->frame, AS_CALL);
        named = stack->parent;
        buffer_add(&p->out, ",", named != 0);
    }
    buffer_add_text(&p->out, "]");
}

static void row(printer *p, const mp_event *event, uint32_t named)
{
    unsigned members = mp_event_members[event->type];
    const call_words *words = words_for(p, event);
    char *at = PUT_LITERAL(buffer_begin(&p->out), "{\"event\":\"");
    at = put_context(put_word(at, &words->type), p, event);
    if (words->kind.length)
        at = PUT_LITERAL(put_word(PUT_LITERAL(at, ",\"kind\":\""), &words->kind), "\"");
    if (members & SHOW_ADDRESS)
        at = PUT_LITERAL(
            put_address(PUT_LITERAL(at, ",\"address\":\""), event->address, &p->address_prefix),
            "\"");
    if (members & SHOW_SIZE)
        at = put_decimal(PUT_LITERAL(at, ",\"size\":"), event->size);
    if (members & SHOW_WEIGHT)
        at = put_decimal(PUT_LITERAL(at, ",\"weight\":"), weight_of(event));
    if (members & SHOW_STACK)
        at = put_decimal(PUT_LITERAL(at, ",\"stack\":"), event->stack);
    buffer_end(&p->out, at);
    add_details(p, event);
    if (members & SHOW_STACK) {
        printer_add_frame(p, mp_names_stack(p->names, named)->site, AS_SITE);
        if (p->stacks)
            add_stack(p, named);
    }
    buffer_end(&p->out, PUT_LITERAL(buffer_begin(&p->out), "}\n"));
}

const row_format jsonl_format = {"jsonl", NULL, context, word_of, word_of, write_frame, row};
