#include "lib/edit/compact/sources.h"

#include "lib/base/hash.h"
#include "libfmt/decode/definitions.h"
#include "libfmt/metadata.h"
#include "libfmt/payloads.h"

#include <string.h>

/* Neither a process nor its keeper uses the ids from here to twice that (spec/tail.md). */
enum { FIRST_IMPORTED_ID = 1 << 30 };

static void free_stream(mp_recorded *stream)
{
    if (!stream)
        return;
    mp_arena_clear(NULL, &stream->arena);
    for (int table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++)
        mp_id_map_clear(NULL, &stream->places[table]);
    mp_map_clear(NULL, &stream->imports);
    free(stream->definitions.items);
    free(stream->bodies.items);
    free(stream);
}

static mp_recorded *list_stream(mp_sources *sources, mp_recorded *stream)
{
    pthread_mutex_lock(&sources->lock);
    bool listed = MP_RESERVE(NULL, sources->all, sources->all.count + 1) &&
                  mp_map_put(&sources->by_id,
                             (mp_map_slot){stream->header.id, 1, (uint32_t)sources->all.count});
    if (listed)
        sources->all.items[sources->all.count++] = stream;
    pthread_mutex_unlock(&sources->lock);
    if (!listed)
        free_stream(stream);
    return listed ? stream : NULL;
}

mp_recorded *mp_sources_add(mp_sources *sources, const mp_record *record, mp_cursor payload)
{
    mp_recorded *stream = calloc(1, sizeof *stream);
    if (!stream)
        return NULL;
    mp_stream_header *header = &stream->header;
    *header = mp_empty_stream_header();
    if (mp_decode_stream_header(payload, NULL, &stream->arena, header) != MP_OK || !header->tick ||
        header->origin > record->first_time) {
        free_stream(stream);
        return NULL;
    }
    header->id = record->stream;
    /* Compaction takes each stream for a whole process. */
    header->link = header->link == MP_LINK_ROTATION ? MP_LINK_WINDOW : header->link;
    stream->first_time = record->first_time;
    for (int table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++)
        stream->imported[table] = FIRST_IMPORTED_ID;
    return list_stream(sources, stream);
}

mp_recorded *mp_sources_find(mp_sources *sources, uint64_t id)
{
    pthread_mutex_lock(&sources->lock);
    const mp_map_slot *slot = mp_map_get(&sources->by_id, id);
    mp_recorded *stream = slot ? sources->all.items[slot->extra] : NULL;
    pthread_mutex_unlock(&sources->lock);
    return stream;
}

void mp_sources_remove(mp_sources *sources, mp_recorded *stream)
{
    pthread_mutex_lock(&sources->lock);
    mp_map_slot *slot = mp_map_get(&sources->by_id, stream->header.id);
    mp_recorded *last = sources->all.items[slot->extra] = sources->all.items[--sources->all.count];
    mp_map_get(&sources->by_id, last->header.id)->extra = slot->extra;
    mp_map_remove(&sources->by_id, slot);
    pthread_mutex_unlock(&sources->lock);
    free_stream(stream);
}

mp_recorded *mp_sources_summed(mp_sources *sources, const mp_recorded *model)
{
    mp_recorded *stream = sources->summed ? NULL : calloc(1, sizeof *stream);
    if (!stream)
        return sources->summed;
    const mp_stream_header *like = &model->header;
    stream->header = mp_empty_stream_header();
    stream->header.id = mp_digest_next(like->id, 0) | 1;
    stream->header.origin = like->origin;
    stream->header.monotonic_origin = like->monotonic_origin;
    stream->header.tick = like->tick;
    stream->header.flags = like->flags & ~(uint32_t)MP_STREAM_LATE_START;
    stream->header.sample_interval = like->sample_interval;
    stream->header.minimum_lifetime = like->minimum_lifetime;
    stream->header.host = mp_arena_text(NULL, &stream->arena, like->host, strlen(like->host));
    return sources->summed = list_stream(sources, stream);
}

/* NULL if it has been neither defined nor asked for. */
static mp_source_definition *find(const mp_recorded *stream, uint8_t table, uint32_t id)
{
    uint32_t place = mp_id_map_get(&stream->places[table], id);
    return place ? &stream->definitions.items[place - 1] : NULL;
}

static mp_source_definition *find_or_add(mp_recorded *stream, uint8_t table, uint32_t id)
{
    mp_source_definition *entry = find(stream, table, id);
    if (entry || !(entry = MP_APPEND(stream->definitions)))
        return entry;
    *entry = (mp_source_definition){.id = id, .table = table};
    uint32_t place = (uint32_t)stream->definitions.count;
    return mp_id_map_put(NULL, &stream->places[table], id, place) ? entry : NULL;
}

