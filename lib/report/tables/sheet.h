/* A sheet holds some rows of a table by column, in the layout that Arrow reads.
 *
 * After a failed allocation `failed` is set and the calls do nothing, so only the end need check.
 */
#ifndef MP_REPORT_TABLES_SHEET_H
#define MP_REPORT_TABLES_SHEET_H

#include "lib/base/intern.h"

typedef enum {
    MP_FIELD_U32,
    MP_FIELD_U64,
    MP_FIELD_I64,
    MP_FIELD_SECONDS, /* a double */
    MP_FIELD_TIME,
    MP_FIELD_TEXT,
    MP_FIELD_WORD, /* the number of a text in the column's dictionary, in one byte */
    MP_FIELD_NAME, /* the same in four */
    MP_FIELD_LIST  /* of structs, whose members are all the fields after it */
} mp_field_type;

/* In a column of eight bytes that is `nullable`, these bits stand for null. */
#define MP_NULL_CELL (UINT64_C(1) << 63)

typedef struct {
    const char *name;
    mp_field_type type;
    bool nullable;
} mp_field_spec;

typedef struct {
    mp_buffer values; /* for a text or a list, where each starts, and where the last ends */
    mp_buffer characters;
    size_t length;
    const mp_texts *dictionary;
} mp_sheet_column;

typedef struct {
    const mp_field_spec *fields;
    mp_sheet_column *columns;
    size_t count;
    bool failed;
} mp_sheet;

/* The fields must outlive it. */
void mp_sheet_begin(mp_sheet *sheet, const mp_field_spec *fields, size_t count);
void mp_sheet_free(mp_sheet *sheet);

/* Into a sheet that has just begun with the same fields. */
void mp_sheet_copy(mp_sheet *sheet, const mp_sheet *from);

/* These add one cell. A list's number is how many members there are so far. */
void mp_sheet_number(mp_sheet *sheet, size_t column, uint64_t number);
void mp_sheet_text(mp_sheet *sheet, size_t column, const char *text);

/* For inner loops: gives room for `rows` cells in an empty column of a fixed width, or NULL. The
 * caller writes them, and sets the length. */
void *mp_sheet_room(mp_sheet *sheet, size_t column, size_t rows);

/* Adds a text to a dictionary, in valid UTF-8, and gives its number. */
uint32_t mp_dictionary_add(mp_store *store, mp_texts *dictionary, const char *text);

#endif
