#include "lib/base/text.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A stream or, without one, a bounded buffer. */
typedef struct {
    FILE *stream;
    char *buffer;
    size_t capacity, length;
} target;

static void put(target *to, const char *bytes, size_t size)
{
    if (to->stream) {
        fwrite(bytes, 1, size, to->stream);
    } else if (to->length < to->capacity) {
        size_t room = to->capacity - to->length;
        memcpy(to->buffer + to->length, bytes, size < room ? size : room);
    }
    to->length += size;
}

static void put_text(target *to, const char *text)
{
    put(to, text, strlen(text));
}

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code > 0xf4)
        return 0;
    size_t length = *code < 0xe0 ? 2 : *code < 0xf0 ? 3 : 4;
    *code &= 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fu);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < lowest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void put_hex(target *to, const char *prefix, uint32_t value, int digits)
{
    char spelled[16];
    snprintf(spelled, sizeof spelled, "%s%0*" PRIx32, prefix, digits, value);
    put_text(to, spelled);
}

static void put_control(target *to, mp_text_style style, const char *at, size_t length,
                        uint32_t code)
{
    if (code == '\n' || code == '\r' || code == '\t') {
        put_text(to, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    } else if (style == MP_TEXT_JSON) {
        put_hex(to, "\\u", code, 4);
    } else {
        for (size_t i = 0; i < length; i++)
            put_hex(to, "\\x", (unsigned char)at[i], 2);
    }
}

/* What stands for a printable character inside the style's quotes, or NULL if it does itself. */
static const char *quoted_form(mp_text_style style, uint32_t code)
{
    if (code == '"' && (style == MP_TEXT_CSV || style == MP_TEXT_JSON))
        return style == MP_TEXT_CSV ? "\"\"" : "\\\"";
    if (code == '\\' && (style == MP_TEXT_JSON || style == MP_TEXT_SHELL))
        return "\\\\";
    return code == '\'' && style == MP_TEXT_SHELL ? "\\'" : NULL;
}

static void put_body(target *to, mp_text_style style, const char *text)
{
    const char *plain = text;
    while (*text) {
        uint32_t code;
        size_t length = decode(text, &code);
        const char *form = quoted_form(style, code);
        if (length && !form && (style == MP_TEXT_UTF8 || !is_control(code))) {
            text += length;
            continue;
        }
        put(to, plain, (size_t)(text - plain));
        if (!length)
            put_hex(to, style == MP_TEXT_JSON ? "\\\\x" : "\\x", (unsigned char)*text, 2);
        else if (form)
            put_text(to, form);
        else
            put_control(to, style, text, length, code);
        text += length ? length : 1;
        plain = text;
    }
    put(to, plain, (size_t)(text - plain));
}

static void put_csv(target *to, const char *text)
{
    /* A reader that guesses the dialect could take a leading apostrophe for the quote. */
    const char *quote = *text == '\'' || strpbrk(text, ",\"") ? "\"" : "";
    put_text(to, quote);
    if (*text && strchr("=+-@", *text))
        put_hex(to, "\\x", (unsigned char)*text++, 2);
    put_body(to, MP_TEXT_CSV, text);
    put_text(to, quote);
}

static void put_shell(target *to, const char *text)
{
    static const char bare[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%";
    size_t length = strlen(text);
    if (length && strspn(text, bare) == length) {
        put(to, text, length);
        return;
    }
    target measure = {0};
    put_body(&measure, MP_TEXT_SHELL, text);
    put_text(to, measure.length == length ? "'" : "$'");
    put_body(to, MP_TEXT_SHELL, text);
    put_text(to, "'");
}

static void put_styled(target *to, mp_text_style style, const char *text)
{
    if (style == MP_TEXT_CSV) {
        put_csv(to, text);
    } else if (style == MP_TEXT_SHELL) {
        put_shell(to, text);
    } else {
        const char *quote = style == MP_TEXT_JSON ? "\"" : "";
        put_text(to, quote);
        put_body(to, style, text);
        put_text(to, quote);
    }
}

void mp_text_write(FILE *out, mp_text_style style, const char *text)
{
    put_styled(&(target){.stream = out}, style, text);
}

size_t mp_text_escape(char *out, size_t capacity, mp_text_style style, const char *text)
{
    target to = {.buffer = out, .capacity = capacity};
    put_styled(&to, style, text);
    if (capacity)
        out[to.length < capacity ? to.length : capacity - 1] = '\0';
    return to.length;
}

char *mp_text_escaped(mp_text_style style, const char *text)
{
    size_t size = mp_text_escape(NULL, 0, style, text) + 1;
    char *out = malloc(size);
    if (out)
        mp_text_escape(out, size, style, text);
    return out;
}

mp_text_number mp_text_bytes(uint64_t bytes)
{
    mp_text_number out;
    if (bytes < 1024) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
        return out;
    }
    const char *unit = "KMGTPE";
    double value = (double)bytes / 1024;
    /* What would round to 1024.0 belongs to the next unit. */
    for (; value >= 1023.95; unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.1f %ciB", value, *unit);
    return out;
}

mp_text_number mp_text_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    mp_text_number out = {{0}};
    char *next = out.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return out;
}

mp_text_number mp_text_duration(uint64_t nanoseconds)
{
    mp_text_number out;
    uint64_t milliseconds = nanoseconds / 1000000;
    snprintf(out.text, sizeof out.text, "%" PRIu64 ".%03u s", milliseconds / 1000,
             (unsigned)(milliseconds % 1000));
    return out;
}

mp_text_number mp_text_signal(uint32_t number)
{
    /* As numbered wherever the preload library runs, which need not be where its files are read. */
    static const char *const names[] = {
        NULL,   "HUP",  "INT",  "QUIT", "ILL",  "TRAP", "ABRT",        "BUS",  "FPE",       "KILL",
        "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM", [24] = "XCPU", "XFSZ", [31] = "SYS"};
    mp_text_number out;
    if (number < sizeof names / sizeof *names && names[number])
        snprintf(out.text, sizeof out.text, "SIG%s", names[number]);
    else
        snprintf(out.text, sizeof out.text, "signal %" PRIu32, number);
    return out;
}

const char *mp_text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
