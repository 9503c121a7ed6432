#include "lib/symbols/suppressions.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *start, *end;
} text_slice;

static bool starts_with(text_slice text, const char *prefix)
{
    size_t length = strlen(prefix);
    return (size_t)(text.end - text.start) >= length && !strncasecmp(text.start, prefix, length);
}

/* Drops blanks, no-break spaces and byte order marks, which `cat` leaves inside a file. */
static text_slice trim(text_slice text)
{
    static const char *const blanks[] = {" ", "\t", "\f", "\xc2\xa0", "\xef\xbb\xbf"};
    for (ptrdiff_t size = 0; size != text.end - text.start;) {
        size = text.end - text.start;
        for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++) {
            size_t length = strlen(blanks[i]);
            if (starts_with(text, blanks[i]))
                text.start += length;
            else if ((size_t)(text.end - text.start) >= length &&
                     !memcmp(text.end - length, blanks[i], length))
                text.end -= length;
        }
    }
    return text;
}

static mp_status add_line(mp_suppressions *suppressions, text_slice line)
{
    line = trim(line);
    if (line.start == line.end || *line.start == '#')
        return MP_OK;
    if (!starts_with(line, "leak") || memchr(line.start, 0, (size_t)(line.end - line.start)))
        return MP_CORRUPT;
    line = trim((text_slice){line.start + strlen("leak"), line.end});
    if (!starts_with(line, ":"))
        return MP_CORRUPT;
    line = trim((text_slice){line.start + 1, line.end});
    if (line.start == line.end)
        return MP_CORRUPT;
    char **pattern = MP_APPEND(suppressions->patterns);
    if (pattern && !(*pattern = strndup(line.start, (size_t)(line.end - line.start)))) {
        suppressions->patterns.count--;
        return MP_NOMEM;
    }
    return pattern ? MP_OK : MP_NOMEM;
}

static mp_status add_lines(mp_suppressions *suppressions, text_slice text, size_t *line)
{
    for (*line = 1; text.start < text.end; ++*line) {
        const char *end = text.start;
        while (end < text.end && *end != '\n' && *end != '\r')
            end++;
        mp_status status = add_line(suppressions, (text_slice){text.start, end});
        if (status != MP_OK || end == text.end)
            return status;
        text.start = end + (starts_with((text_slice){end, text.end}, "\r\n") ? 2 : 1);
    }
    return MP_OK;
}

static mp_status add_utf16(mp_suppressions *suppressions, const char *data, size_t size,
                           size_t *line)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return MP_NOMEM;
    size_t room = size * 2;
    char *text = malloc(room), *in = (char *)data, *out = text;
    mp_status status = text ? MP_CORRUPT : MP_NOMEM;
    *line = 1;
    if (text && iconv(converter, &in, &size, &out, &room) != (size_t)-1)
        status = add_lines(suppressions, (text_slice){text, out}, line);
    free(text);
    iconv_close(converter);
    return status;
}

mp_status mp_suppressions_parse(mp_suppressions *suppressions, const char *data, size_t size,
                                size_t *line)
{
    text_slice text = {data, data + size};
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))
        return add_utf16(suppressions, data, size, line);
    return add_lines(suppressions, text, line);
}

void mp_suppressions_free(mp_suppressions *suppressions)
{
    for (size_t i = 0; i < suppressions->patterns.count; i++)
        free(suppressions->patterns.items[i]);
    free(suppressions->patterns.items);
    *suppressions = (mp_suppressions){0};
}

/* As in LeakSanitizer, each piece is taken where it first occurs, with no second try, and whatever
 * follows a $ is ignored. So "load$" does not match "load_or_reload", and "*load$" does not either.
 */
static bool matches(const char *pattern, const char *text)
{
    bool tied = *pattern == '^';
    for (pattern += tied;; tied = false) {
        size_t length = strcspn(pattern, "*$");
        const char *found = memmem(text, strlen(text), pattern, length);
        if (!found || (tied && found != text))
            return false;
        text = found + length;
        pattern += length;
        if (*pattern != '*')
            return !*pattern || !*text;
        pattern += strspn(pattern, "*");
        if (*pattern == '$')
            return true;
    }
}

uint32_t mp_suppressions_match(const mp_suppressions *suppressions, const char *text)
{
    for (size_t i = 0; text && *text && i < suppressions->patterns.count; i++)
        if (matches(suppressions->patterns.items[i], text))
            return (uint32_t)i + 1;
    return 0;
}
