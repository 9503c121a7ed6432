/* Stacks with Python frames leave out the interpreter's own. So a stream's stack can have two named
 * stacks: a plain one, and a trimmed one for when Python frames lie in it or are called from it. */
#include "lib/symbols/names.h"

#include "lib/base/id_map.h"
#include "lib/symbols/extras.h"
#include "lib/symbols/tree.h"

typedef struct {
    mp_reader *reader;
    size_t stream;
    mp_id_map stacks[2];        /* plain and trimmed: from an id, to the named stack plus 1 */
    mp_id_map frames;           /* from an id, to where its levels start, plus 1 */
    mp_id_map kinds;            /* from a frame's id, to its kind plus 1 */
    MP_VECTOR(uint32_t) levels; /* named frames: for each frame, outermost first and then a 0 */
} stream_cache;

/* A stack that is yet to be named. Frame 0 is undefined. */
typedef struct {
    uint32_t stack, frame;
    mp_frame_kind kind;
} pending_call;

struct mp_names {
    mp_store store;
    mp_names_options options;
    mp_resolver *resolver;
    mp_name_tree tree;
    MP_VECTOR(stream_cache) caches;
    mp_map cache_indexes;
    MP_VECTOR(pending_call) pending; /* innermost first */
    MP_VECTOR(uint32_t) walked;      /* the result of mp_names_walk */
};

mp_status mp_names_new(const mp_names_options *options, mp_names **names)
{
    mp_names_options given = options ? *options : (mp_names_options){0};
    mp_store store = {.allocator = given.resolver.allocator};
    mp_names *made = *names = mp_zeroed(&store.allocator, sizeof *made);
    if (!made)
        return MP_NOMEM;
    made->store = store;
    made->options = given;
    mp_name_tree_start(&made->tree, &made->store, &made->options);
    if (!made->store.failed && mp_resolver_new(&given.resolver, &made->resolver) == MP_OK)
        return MP_OK;
    mp_names_free(made);
    *names = NULL;
    return MP_NOMEM;
}

static void empty_cache(mp_store *store, stream_cache *cache)
{
    mp_id_map_clear(&store->allocator, &cache->stacks[false]);
    mp_id_map_clear(&store->allocator, &cache->stacks[true]);
    mp_id_map_clear(&store->allocator, &cache->frames);
    mp_id_map_clear(&store->allocator, &cache->kinds);
    MP_CLEAR(&store->allocator, cache->levels);
}

void mp_names_free(mp_names *names)
{
    if (!names)
        return;
    mp_store store = names->store;
    for (size_t i = 0; i < names->caches.count; i++)
        empty_cache(&store, &names->caches.items[i]);
    MP_CLEAR(&store.allocator, names->caches);
    mp_map_clear(&store.allocator, &names->cache_indexes);
    MP_CLEAR(&store.allocator, names->pending);
    MP_CLEAR(&store.allocator, names->walked);
    mp_name_tree_free(&names->tree);
    mp_resolver_free(names->resolver);
    mp_release(&store.allocator, names);
}

const mp_names_options *mp_names_options_of(const mp_names *names)
{
    return &names->options;
}

static stream_cache *find_cache(mp_names *names, mp_reader *reader, size_t stream, bool add)
{
    uint64_t key = ((uint64_t)(uintptr_t)reader << 20) + stream;
    uint32_t index;
    for (; mp_store_get(&names->cache_indexes, key, &index); key++) {
        stream_cache *cache = &names->caches.items[index];
        if (cache->reader == reader && cache->stream == stream)
            return cache;
    }
    stream_cache fresh = {.reader = reader, .stream = stream};
    index = (uint32_t)names->caches.count;
    if (!add || !MP_PUSH(&names->store, names->caches, fresh))
        return NULL;
    mp_store_put(&names->store, &names->cache_indexes, key, index);
    return &names->caches.items[index];
}

void mp_names_release(mp_names *names, mp_reader *reader, size_t stream)
{
    size_t end = stream == SIZE_MAX ? mp_reader_stream_count(reader) : stream + 1;
    for (size_t i = stream == SIZE_MAX ? 0 : stream; i < end; i++) {
        stream_cache *cache = find_cache(names, reader, i, false);
        if (cache)
            empty_cache(&names->store, cache);
        mp_reader_unload_definitions(reader, i);
    }
}

