/* pprof's profile.proto, in gzip. A message's fields may come in any order, so each string,
 * function and location is written when it is first used. Mappings come last, when it is known
 * which addresses they must cover. */
#include "lib/base/bytes.h"
#include "lib/base/intern.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/report/formats/heading.h"

#include <string.h>
#include <zlib.h>

/* Field numbers, message by message. */
enum {
    SAMPLE_TYPE = 1,
    SAMPLE = 2,
    MAPPING = 3,
    LOCATION = 4,
    FUNCTION = 5,
    STRING = 6,
    TIME = 9,
    PERIOD_TYPE = 11,
    PERIOD = 12,
    COMMENT = 13,
    DEFAULT_SAMPLE_TYPE = 14
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2 };
enum { ID = 1 };
enum {
    MAPPING_START = 2,
    MAPPING_LIMIT = 3,
    MAPPING_OFFSET = 4,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINE_FRAMES = 10
};
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum { WIRE_BYTES = 2, GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };

typedef struct {
    FILE *out;
    const mp_report *report;
    z_stream zlib;
    mp_store store;
    mp_texts strings;
    mp_map functions;
    MP_VECTOR(mp_report_module)
    mappings;                      /* the program, then the modules in use; ids count from 1 */
    mp_map mapping_ids;            /* by the path's string id */
    mp_map calls;                  /* from an outer call and a frame inlined there, to a call */
    MP_VECTOR(uint32_t) locations; /* for each named stack, that of its innermost real call */
    mp_map written;                /* locations */
    mp_buffer sample, location, small;
} profile;

static void compress_bytes(profile *file, const void *data, size_t size, int flush)
{
    uint8_t packed[16384];
    file->zlib.next_in = (Bytef *)data;
    file->zlib.avail_in = (uInt)size;
    do {
        file->zlib.next_out = packed;
        file->zlib.avail_out = sizeof packed;
        deflate(&file->zlib, flush);
        fwrite(packed, 1, sizeof packed - file->zlib.avail_out, file->out);
    } while (!file->zlib.avail_out);
}

static void append(profile *file, mp_buffer *message, const uint8_t *bytes, size_t size)
{
    if (!size || !mp_store_note(&file->store, MP_RESERVE(&file->store.allocator, *message,
                                                         message->count + size)))
        return;
    memcpy(message->items + message->count, bytes, size);
    message->count += size;
}

/* A NULL message is the profile itself. */
static void put_pair(profile *file, mp_buffer *message, unsigned tag, uint64_t number)
{
    uint8_t bytes[2 * MP_MAX_UVAR];
    size_t size = (size_t)(mp_put_uvar(mp_put_uvar(bytes, tag), number) - bytes);
    if (message)
        append(file, message, bytes, size);
    else
        compress_bytes(file, bytes, size, Z_NO_FLUSH);
}

static void put_number(profile *file, mp_buffer *message, unsigned field, uint64_t number)
{
    put_pair(file, message, field << 3, number);
}

static void put_bytes(profile *file, unsigned field, const void *bytes, size_t size)
{
    put_pair(file, NULL, field << 3 | WIRE_BYTES, size);
    compress_bytes(file, bytes, size, Z_NO_FLUSH);
}

/* Adds a finished message to the profile, and empties it. */
static void put_message(profile *file, unsigned field, mp_buffer *message)
{
    put_bytes(file, field, message->items, message->count);
    message->count = 0;
}

/* pprof prints strings as they are, so they are stored escaped. */
static uint32_t string_id(profile *file, const char *text)
{
    size_t known = file->strings.copies.count;
    uint32_t id = mp_intern_number(&file->store, &file->strings, text);
    if (file->strings.copies.count > known) {
        char *escaped = mp_text_escaped(MP_TEXT_TERMINAL, text);
        if (escaped)
            put_bytes(file, STRING, escaped, strlen(escaped));
        mp_store_note(&file->store, escaped != NULL);
        free(escaped);
    }
    return id;
}

/* Numbers keys from 1. True if this one is new. */
static bool number_key(profile *file, mp_map *table, uint64_t key, uint32_t *id)
{
    const mp_map_slot *known = mp_map_get(table, key);
    *id = known ? known->value : (uint32_t)table->count + 1;
    return !known && mp_store_note(&file->store, mp_map_put(table, (mp_map_slot){key, *id, 0}));
}

