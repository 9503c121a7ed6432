#include "lib/report/tables/arrow.h"

#include <string.h>

/* NOLINTBEGIN(misc-no-recursion): a list of structs is as deep as it gets */

static bool has_dictionary(const mp_field_spec *field)
{
    return field->type == MP_FIELD_WORD || field->type == MP_FIELD_NAME;
}

/* Those that are not members of a list. */
static size_t outer_fields(const mp_field_spec *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fields[i].type == MP_FIELD_LIST)
            return i + 1;
    return count;
}

/* A node's `private_data` is an array of its children, with the dictionary after them. */
static void release_schema(struct ArrowSchema *schema)
{
    struct ArrowSchema *parts = schema->private_data;
    for (int64_t i = 0; parts && i <= schema->n_children; i++)
        if (parts[i].release)
            parts[i].release(&parts[i]);
    free(parts);
    free(schema->children);
    free((char *)schema->name);
    schema->release = NULL;
}

static struct ArrowSchema *begin_schema(struct ArrowSchema *schema, const char *format,
                                        const char *name, size_t children)
{
    struct ArrowSchema *parts = calloc(children + 1, sizeof *parts);
    *schema = (struct ArrowSchema){.format = format,
                                   .name = strdup(name),
                                   .flags = MP_ARROW_NULLABLE,
                                   .n_children = (int64_t)children,
                                   .children = calloc(children + 1, sizeof(void *)),
                                   .release = release_schema,
                                   .private_data = parts};
    if (!parts || !schema->name || !schema->children)
        return NULL;
    for (size_t i = 0; i < children; i++)
        schema->children[i] = &parts[i];
    return parts;
}

static bool describe_struct(const mp_field_spec *fields, size_t count, const char *name,
                            struct ArrowSchema *schema)
{
    static const char *const formats[] = {"I", "L", "l", "g", "tsn:UTC", "u", "c", "i", "+l"};
    size_t outer = outer_fields(fields, count);
    struct ArrowSchema *children = begin_schema(schema, "+s", name, outer);
    bool ok = children;
    for (size_t i = 0; ok && i < outer; i++) {
        bool is_list = fields[i].type == MP_FIELD_LIST;
        struct ArrowSchema *inner =
            begin_schema(&children[i], formats[fields[i].type], fields[i].name, is_list);
        ok = inner;
        if (ok && is_list)
            ok = describe_struct(fields + outer, count - outer, "item", inner);
        if (ok && has_dictionary(&fields[i]))
            ok = begin_schema(children[i].dictionary = inner, "u", "", 0);
    }
    return ok;
}

bool mp_arrow_describe(const mp_field_spec *fields, size_t count, struct ArrowSchema *schema)
{
    if (describe_struct(fields, count, "", schema))
        return true;
    release_schema(schema);
    return false;
}

enum { VALIDITY, VALUES, CHARACTERS, MOST_BUFFERS };

typedef struct {
    const void *buffers[MOST_BUFFERS];
    struct ArrowArray parts[]; /* the children, then the dictionary */
} array_node;

static void release_array(struct ArrowArray *array)
{
    array_node *node = array->private_data;
    for (int64_t i = 0; node && i <= array->n_children; i++)
        if (node->parts[i].release)
            node->parts[i].release(&node->parts[i]);
    for (size_t i = 0; node && i < MOST_BUFFERS; i++)
        free((void *)node->buffers[i]);
    free(node);
    free(array->children);
    array->release = NULL;
}

static array_node *begin_array(struct ArrowArray *array, size_t length, int buffers,
                               size_t children)
{
    array_node *node = calloc(1, sizeof *node + (children + 1) * sizeof *node->parts);
    *array = (struct ArrowArray){.length = (int64_t)length,
                                 .n_buffers = buffers,
                                 .n_children = (int64_t)children,
                                 .buffers = node ? node->buffers : NULL,
                                 .children = calloc(children + 1, sizeof(void *)),
                                 .release = release_array,
                                 .private_data = node};
    if (!node || !array->children)
        return NULL;
    for (size_t i = 0; i < children; i++)
        array->children[i] = &node->parts[i];
    return node;
}

/* Even an empty column has a buffer, and its first offset. */
static bool take_buffer(mp_buffer *from, const void **to)
{
    *to = from->items ? from->items : calloc(1, sizeof(uint64_t));
    *from = (mp_buffer){0};
    return *to;
}

static bool mark_nulls(struct ArrowArray *array)
{
    uint64_t *values = (uint64_t *)array->buffers[VALUES];
    uint8_t *bits = calloc((size_t)array->length / 8 + 1, 1);
    if (!(array->buffers[VALIDITY] = bits))
        return false;
    for (int64_t row = 0; row < array->length; row++) {
        bool is_null = values[row] == MP_NULL_CELL;
        bits[row / 8] |= (uint8_t)(!is_null << row % 8);
        array->null_count += is_null;
        /* A consumer may convert all values before it looks at the bits. */
        values[row] = is_null ? 0 : values[row];
    }
    return true;
}

static bool export_struct(mp_sheet *sheet, size_t first, struct ArrowArray *array);
static bool export_column(mp_sheet *sheet, size_t index, struct ArrowArray *array);

static bool export_dictionary(const mp_texts *texts, struct ArrowArray *array)
{
    static const mp_field_spec field = {.type = MP_FIELD_TEXT};
    mp_sheet sheet;
    mp_sheet_begin(&sheet, &field, 1);
    for (uint32_t number = 0; number <= texts->copies.count; number++)
        mp_sheet_text(&sheet, 0, mp_interned_text(texts, number));
    bool ok = !sheet.failed && export_column(&sheet, 0, array);
    mp_sheet_free(&sheet);
    return ok;
}

static bool export_column(mp_sheet *sheet, size_t index, struct ArrowArray *array)
{
    const mp_field_spec *field = &sheet->fields[index];
    mp_sheet_column *column = &sheet->columns[index];
    bool is_text = field->type == MP_FIELD_TEXT, is_list = field->type == MP_FIELD_LIST;
    array_node *node = begin_array(array, column->length, is_text ? 3 : 2, is_list);
    column->length = 0;
    if (!node || !take_buffer(&column->values, &node->buffers[VALUES]))
        return false;
    if (is_text)
        return take_buffer(&column->characters, &node->buffers[CHARACTERS]);
    if (is_list)
        return export_struct(sheet, index + 1, node->parts);
    if (has_dictionary(field))
        return export_dictionary(column->dictionary, array->dictionary = node->parts);
    return !field->nullable || mark_nulls(array);
}

static bool export_struct(mp_sheet *sheet, size_t first, struct ArrowArray *array)
{
    size_t outer = outer_fields(sheet->fields + first, sheet->count - first);
    array_node *node = begin_array(array, sheet->columns[first].length, 1, outer);
    bool ok = node;
    for (size_t i = 0; ok && i < outer; i++)
        ok = export_column(sheet, first + i, &node->parts[i]);
    return ok;
}

/* NOLINTEND(misc-no-recursion) */

bool mp_arrow_export(mp_sheet *sheet, struct ArrowArray *array)
{
    if (sheet->failed)
        return false;
    sheet->failed = !export_struct(sheet, 0, array);
    if (sheet->failed)
        release_array(array);
    return !sheet->failed;
}
