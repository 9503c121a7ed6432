/* Standard output, formatted by hand: printf would take most of a row's time. */
#ifndef MP_TOOLS_MPCAT_BUFFER_H
#define MP_TOOLS_MPCAT_BUFFER_H

#include "lib/base/text.h"

#include <stdbool.h>
#include <string.h>

enum { BUFFER_SIZE = 128 * 1024, BUFFER_SLACK = 512 };

typedef struct {
    size_t used;
    bool failed; /* output is then dropped */
    char bytes[BUFFER_SIZE + BUFFER_SLACK];
} buffer;

void buffer_flush(buffer *out);
void buffer_add_long(buffer *out, const char *bytes, size_t size);
void buffer_add_text(buffer *out, const char *text);
void buffer_add_escaped(buffer *out, mp_text_style style, const char *text);

/* Room for BUFFER_SLACK bytes, to fill with the put functions and then pass to buffer_end. */
static inline char *buffer_begin(buffer *out)
{
    if (out->used > BUFFER_SIZE)
        buffer_flush(out);
    return out->bytes + out->used;
}

static inline void buffer_end(buffer *out, const char *end)
{
    out->used = (size_t)(end - out->bytes);
}

/* A short text, copied at its full size, which is faster than at its length. */
typedef struct {
    char text[31];
    uint8_t length;
} word;

word word_of(const char *text);

/* Each returns the new end, and may overwrite up to 32 bytes from the old one. */

static inline char *put_word(char *at, const word *w)
{
    memcpy(at, w, sizeof *w);
    return at + w->length;
}

static inline char *put_bytes(char *at, const char *bytes, size_t size)
{
    memcpy(at, bytes, size);
    return at + size;
}

#define PUT_LITERAL(at, literal) put_bytes(at, literal, sizeof(literal) - 1)

static inline void buffer_add(buffer *out, const char *bytes, size_t size)
{
    if (size <= sizeof out->bytes - out->used)
        buffer_end(out, put_bytes(out->bytes + out->used, bytes, size));
    else
        buffer_add_long(out, bytes, size);
}

#endif
