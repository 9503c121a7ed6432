#include "libfmt/read/tables.h"

#include "libfmt/decode/definitions.h"
#include "libfmt/read/streams.h"
#include "libfmt/read/walk.h"

#include <stdlib.h>

typedef struct {
    size_t counts[MP_TABLE_STACK + 1];
    MP_VECTOR(const char *) strings;
    MP_VECTOR(mp_module) modules;
    MP_VECTOR(mp_frame) frames;
    MP_VECTOR(mp_stack_definition) stacks;
} entry_lists;

/* Writers mostly count from 1, and those ids need no index. The others are kept apart, so that one
 * of them, as the keeper gives, does not end that run. */
struct mp_definitions {
    entry_lists dense, others;
    mp_map other_ids[MP_TABLE_STACK + 1];
    MP_VECTOR(uint32_t) other_frames; /* their ids; sorted once loaded */
    uint32_t least_other_stack;       /* or 0 */
    mp_arena texts;
    mp_walk walk; /* past the records that are loaded */
};

/* NULL if the id is not defined. */
static const entry_lists *find(const struct mp_definitions *all, int table, uint32_t id,
                               size_t *position)
{
    if (all && (*position = (size_t)id - 1) < all->dense.counts[table])
        return &all->dense;
    return all && (*position = mp_map_find(&all->other_ids[table], id)) != MP_NOWHERE ? &all->others
                                                                                      : NULL;
}

static bool store(const mp_allocator *allocator, mp_arena *texts, entry_lists *lists,
                  const mp_definition_decoder *entry)
{
    if (entry->table == MP_TABLE_STACK)
        return MP_PUSH(allocator, lists->stacks,
                       ((mp_stack_definition){entry->parent, entry->stack_frame}));
    if (entry->table == MP_TABLE_FRAME)
        return MP_PUSH(allocator, lists->frames, entry->frame);
    const char *text = mp_arena_text(allocator, texts, entry->text.next, mp_left(&entry->text));
    if (!text || entry->table == MP_TABLE_STRING)
        return text && MP_PUSH(allocator, lists->strings, text);
    mp_module module = {
        .path = text, .bias = entry->bias, .build_id_size = (uint8_t)mp_left(&entry->build_id)};
    memcpy(module.build_id, entry->build_id.next, module.build_id_size);
    return MP_PUSH(allocator, lists->modules, module);
}

static bool define(const mp_allocator *allocator, struct mp_definitions *all,
                   const mp_definition_decoder *entry)
{
    size_t position;
    if (find(all, entry->table, entry->id, &position))
        return true;
    bool is_dense = entry->id == all->dense.counts[entry->table] + 1;
    entry_lists *lists = is_dense ? &all->dense : &all->others;
    if (!store(allocator, &all->texts, lists, entry))
        return false;
    position = lists->counts[entry->table]++;
    if (is_dense)
        return true;
    if (entry->table == MP_TABLE_STACK && entry->id - 1 < all->least_other_stack - 1)
        all->least_other_stack = entry->id;
    return mp_map_add(allocator, &all->other_ids[entry->table], entry->id, position) &&
           (entry->table != MP_TABLE_FRAME || MP_PUSH(allocator, all->other_frames, entry->id));
}

/* Most definitions are stacks whose ids continue the dense ones, or second copies of those. The
 * former go straight to the array. */
static void define_dense_stacks(struct mp_definitions *all, mp_definition_decoder *decoder)
{
    entry_lists *dense = &all->dense;
    size_t count = dense->stacks.count;
    if (decoder->table == MP_TABLE_STACK && decoder->next_id <= count)
        mp_skip_stacks(decoder, count + 1 - decoder->next_id);
    if (!count || decoder->next_id != count + 1)
        return;
    size_t most = MP_LOWER(dense->stacks.capacity, all->least_other_stack - 1);
    dense->stacks.count += mp_next_stacks(decoder, dense->stacks.items + count, most - count);
    dense->counts[MP_TABLE_STACK] = dense->stacks.count;
}