static bool store_body(mp_recorded *stream, const mp_definition_decoder *read)
{
    mp_source_body body = {.frame = read->frame};
    if (read->table != MP_TABLE_FRAME &&
        !(body.text = mp_arena_text(NULL, &stream->arena, read->text.next, mp_left(&read->text))))
        return false;
    if (read->table == MP_TABLE_MODULE) {
        mp_module *module = mp_arena_take(NULL, &stream->arena, sizeof *module);
        if (!module)
            return false;
        *module = (mp_module){body.text, read->bias, {0}, (uint8_t)mp_left(&read->build_id)};
        memcpy(module->build_id, read->build_id.next, module->build_id_size);
        body.module = module;
    }
    return MP_PUSH(NULL, stream->bodies, body);
}

static bool store(mp_recorded *stream, const mp_definition_decoder *read)
{
    mp_source_definition *entry = find_or_add(stream, read->table, read->id);
    if (!entry || entry->defined)
        return entry;
    entry->first = read->table == MP_TABLE_STACK ? read->parent : (uint32_t)stream->bodies.count;
    entry->second = read->stack_frame;
    return entry->defined = read->table == MP_TABLE_STACK || store_body(stream, read);
}

bool mp_sources_define(mp_sources *sources, mp_recorded *stream, mp_cursor payload)
{
    mp_definition_decoder read = {.payload = payload};
    bool ok = true;
    pthread_mutex_lock(&sources->lock);
    while (ok && mp_next_definition(&read))
        ok = store(stream, &read);
    pthread_mutex_unlock(&sources->lock);
    return ok;
}

static mp_cursor cursor_of(const char *text)
{
    return mp_cursor_over((const uint8_t *)text, strlen(text));
}

static uint32_t intern(mp_recorded *to, mp_definition_decoder *content)
{
    const mp_frame *frame = &content->frame;
    const uint64_t identity[] = {content->table,
                                 mp_hash(content->text.next, mp_left(&content->text)),
                                 mp_hash(content->build_id.next, mp_left(&content->build_id)),
                                 mp_map_key(content->parent, content->stack_frame),
                                 mp_map_key(frame->kind, frame->module),
                                 mp_map_key(frame->function, frame->file),
                                 frame->address,
                                 frame->line};
    uint64_t key = mp_hash(identity, sizeof identity);
    const mp_map_slot *known = mp_map_get(&to->imports, key);
    if (known)
        return known->value;
    content->id = ++to->imported[content->table];
    return store(to, content) && mp_map_put(&to->imports, (mp_map_slot){key, content->id, 0})
               ? content->id
               : 0;
}

/* Of a string or a module. */
static uint32_t import_text(mp_recorded *to, const mp_recorded *from, uint8_t table, uint32_t id)
{
    const mp_source_definition *entry = find(from, table, id);
    if (!entry || !entry->defined)
        return 0;
    mp_source_body body = from->bodies.items[entry->first];
    mp_definition_decoder content = {.table = table};
    content.text = cursor_of(table == MP_TABLE_STRING ? body.text : body.module->path);
    if (table == MP_TABLE_MODULE) {
        content.build_id = mp_cursor_over(body.module->build_id, body.module->build_id_size);
        content.bias = body.module->bias;
    }
    return intern(to, &content);
}

static uint32_t import_frame(mp_recorded *to, const mp_recorded *from, uint32_t id)
{
    const mp_source_definition *entry = find(from, MP_TABLE_FRAME, id);
    if (!entry || !entry->defined)
        return 0;
    mp_frame frame = from->bodies.items[entry->first].frame;
    frame.module = import_text(to, from, MP_TABLE_MODULE, frame.module);
    frame.function = import_text(to, from, MP_TABLE_STRING, frame.function);
    frame.file = import_text(to, from, MP_TABLE_STRING, frame.file);
    return intern(to, &(mp_definition_decoder){.table = MP_TABLE_FRAME, .frame = frame});
}

static uint32_t import_stack(mp_recorded *to, const mp_recorded *from, uint32_t id, bool is_summed)
{
    MP_VECTOR(mp_source_definition *) path = {0};
    mp_source_definition *entry;
    while ((entry = find(from, MP_TABLE_STACK, id)) && entry->defined &&
           !(is_summed && entry->summed) && MP_PUSH(NULL, path, entry))
        id = entry->first;
    id = entry && is_summed ? entry->summed : 0;
    while (path.count) {
        entry = path.items[--path.count];
        id = intern(to,
                    &(mp_definition_decoder){.table = MP_TABLE_STACK,
                                             .parent = id,
                                             .stack_frame = import_frame(to, from, entry->second)});
        entry->summed = is_summed ? id : entry->summed;
    }
    free(path.items);
    return id;
}