static uint32_t function_id(profile *file, const char *name, const char *source)
{
    uint32_t name_id = string_id(file, name), source_id = string_id(file, source), id;
    if (number_key(file, &file->functions, mp_map_key(name_id, source_id), &id)) {
        put_number(file, &file->small, ID, id);
        put_number(file, &file->small, FUNCTION_NAME, name_id);
        put_number(file, &file->small, FUNCTION_FILE, source_id);
        put_message(file, FUNCTION, &file->small);
    }
    return id;
}

static mp_report_module module_named(const mp_report_modules *modules, const char *path)
{
    for (size_t i = 0; i < modules->list.count; i++)
        if (strcmp(modules->list.items[i].path, path) == 0)
            return modules->list.items[i];
    return (mp_report_module){.path = path, .build_id = ""};
}

/* Gives 0 if there is no memory. */
static uint32_t mapping_id(profile *file, const char *path)
{
    uint32_t id;
    if (number_key(file, &file->mapping_ids, string_id(file, path), &id) &&
        mp_store_note(&file->store, MP_APPEND(file->mappings)))
        file->mappings.items[file->mappings.count - 1] = module_named(&file->report->modules, path);
    return file->store.failed ? 0 : id;
}

/* Python's frames, and those known only by name, have neither. */
static void add_mapping_and_address(profile *file, const mp_named_frame *frame)
{
    uint32_t id = *frame->module ? mapping_id(file, frame->module) : 0;
    uint64_t address = frame->offset;
    if (id) {
        mp_report_module *mapping = &file->mappings.items[id - 1];
        address += mapping->bias;
        mapping->end = MP_HIGHER(mapping->end, address + 1);
    }
    put_number(file, &file->location, LOCATION_MAPPING, id);
    put_number(file, &file->location, LOCATION_ADDRESS, address);
}

/* Each claims to have every kind of name, or pprof would look them up again in whatever is there.
 */
static void put_mappings(profile *file)
{
    for (size_t i = 0; i < file->mappings.count; i++) {
        const mp_report_module *mapping = &file->mappings.items[i];
        uint32_t path = string_id(file, mapping->path),
                 build_id = string_id(file, mapping->build_id);
        put_number(file, &file->small, ID, i + 1);
        put_number(file, &file->small, MAPPING_START, mapping->start);
        put_number(file, &file->small, MAPPING_LIMIT, MP_HIGHER(mapping->start, mapping->end));
        put_number(file, &file->small, MAPPING_OFFSET, mapping->file_offset);
        put_number(file, &file->small, MAPPING_FILE, path);
        put_number(file, &file->small, MAPPING_BUILD_ID, build_id);
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
            put_number(file, &file->small, field, true);
        put_message(file, MAPPING, &file->small);
    }
}

static void add_line(profile *file, const mp_named_frame *frame)
{
    put_number(file, &file->small, LINE_FUNCTION, function_id(file, frame->label, frame->file));
    put_number(file, &file->small, LINE_NUMBER, frame->line);
    put_pair(file, &file->location, LOCATION_LINE << 3 | WIRE_BYTES, file->small.count);
    append(file, &file->location, file->small.items, file->small.count);
    file->small.count = 0;
}

/* Adds a location to the sample. True if it is new, and awaits its lines. */
static bool begin_location(profile *file, uint64_t key, const mp_named_frame *frame)
{
    uint32_t id;
    bool is_new = number_key(file, &file->written, key, &id);
    put_number(file, &file->sample, SAMPLE_LOCATION, id);
    if (is_new) {
        put_number(file, &file->location, ID, id);
        add_mapping_and_address(file, frame);
    }
    return is_new;
}

/* One location is a real call, with a line for each function inlined there. Gives its caller. */
static uint32_t add_call(profile *file, uint32_t stack)
{
    const mp_names *names = file->report->names;
    const mp_named_frame *frame = mp_names_frame(names, mp_names_stack(names, stack)->frame);
    bool is_new = begin_location(file, file->locations.items[stack], frame);
    do {
        frame = mp_names_frame(names, mp_names_stack(names, stack)->frame);
        if (is_new)
            add_line(file, frame);
        stack = mp_names_stack(names, stack)->parent;
    } while (stack && frame->inlined);
    if (is_new)
        put_message(file, LOCATION, &file->location);
    return stack;
}

static void add_root(profile *file, const char *label)
{
    mp_named_frame frame = {.label = label, .file = "", .module = ""};
    if (begin_location(file, mp_map_key(1, string_id(file, label)), &frame)) {
        add_line(file, &frame);
        put_message(file, LOCATION, &file->location);
    }
}