/* The inputs' names, unless this machine may have better ones, and has. */
static mp_status ask(mp_names *names, mp_reader *reader, const mp_module *module, uint64_t address,
                     mp_answer *answer)
{
    *answer = (mp_answer){.warning = ""};
    mp_status status = mp_reader_symbols(reader, module, address, &answer->symbols, &answer->count);
    if (answer->count)
        status = mp_embedded_details(reader, module, address, answer->count, &answer->details);
    if (status != MP_OK && status != MP_END)
        return status;
    if (answer->details)
        answer->warning = answer->details->file;
    bool is_whole = answer->count && answer->symbols->line && !*answer->warning;
    if (is_whole || (answer->count && !mp_resolver_has_more_debug_files(names->resolver)))
        return MP_OK;
    mp_answer found;
    status = mp_resolver_ask(names->resolver, module, address, MP_DETAIL_LINES, &found);
    if (!answer->count || (found.count && found.symbols->line))
        *answer = found;
    else if (found.has_file && !answer->symbols->line)
        answer->warning = found.warning;
    return status;
}

static mp_status give(mp_names *names, mp_status status, const mp_answer *answer,
                      const mp_symbol **symbols, size_t *count)
{
    *symbols = answer->symbols;
    *count = answer->count;
    return status == MP_OK ? mp_resolver_warn(names->resolver, answer->warning) : status;
}

mp_status mp_names_symbols(mp_names *names, mp_reader *reader, const mp_module *module,
                           uint64_t address, const mp_symbol **symbols, size_t *count)
{
    mp_answer answer;
    return give(names, ask(names, reader, module, address, &answer), &answer, symbols, count);
}

mp_status mp_names_jit_symbols(mp_names *names, mp_reader *reader, size_t stream, uint64_t address,
                               const mp_symbol **symbols, size_t *count)
{
    mp_status status = mp_embedded_jit_symbols(reader, stream, address, symbols, count);
    if (status != MP_END)
        return status;
    mp_answer answer;
    status = mp_resolver_ask_jit(names->resolver, reader, stream, address, &answer);
    return give(names, status, &answer, symbols, count);
}

mp_status mp_names_details(mp_names *names, mp_reader *reader, const mp_module *module,
                           uint64_t address, mp_answer *answer)
{
    mp_status status = ask(names, reader, module, address, answer);
    if (status != MP_OK || !answer->count || answer->details)
        return status;
    mp_answer found;
    status = mp_resolver_ask(names->resolver, module, address,
                             answer->symbols->line ? MP_DETAIL_LINES : MP_DETAIL_FUNCTION, &found);
    if (found.count == answer->count)
        answer->details = found.details;
    return status;
}

static void add_level(mp_names *names, stream_cache *cache, mp_named_frame frame)
{
    uint32_t id = mp_name_tree_frame(&names->tree, frame);
    MP_PUSH(&names->store, cache->levels, id);
}

static mp_status add_native_levels(mp_names *names, stream_cache *cache, const mp_frame *frame)
{
    const mp_module *module = mp_reader_module(cache->reader, cache->stream, frame->module);
    mp_named_frame named = {.kind = frame->kind, .offset = frame->address};
    const mp_symbol *symbols = NULL;
    size_t count = 0;
    mp_status status = MP_OK;
    if (module) {
        named.module = module->path;
        status = mp_names_symbols(names, cache->reader, module, frame->address, &symbols, &count);
    } else if (frame->module) {
        named.module = "[unknown]"; /* its definition is lost */
    } else {
        status = mp_names_jit_symbols(names, cache->reader, cache->stream, frame->address, &symbols,
                                      &count);
    }
    if (status != MP_OK)
        return status;
    if (!count)
        add_level(names, cache, named);
    for (; count-- > 0; named.inlined = true) {
        named.function = symbols[count].function;
        named.file = symbols[count].file;
        named.line = symbols[count].line;
        add_level(names, cache, named);
    }
    return MP_OK;
}