static int by_value(const void *left, const void *right)
{
    return MP_ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

static mp_status load(mp_reader *reader, mp_catalog_entry *stream)
{
    struct mp_definitions *all = stream->definitions;
    if (!all) {
        all = stream->definitions = mp_zeroed(reader->allocator, sizeof *all);
        if (!all)
            return mp_fail_memory(reader);
        all->walk = (mp_walk){.stream = stream, .types = mp_type_bit(MP_RECORD_DEFINITIONS)};
    }
    mp_walk walk = all->walk;
    mp_kept_record step;
    mp_status status;
    while ((status = mp_walk_next(reader, &walk, &step)) == MP_OK) {
        if (step.place.record.type != MP_RECORD_DEFINITIONS)
            continue;
        mp_payload payload;
        status = mp_fetch_payload(reader, &step.place, NULL, &payload);
        if (status != MP_OK)
            return status;
        for (mp_definition_decoder entry = {.payload = payload.raw}; mp_next_definition(&entry);) {
            if (entry.table == MP_TABLE_STACK && entry.id > reader->stack_limit - 1 &&
                entry.id <= INT32_MAX) {
                entry.run.next = entry.run.end;
                continue;
            }
            if (!define(reader->allocator, all, &entry))
                return mp_fail_memory(reader);
            define_dense_stacks(all, &entry);
        }
    }
    if (status != MP_END)
        return status;
    all->walk = walk;
    MP_SORT(all->other_frames, by_value);
    return MP_OK;
}

bool mp_tables_are_current(const mp_catalog_entry *stream)
{
    return stream->definitions && stream->definitions->walk.plan == stream->plan;
}

mp_status mp_tables_extend(mp_reader *reader, size_t index)
{
    mp_catalog_entry *stream = reader->ranked.items[index];
    mp_status status = MP_OK;
    while (status == MP_OK && stream->definitions && !mp_tables_are_current(stream))
        if ((status = load(reader, stream)) == MP_AGAIN)
            status = mp_streams_refresh(reader);
    return status;
}

static void free_lists(const mp_allocator *allocator, const entry_lists *lists)
{
    mp_release(allocator, lists->strings.items);
    mp_release(allocator, lists->modules.items);
    mp_release(allocator, lists->frames.items);
    mp_release(allocator, lists->stacks.items);
}

void mp_tables_unload(mp_reader *reader, mp_catalog_entry *stream)
{
    struct mp_definitions *all = stream->definitions;
    if (!all)
        return;
    const mp_allocator *allocator = reader->allocator;
    for (int table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++)
        mp_map_clear(allocator, &all->other_ids[table]);
    free_lists(allocator, &all->dense);
    free_lists(allocator, &all->others);
    mp_release(allocator, all->other_frames.items);
    mp_arena_clear(allocator, &all->texts);
    mp_release(allocator, all);
    stream->definitions = NULL;
}

mp_status mp_reader_load_definitions(mp_reader *reader, size_t stream)
{
    mp_status status = mp_require_started(reader);
    if (status == MP_OK && stream >= reader->ranked.count)
        return mp_fail_misuse(reader);
    while (status == MP_OK && !reader->ranked.items[stream]->definitions) {
        status = load(reader, reader->ranked.items[stream]);
        if (status != MP_OK)
            mp_tables_unload(reader, reader->ranked.items[stream]);
        if (status == MP_AGAIN)
            status = mp_streams_refresh(reader);
    }
    return status;
}

void mp_reader_limit_stacks(mp_reader *reader, uint32_t most)
{
    reader->stack_limit = most + 1;
}

void mp_reader_unload_definitions(mp_reader *reader, size_t stream)
{
    if (stream < reader->ranked.count)
        mp_tables_unload(reader, reader->ranked.items[stream]);
}

static const struct mp_definitions *loaded(const mp_reader *reader, size_t stream)
{
    return stream < reader->ranked.count ? reader->ranked.items[stream]->definitions : NULL;
}

const char *mp_reader_string(const mp_reader *reader, size_t stream, uint32_t id)
{
    size_t position;
    const entry_lists *lists = find(loaded(reader, stream), MP_TABLE_STRING, id, &position);
    return lists ? lists->strings.items[position] : NULL;
}

const mp_module *mp_reader_module(const mp_reader *reader, size_t stream, uint32_t id)
{
    size_t position;
    const entry_lists *lists = find(loaded(reader, stream), MP_TABLE_MODULE, id, &position);
    return lists ? &lists->modules.items[position] : NULL;
}

bool mp_reader_frame(const mp_reader *reader, size_t stream, uint32_t id, mp_frame *frame)
{
    size_t position;
    const entry_lists *lists = find(loaded(reader, stream), MP_TABLE_FRAME, id, &position);
    if (lists)
        *frame = lists->frames.items[position];
    return lists;
}

bool mp_reader_stack(const mp_reader *reader, size_t stream, uint32_t id, uint32_t *parent,
                     uint32_t *frame)
{
    size_t position;
    const entry_lists *lists = find(loaded(reader, stream), MP_TABLE_STACK, id, &position);
    if (!lists)
        return false;
    *parent = lists->stacks.items[position].parent;
    *frame = lists->stacks.items[position].frame;
    return true;
}

uint32_t mp_reader_next_frame(const mp_reader *reader, size_t stream, uint32_t id)
{
    const struct mp_definitions *all = loaded(reader, stream);
    if (!all)
        return 0;
    if (id < all->dense.counts[MP_TABLE_FRAME])
        return id + 1;
    size_t low = 0, high = all->other_frames.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (all->other_frames.items[middle] <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < all->other_frames.count ? all->other_frames.items[low] : 0;
}