uint32_t mp_sources_import(mp_sources *sources, mp_recorded *to, mp_recorded *from, uint8_t table,
                           uint32_t id)
{
    if (to == from || !id)
        return id;
    pthread_mutex_lock(&sources->lock);
    id = table == MP_TABLE_STACK ? import_stack(to, from, id, to == sources->summed)
                                 : import_text(to, from, table, id);
    pthread_mutex_unlock(&sources->lock);
    return id;
}

static bool want(mp_definition_keys *keys, uint8_t table, uint32_t id)
{
    return !id || MP_PUSH(NULL, *keys, mp_map_key(table, id));
}

static bool want_parts(const mp_recorded *stream, const mp_source_definition *entry,
                       mp_definition_keys *keys)
{
    if (entry->table == MP_TABLE_STACK)
        return want(keys, MP_TABLE_STACK, entry->first) &&
               want(keys, MP_TABLE_FRAME, entry->second);
    if (entry->table != MP_TABLE_FRAME)
        return true;
    const mp_frame *frame = &stream->bodies.items[entry->first].frame;
    return want(keys, MP_TABLE_MODULE, frame->module) &&
           want(keys, MP_TABLE_STRING, frame->function) && want(keys, MP_TABLE_STRING, frame->file);
}

static uint8_t *put_entry(uint8_t *out, const mp_recorded *stream, uint64_t key)
{
    const mp_source_definition *entry = find(stream, (uint8_t)(key >> 32), (uint32_t)key);
    if (entry->table == MP_TABLE_STACK)
        return mp_put_stack(out, entry->id, entry->first, entry->second);
    const mp_source_body *body = &stream->bodies.items[entry->first];
    if (entry->table == MP_TABLE_STRING)
        return mp_put_blob(out, body->text, strlen(body->text));
    return entry->table == MP_TABLE_FRAME ? mp_put_frame(out, &body->frame)
                                          : mp_put_module(out, body->module);
}

static bool put_runs(const mp_recorded *stream, const mp_definition_keys *keys, mp_buffer *runs)
{
    enum { FULL_RUN = MP_LONGEST_RUN - MP_MAX_TEXT - 2 * MP_PAYLOAD_OVERHEAD };
    for (size_t i = 0; i < keys->count;) {
        if (!MP_RESERVE(NULL, *runs, runs->count + MP_LONGEST_RUN + MP_PAYLOAD_OVERHEAD))
            return false;
        uint64_t first = keys->items[i];
        uint8_t *entries = runs->items + runs->count + MP_PAYLOAD_OVERHEAD, *end = entries;
        for (uint64_t key = first;
             i < keys->count && keys->items[i] == key && end - entries < FULL_RUN; i++)
            end = put_entry(end, stream, key++);
        size_t size = (size_t)(end - entries);
        uint8_t *out =
            mp_put_run(runs->items + runs->count, (uint8_t)(first >> 32), (uint32_t)first, size);
        memmove(out, entries, size);
        runs->count = (size_t)(out - runs->items) + size;
    }
    return true;
}

static int compare_keys(const void *left, const void *right)
{
    return MP_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

bool mp_sources_gather(mp_sources *sources, mp_recorded *stream, uint32_t serial,
                       mp_definition_keys *wanted, mp_definition_keys *missing, mp_buffer *runs)
{
    mp_definition_keys fresh = {0};
    bool ok = true;
    pthread_mutex_lock(&sources->lock);
    while (ok && wanted->count) {
        uint64_t key = wanted->items[--wanted->count];
        mp_source_definition *entry = find_or_add(stream, (uint8_t)(key >> 32), (uint32_t)key);
        if (!(ok = entry) || entry->written[serial % 2] == serial)
            continue;
        entry->written[serial % 2] = serial;
        ok = entry->defined ? MP_PUSH(NULL, fresh, key) && want_parts(stream, entry, wanted)
                            : MP_PUSH(NULL, *missing, key);
    }
    MP_SORT(fresh, compare_keys);
    ok = ok && put_runs(stream, &fresh, runs);
    pthread_mutex_unlock(&sources->lock);
    free(fresh.items);
    wanted->count = 0;
    return ok;
}

bool mp_sources_retry(mp_sources *sources, mp_recorded *stream, uint32_t serial,
                      mp_definition_keys *missing, mp_definition_keys *wanted)
{
    bool ok = true;
    pthread_mutex_lock(&sources->lock);
    for (size_t i = missing->count; ok && i--;) {
        uint64_t key = missing->items[i];
        mp_source_definition *entry = find(stream, (uint8_t)(key >> 32), (uint32_t)key);
        if (!entry->defined)
            continue;
        entry->written[serial % 2] = 0;
        missing->items[i] = missing->items[--missing->count];
        ok = MP_PUSH(NULL, *wanted, key);
    }
    pthread_mutex_unlock(&sources->lock);
    return ok;
}