static mp_status add_levels(mp_names *names, stream_cache *cache, const pending_call *call)
{
    mp_frame frame;
    mp_named_frame named = {.kind = call->kind, .label = "[unknown]"};
    mp_reader_frame(cache->reader, cache->stream, call->frame, &frame);
    if (call->kind == MP_FRAME_NATIVE || call->kind == MP_FRAME_INTERPRETER)
        return add_native_levels(names, cache, &frame);
    if (call->kind == MP_FRAME_PYTHON || call->kind == MP_FRAME_NAMED) {
        named.function = mp_reader_string(cache->reader, cache->stream, frame.function);
        named.file = mp_reader_string(cache->reader, cache->stream, frame.file);
        named.line = frame.line;
        if (named.function && *named.function)
            named.label = named.function;
    } else if (call->kind == MP_FRAME_CUT) {
        named.label = "[cut]";
    } else {
        named.kind = MP_FRAME_UNKNOWN;
    }
    add_level(names, cache, named);
    return MP_OK;
}

static inline void remember(mp_names *names, mp_id_map *map, uint32_t id, uint32_t value)
{
    mp_store_note(&names->store, mp_id_map_put(&names->store.allocator, map, id, value + 1));
}

static inline bool recall(const mp_id_map *map, uint32_t id, uint32_t *value)
{
    uint32_t found = mp_id_map_get(map, id);
    if (found)
        *value = found - 1;
    return found;
}

static __attribute__((noinline)) mp_status name_frame(mp_names *names, stream_cache *cache,
                                                      const pending_call *call)
{
    uint32_t first = (uint32_t)cache->levels.count;
    mp_status status = add_levels(names, cache, call);
    if (status != MP_OK)
        return status;
    MP_PUSH(&names->store, cache->levels, 0);
    remember(names, &cache->frames, call->frame, first);
    return names->store.failed ? MP_NOMEM : MP_OK;
}

/* Gives a call's named frames, outermost first and then a 0. Inlining makes several. */
static inline mp_status levels_of(mp_names *names, stream_cache *cache, const pending_call *call,
                                  const uint32_t **levels)
{
    uint32_t first = (uint32_t)cache->levels.count;
    mp_status status =
        recall(&cache->frames, call->frame, &first) ? MP_OK : name_frame(names, cache, call);
    if (status == MP_OK)
        *levels = &cache->levels.items[first];
    return status;
}

/* A trimmed stack without Python frames is only the outer part of others. */
static bool recall_python(const mp_names *names, const stream_cache *cache, uint32_t stack,
                          uint32_t *named)
{
    return recall(&cache->stacks[true], stack, named) && mp_names_stack(names, *named)->has_python;
}

/* False if the frame is undefined. */
static inline bool find_kind(mp_names *names, stream_cache *cache, pending_call *call)
{
    uint32_t kind;
    if (!recall(&cache->kinds, call->frame, &kind)) {
        mp_frame frame;
        if (!mp_reader_frame(cache->reader, cache->stream, call->frame, &frame))
            return false;
        remember(names, &cache->kinds, call->frame, kind = frame.kind);
    }
    call->kind = (mp_frame_kind)kind;
    return true;
}

/* Lists a stack's innermost call as pending, and gives its parent. */
static inline uint32_t list_call(mp_names *names, stream_cache *cache, uint32_t stack,
                                 bool *trimmed)
{
    pending_call call = {.stack = stack};
    uint32_t parent = 0;
    if (!mp_reader_stack(cache->reader, cache->stream, stack, &parent, &call.frame) ||
        !find_kind(names, cache, &call))
        call.frame = 0;
    *trimmed |= call.kind == MP_FRAME_PYTHON && !names->options.keep_interpreter;
    MP_PUSH(&names->store, names->pending, call);
    return parent;
}

/* Walks outward, listing calls, up to a stack that is named already in the way that is needed. */
static uint32_t list_pending(mp_names *names, stream_cache *cache, uint32_t stack, bool *trimmed)
{
    names->pending.count = 0;
    for (; stack && !names->store.failed; stack = list_call(names, cache, stack, trimmed)) {
        uint32_t named;
        *trimmed = *trimmed || recall_python(names, cache, stack, &named);
        if (recall(&cache->stacks[*trimmed], stack, &named))
            return named;
    }
    return 0;
}