static void number_calls(profile *file)
{
    const mp_names *names = file->report->names;
    mp_store_note(&file->store, MP_EXTEND(file->locations, mp_names_stack_count(names)));
    for (uint32_t id = 0; id < file->locations.count; id++) {
        const mp_named_stack *stack = mp_names_stack(names, id);
        bool inlined = mp_names_frame(names, stack->frame)->inlined;
        uint32_t outer = inlined ? file->locations.items[stack->parent] : 0;
        number_key(file, &file->calls, mp_map_key(outer, stack->frame), &file->locations.items[id]);
    }
}

static uint64_t as_signed(uint64_t value)
{
    return MP_LOWER(value, (uint64_t)INT64_MAX);
}

static void put_sample(profile *file, const mp_sample *sample)
{
    uint64_t values[6] = {as_signed(sample->blocks), as_signed(sample->bytes),
                          as_signed(sample->blocks_before), as_signed(sample->bytes_before)};
    if (!values[0] && !values[1] && !values[2] && !values[3])
        return;
    values[4] = values[0] - values[2];
    values[5] = values[1] - values[3];
    uint32_t stack = sample->stack;
    do
        stack = add_call(file, stack);
    while (stack);
    if (sample->root)
        add_root(file, sample->root);
    for (size_t i = 0; i < (file->report->comparison ? 6u : 2u); i++)
        put_number(file, &file->sample, SAMPLE_VALUE, values[i]);
    put_message(file, SAMPLE, &file->sample);
}

static void put_types(profile *file, const char *prefix, bool is_default)
{
    for (int bytes = 0; bytes < 2; bytes++) {
        char name[64];
        snprintf(name, sizeof name, "%s_%s", prefix, bytes ? "space" : "objects");
        put_number(file, &file->small, TYPE_NAME, string_id(file, name));
        put_number(file, &file->small, TYPE_UNIT, string_id(file, bytes ? "bytes" : "count"));
        put_message(file, SAMPLE_TYPE, &file->small);
        if (is_default && bytes != file->report->by_count)
            put_number(file, NULL, DEFAULT_SAMPLE_TYPE, string_id(file, name));
    }
}

/* Readers do not scale by it. An exact capture has every byte. */
static void put_period(profile *file)
{
    put_number(file, &file->small, TYPE_NAME, string_id(file, "space"));
    put_number(file, &file->small, TYPE_UNIT, string_id(file, "bytes"));
    put_message(file, PERIOD_TYPE, &file->small);
    put_number(file, NULL, PERIOD, as_signed(MP_HIGHER(file->report->modules.sample_interval, 1)));
}

static void put_description(profile *file)
{
    const mp_report *report = file->report;
    put_bytes(file, STRING, "", 0);
    if (report->comparison) {
        put_types(file, "after", false);
        put_types(file, "before", false);
        put_types(file, "change", true);
    } else {
        /* Go's names, which pprof has flags for and other viewers know. */
        bool flow =
            strcmp(report->measure, "allocated") == 0 || strcmp(report->measure, "temporary") == 0;
        put_types(file, flow ? "alloc" : "inuse", true);
    }
    put_period(file);
    put_number(file, NULL, TIME, as_signed(report->start));
    char heading[MP_HEADING_SIZE];
    mp_heading(heading, report);
    put_number(file, NULL, COMMENT, string_id(file, heading));
    for (size_t i = 0; i < report->notices.count; i++)
        put_number(file, NULL, COMMENT, string_id(file, report->notices.items[i]));
}

bool mp_write_pprof(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    profile file = {.out = out, .report = report};
    if (deflateInit2(&file.zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    put_description(&file);
    /* pprof takes the first mapping for the program. */
    mapping_id(&file, report->modules.program ? report->modules.program : "");
    number_calls(&file);
    for (size_t i = 0; i < report->profile.count && !file.store.failed && !ferror(out); i++)
        put_sample(&file, &report->profile.items[i]);
    put_mappings(&file);
    if (!file.store.failed)
        compress_bytes(&file, "", 0, Z_FINISH);
    deflateEnd(&file.zlib);
    mp_texts_clear(&file.store, &file.strings);
    mp_map_clear(NULL, &file.functions);
    free(file.mappings.items);
    mp_map_clear(NULL, &file.mapping_ids);
    mp_map_clear(NULL, &file.calls);
    mp_map_clear(NULL, &file.written);
    free(file.locations.items);
    MP_CLEAR(&file.store.allocator, file.sample);
    MP_CLEAR(&file.store.allocator, file.location);
    MP_CLEAR(&file.store.allocator, file.small);
    return !file.store.failed;
}
