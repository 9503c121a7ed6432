#include "lib/report/tables/sheet.h"

#include "lib/base/text.h"

#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static size_t width_of(mp_field_type type)
{
    if (type == MP_FIELD_WORD)
        return 1;
    return type >= MP_FIELD_U64 && type <= MP_FIELD_TIME ? 8 : 4;
}

static void append(mp_sheet *sheet, mp_buffer *buffer, const void *bytes, size_t size)
{
    sheet->failed |= !MP_RESERVE(NULL, *buffer, buffer->count + size);
    if (sheet->failed || !size)
        return;
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

void mp_sheet_begin(mp_sheet *sheet, const mp_field_spec *fields, size_t count)
{
    *sheet = (mp_sheet){fields, calloc(count + 1, sizeof *sheet->columns), count, false};
    sheet->failed = !sheet->columns;
}

void mp_sheet_free(mp_sheet *sheet)
{
    for (size_t i = 0; sheet->columns && i < sheet->count; i++) {
        free(sheet->columns[i].values.items);
        free(sheet->columns[i].characters.items);
    }
    free(sheet->columns);
    *sheet = (mp_sheet){0};
}

void mp_sheet_copy(mp_sheet *sheet, const mp_sheet *from)
{
    for (size_t i = 0; !sheet->failed && i < sheet->count; i++) {
        const mp_sheet_column *source = &from->columns[i];
        mp_sheet_column *copy = &sheet->columns[i];
        append(sheet, &copy->values, source->values.items, source->values.count);
        append(sheet, &copy->characters, source->characters.items, source->characters.count);
        copy->length = source->length;
    }
}

void mp_sheet_number(mp_sheet *sheet, size_t column, uint64_t number)
{
    if (sheet->failed)
        return;
    mp_field_type type = sheet->fields[column].type;
    mp_buffer *values = &sheet->columns[column].values;
    if (type == MP_FIELD_TEXT || type == MP_FIELD_LIST) {
        sheet->failed = number > INT32_MAX;
        if (!values->count)
            append(sheet, values, &(uint32_t){0}, sizeof(uint32_t));
    }
    if (width_of(type) == 8)
        append(sheet, values, &number, 8);
    else if (width_of(type) == 4)
        append(sheet, values, &(uint32_t){(uint32_t)number}, 4);
    else
        append(sheet, values, &(uint8_t){(uint8_t)number}, 1);
    sheet->columns[column].length++;
}

void mp_sheet_text(mp_sheet *sheet, size_t column, const char *text)
{
    if (sheet->failed)
        return;
    mp_buffer *to = &sheet->columns[column].characters;
    if (text && *text) {
        enum { LONGEST_SPELLING = sizeof "\\xff" - 1 };
        size_t room = strlen(text) * LONGEST_SPELLING + 1;
        sheet->failed = !MP_RESERVE(NULL, *to, to->count + room);
        if (!sheet->failed)
            to->count += mp_text_escape((char *)to->items + to->count, room, MP_TEXT_UTF8, text);
    }
    mp_sheet_number(sheet, column, to->count);
}

/* With small pages, faults would take longer than making the rows. */
void *mp_sheet_room(mp_sheet *sheet, size_t column, size_t rows)
{
    if (sheet->failed)
        return NULL;
    size_t size = rows * width_of(sheet->fields[column].type);
    bool is_huge = size && size % HUGE_PAGE == 0;
    uint8_t *room = is_huge ? aligned_alloc(HUGE_PAGE, size) : malloc(size + 1);
    if (room && is_huge)
        madvise(room, size, MADV_HUGEPAGE);
    sheet->failed = !room;
    return sheet->columns[column].values.items = room;
}

uint32_t mp_dictionary_add(mp_store *store, mp_texts *dictionary, const char *text)
{
    char *valid = mp_text_escaped(MP_TEXT_UTF8, text ? text : "");
    uint32_t number = mp_store_note(store, valid) ? mp_intern_number(store, dictionary, valid) : 0;
    free(valid);
    return number;
}