mp_status mp_names_resolve(mp_names *names, mp_reader *reader, size_t stream, uint32_t stack,
                           uint32_t *named)
{
    *named = 0;
    stream_cache *cache = find_cache(names, reader, stream, true);
    if (names->store.failed)
        return MP_NOMEM;
    if (!stack || recall(&cache->stacks[false], stack, named) ||
        recall_python(names, cache, stack, named))
        return MP_OK;
    mp_status status = mp_reader_load_definitions(reader, stream);
    if (status != MP_OK)
        return status;
    bool trimmed = false;
    *named = list_pending(names, cache, stack, &trimmed);
    for (size_t i = names->pending.count; i-- > 0 && !names->store.failed;) {
        const pending_call *call = &names->pending.items[i];
        if (!trimmed || call->kind != MP_FRAME_INTERPRETER) {
            const uint32_t *level;
            if ((status = levels_of(names, cache, call, &level)) != MP_OK)
                return status;
            for (; *level; level++)
                *named = mp_name_tree_call(&names->tree, *named, *level);
        }
        remember(names, &cache->stacks[trimmed], call->stack, *named);
    }
    return names->store.failed ? MP_NOMEM : MP_OK;
}

mp_status mp_names_walk(mp_names *names, mp_reader *reader, size_t stream, uint32_t stack,
                        const uint32_t **frames, size_t *count)
{
    *frames = NULL;
    *count = names->pending.count = names->walked.count = 0;
    stream_cache *cache = find_cache(names, reader, stream, true);
    mp_status status = cache ? mp_reader_load_definitions(reader, stream) : MP_NOMEM;
    bool trimmed = false;
    while (status == MP_OK && stack && !names->store.failed)
        stack = list_call(names, cache, stack, &trimmed);
    for (size_t i = names->pending.count; status == MP_OK && i-- > 0;) {
        const pending_call *call = &names->pending.items[i];
        if (trimmed && call->kind == MP_FRAME_INTERPRETER)
            continue;
        const uint32_t *level;
        for (status = levels_of(names, cache, call, &level); status == MP_OK && *level; level++)
            MP_PUSH(&names->store, names->walked, *level);
    }
    if (status != MP_OK || names->store.failed)
        return status != MP_OK ? status : MP_NOMEM;
    *frames = names->walked.items;
    *count = names->walked.count;
    return MP_OK;
}

uint32_t mp_names_stack_count(const mp_names *names)
{
    return (uint32_t)names->tree.stacks.count;
}

uint32_t mp_names_frame_count(const mp_names *names)
{
    return (uint32_t)names->tree.frames.count;
}

const mp_named_stack *mp_names_stack(const mp_names *names, uint32_t id)
{
    return &names->tree.stacks.items[id];
}

const mp_named_frame *mp_names_frame(const mp_names *names, uint32_t id)
{
    return &names->tree.frames.items[id];
}

const mp_frame_facts *mp_names_facts(const mp_names *names, uint32_t frame)
{
    return &names->tree.facts.items[frame];
}

const char *mp_names_short_file(const mp_names *names, const mp_named_frame *frame)
{
    return mp_short_path(&names->tree.paths, frame->file);
}

void mp_names_retire_file(mp_names *names, const char *file)
{
    mp_short_paths_retire(&names->tree.paths, file);
}

void mp_names_excuse(mp_names *names, uint32_t frame, mp_excuse excuse)
{
    names->tree.facts.items[frame].excuse = (uint8_t)excuse;
}

void mp_names_update_headlines(mp_names *names)
{
    for (size_t i = 1; i < names->tree.stacks.count; i++) {
        mp_named_stack *stack = &names->tree.stacks.items[i];
        uint32_t headline = mp_suspects_pick(&stack->suspects, names->tree.facts.items);
        if (names->options.headlines_only && headline != stack->headline)
            stack->frame = stack->site = headline;
        stack->headline = headline;
    }
}

bool mp_names_add_frame(mp_names *names, mp_named_frame frame, uint32_t *id)
{
    *id = mp_name_tree_frame(&names->tree, frame);
    return !names->store.failed;
}

bool mp_names_add_call(mp_names *names, uint32_t parent, uint32_t frame, uint32_t *id)
{
    *id = mp_name_tree_call(&names->tree, parent, frame);
    return !names->store.failed;
}
