#include "lib/report/formats/page.h"

#include "lib/base/text.h"

#include <string.h>
#include <wchar.h>

enum { WIDEST_PROSE = 100 };

size_t mp_page_width(const mp_page *page)
{
    return page->style->width ? MP_LOWER(page->style->width, WIDEST_PROSE) : WIDEST_PROSE;
}

size_t mp_page_room(const mp_page *page)
{
    if (!page->style->width)
        return SIZE_MAX / 2;
    return page->style->width - MP_LOWER(page->column, page->style->width);
}

/* The bytes of the longest start of escaped text that fits `room` columns; and its columns. */
static size_t prefix(const mp_page *page, const char *text, size_t room, size_t *columns)
{
    size_t bytes = 0;
    for (*columns = 0; text[bytes];) {
        size_t length = 1;
        while ((text[bytes + length] & 0xc0) == 0x80)
            length++;
        wchar_t character;
        int width = 1;
        if (length > 1 && page->style->unicode &&
            mbrtowc(&character, text + bytes, length, &(mbstate_t){0}) == length)
            width = wcwidth(character) < 0 ? 1 : wcwidth(character);
        if (*columns + (size_t)width > room)
            break;
        *columns += (size_t)width;
        bytes += length;
    }
    return bytes;
}

static char *escape(mp_page *page, const char *text)
{
    char *escaped = mp_text_escaped(MP_TEXT_TERMINAL, text);
    page->failed |= !escaped;
    return escaped;
}

size_t mp_page_measure(mp_page *page, const char *text)
{
    size_t columns = 0;
    char *escaped = escape(page, text);
    if (escaped)
        prefix(page, escaped, SIZE_MAX / 2, &columns);
    free(escaped);
    return columns;
}

static void emit(mp_page *page, mp_ink ink, const char *text, size_t bytes, size_t columns)
{
    static const char *const codes[] = {"", "1", "2", "31", "32", "33", "36"};
    bool coloured = page->style->colour && ink != INK_PLAIN;
    if (!bytes)
        return;
    for (; page->spaces; page->spaces--)
        putc(' ', page->out);
    if (coloured)
        fprintf(page->out, "\033[%sm", codes[ink]);
    fwrite(text, 1, bytes, page->out);
    if (coloured)
        fputs("\033[0m", page->out);
    page->column += columns;
}

static void fit(mp_page *page, mp_ink ink, const char *text, size_t room, bool keep_end)
{
    const char *dots = page->style->unicode ? "…" : "...";
    size_t dots_width = page->style->unicode ? 1 : 3, whole, columns;
    char *escaped = escape(page, text);
    if (!escaped)
        return;
    room = MP_LOWER(room, mp_page_room(page));
    size_t size = prefix(page, escaped, SIZE_MAX / 2, &whole);
    if (whole <= room) {
        emit(page, ink, escaped, size, whole);
    } else if (room >= dots_width && keep_end) {
        /* One column more if a wide character straddles the cut. */
        size_t excess = whole - (room - dots_width),
               dropped = prefix(page, escaped, excess, &columns);
        if (columns < excess)
            dropped = prefix(page, escaped, excess + 1, &columns);
        emit(page, ink, dots, strlen(dots), dots_width);
        emit(page, ink, escaped + dropped, size - dropped, whole - columns);
    } else if (room >= dots_width) {
        size = prefix(page, escaped, room - dots_width, &columns);
        emit(page, ink, escaped, size, columns);
        emit(page, ink, dots, strlen(dots), dots_width);
    }
    free(escaped);
}

void mp_page_fit(mp_page *page, mp_ink ink, const char *text, size_t room)
{
    fit(page, ink, text, room, false);
}

void mp_page_fit_end(mp_page *page, mp_ink ink, const char *text, size_t room)
{
    fit(page, ink, text, room, true);
}

void mp_page_put(mp_page *page, mp_ink ink, const char *text)
{
    mp_page_fit(page, ink, text, SIZE_MAX);
}

void mp_page_right(mp_page *page, mp_ink ink, const char *text, size_t end)
{
    size_t columns = mp_page_measure(page, text);
    mp_page_skip_to(page, end - MP_LOWER(end, columns));
    mp_page_put(page, ink, text);
}

void mp_page_wrap(mp_page *page, mp_ink ink, const char *text)
{
    size_t indent = page->column, width = mp_page_width(page), columns;
    size_t room = width > indent + 2 ? width - indent : 2;
    char *escaped = escape(page, text);
    for (const char *rest = escaped; rest && *rest; rest += strspn(rest, " ")) {
        size_t bytes = prefix(page, rest, room, &columns);
        const char *space = rest[bytes] ? memrchr(rest, ' ', bytes + 1) : NULL;
        if (space && space > rest)
            bytes = (size_t)(space - rest);
        if (rest != escaped)
            mp_page_end_line(page);
        mp_page_skip_to(page, indent);
        emit(page, ink, rest, bytes, columns);
        rest += bytes;
    }
    mp_page_end_line(page);
    free(escaped);
}

void mp_page_skip_to(mp_page *page, size_t column)
{
    if (column > page->column) {
        page->spaces += column - page->column;
        page->column = column;
    }
}

void mp_page_end_line(mp_page *page)
{
    putc('\n', page->out);
    page->column = page->spaces = 0;
}
