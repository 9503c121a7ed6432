#include "tools/mpcat/buffer.h"

void buffer_flush(buffer *out)
{
    if (!out->failed)
        out->failed = fwrite(out->bytes, 1, out->used, stdout) != out->used || fflush(stdout) != 0;
    out->used = 0;
}

void buffer_add_long(buffer *out, const char *bytes, size_t size)
{
    while (size > sizeof out->bytes - out->used) {
        size_t room = sizeof out->bytes - out->used;
        buffer_end(out, put_bytes(out->bytes + out->used, bytes, room));
        buffer_flush(out);
        bytes += room;
        size -= room;
    }
    buffer_end(out, put_bytes(out->bytes + out->used, bytes, size));
}

void buffer_add_text(buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text));
}

void buffer_add_escaped(buffer *out, mp_text_style style, const char *text)
{
    size_t room = sizeof out->bytes - out->used;
    size_t length = mp_text_escape(out->bytes + out->used, room, style, text);
    if (length < room) {
        out->used += length;
        return;
    }
    buffer_flush(out);
    if (!out->failed)
        mp_text_write(stdout, style, text);
}

word word_of(const char *text)
{
    word w = {.length = (uint8_t)strnlen(text, sizeof w.text)};
    memcpy(w.text, text, w.length);
    return w;
}
