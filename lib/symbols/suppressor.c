#include "lib/symbols/suppressor.h"

#include "lib/symbols/demangle.h"
#include "lib/symbols/extras.h"
#include "lib/symbols/perf_map.h"
#include "lib/symbols/roles.h"
#include "lib/symbols/shorten.h"

#include <stdio.h>
#include <string.h>

/* Older sanitizers put this prefix on the C library's functions that they replace. Only a pattern
 * that spells it out is tried on it, or one for the user's own interceptors would hide every leak.
 */
static uint32_t match_interceptor(const mp_suppressions *suppressions, const char *function)
{
    static const char prefix[] = "__interceptor_";
    char prefixed[64];
    snprintf(prefixed, sizeof prefixed, "%s%s", prefix, function);
    for (size_t i = 0; i < suppressions->patterns.count; i++) {
        mp_suppressions one = {{.items = &suppressions->patterns.items[i], .count = 1}};
        if (strstr(*one.patterns.items, prefix) && mp_suppressions_match(&one, prefixed))
            return (uint32_t)i + 1;
    }
    return 0;
}

static uint32_t match_call(const mp_suppressions *suppressions, unsigned call)
{
    if (call == MP_CALL_NEW)
        return mp_suppressions_match(suppressions, "operator new(unsigned long)");
    if (call == MP_CALL_NEW_ARRAY)
        return mp_suppressions_match(suppressions, "operator new[](unsigned long)");
    const char *function = mp_event_kind_name(MP_EVENT_ALLOC, call);
    uint32_t match = mp_suppressions_match(suppressions, function);
    return match || !function ? match : match_interceptor(suppressions, function);
}

bool mp_suppressions_name_allocator(const mp_suppressions *suppressions)
{
    for (unsigned call = 1; call <= UINT8_MAX; call++)
        if (match_call(suppressions, call))
            return true;
    return false;
}

/* Newer versions of clang end nested templates in ">>", and all others in "> >". */
static uint32_t match_signature(const mp_suppressions *suppressions, char *signature)
{
    uint32_t match = mp_suppressions_match(suppressions, signature);
    if (match || !strstr(signature, "> >"))
        return match;
    char *out = signature + 1;
    for (const char *at = out; *at; at++)
        if (*at != ' ' || out[-1] != '>' || at[1] != '>')
            *out++ = *at;
    *out = '\0';
    return mp_suppressions_match(suppressions, signature);
}

/* `linkage` is "" if it reads as the function does, and NULL if it is not known. */
static uint32_t match_function(const mp_suppressions *suppressions, const char *function,
                               const char *linkage)
{
    char name[MP_NAME_SIZE] = "";
    if (linkage && *linkage)
        mp_demangle_signature(linkage, name);
    else if (linkage || !strstr(function, "::"))
        snprintf(name, sizeof name, "%s", function);
    bool holds_function = strstr(name, function);
    uint32_t match = match_signature(suppressions, name);
    if (match || holds_function)
        return match;
    /* What a report shows must match too, though gcc's sanitizer knows a file's local functions
     * only by their last word. The parenthesis stands for the parameters, so that $ cannot match.
     */
    snprintf(name, sizeof name, "%s(", function);
    return match_signature(suppressions, name);
}

static mp_status match_module_frame(const mp_suppressor *suppressor, const mp_module *module,
                                    uint64_t address, uint32_t *match)
{
    const mp_suppressions *suppressions = suppressor->suppressions;
    if ((*match = mp_suppressions_match(suppressions, module->path)))
        return MP_OK;
    mp_answer answer;
    mp_status status =
        mp_names_details(suppressor->names, suppressor->reader, module, address, &answer);
    for (size_t i = 0; status == MP_OK && !*match && i < answer.count; i++) {
        *match = match_function(suppressions, answer.symbols[i].function,
                                answer.details ? answer.details[i].function : NULL);
        if (!*match)
            *match = mp_suppressions_match(suppressions, answer.symbols[i].file);
        if (!*match && mp_is_runtime_module(module->path))
            *match = match_interceptor(suppressions, answer.symbols[i].function);
    }
    return status;
}

static uint32_t match_texts(const mp_suppressions *suppressions, const char *function,
                            const char *file)
{
    uint32_t match = mp_suppressions_match(suppressions, function);
    return match ? match : mp_suppressions_match(suppressions, file);
}

static mp_status match_jit_frame(const mp_suppressor *suppressor, size_t stream, uint64_t address,
                                 uint32_t *match)
{
    if ((*match = mp_suppressions_match(suppressor->suppressions, "<unknown module>")))
        return MP_OK;
    const mp_symbol *symbol;
    size_t count;
    mp_status status = mp_names_jit_symbols(suppressor->names, suppressor->reader, stream, address,
                                            &symbol, &count);
    if (status == MP_OK && count && !mp_is_ambiguous_jit_name(symbol->function))
        *match = match_texts(suppressor->suppressions, symbol->function, symbol->file);
    return status;
}

/* An import has the name as another tool printed it, mostly with its parameters. */
static uint32_t match_named_frame(const mp_suppressor *suppressor, size_t stream,
                                  const mp_frame *frame)
{
    const char *function = mp_reader_string(suppressor->reader, stream, frame->function);
    const char *file = mp_reader_string(suppressor->reader, stream, frame->file);
    if (frame->kind != MP_FRAME_NAMED || !function)
        return match_texts(suppressor->suppressions, function, file);
    char shown[MP_NAME_SIZE];
    mp_shorten_name(function, shown);
    uint32_t match = match_function(suppressor->suppressions, shown, function);
    return match ? match : mp_suppressions_match(suppressor->suppressions, file);
}

static mp_status match_frame(const mp_suppressor *suppressor, size_t stream, uint32_t id,
                             uint32_t *match)
{
    const mp_reader *reader = suppressor->reader;
    mp_frame frame;
    *match = 0;
    if (!mp_reader_frame(reader, stream, id, &frame))
        return MP_OK;
    if (mp_is_jit_frame(&frame))
        return match_jit_frame(suppressor, stream, frame.address, match);
    const mp_module *module = mp_reader_module(reader, stream, frame.module);
    if (module)
        return match_module_frame(suppressor, module, frame.address, match);
    *match = match_named_frame(suppressor, stream, &frame);
    return MP_OK;
}

static bool recall(const mp_map *table, size_t stream, uint32_t id, uint32_t *match)
{
    const mp_map_slot *known = mp_map_get(table, mp_map_key(stream, id));
    if (known)
        *match = known->extra;
    return known;
}

static mp_status remember(mp_map *table, size_t stream, uint32_t id, uint32_t match)
{
    return mp_map_put(table, (mp_map_slot){mp_map_key(stream, id), 1, match}) ? MP_OK : MP_NOMEM;
}

/* Takes the match of the stack's parent, and gives the stack's. */
static mp_status match_one_deeper(mp_suppressor *suppressor, size_t stream, uint32_t stack,
                                  uint32_t *match)
{
    uint32_t parent, frame, own = 0;
    mp_status status = MP_OK;
    if (mp_reader_stack(suppressor->reader, stream, stack, &parent, &frame) &&
        !recall(&suppressor->frames, stream, frame, &own) &&
        (status = match_frame(suppressor, stream, frame, &own)) == MP_OK)
        status = remember(&suppressor->frames, stream, frame, own);
    *match = own ? own : *match;
    return status == MP_OK ? remember(&suppressor->stacks, stream, stack, *match) : status;
}

mp_status mp_suppressor_match(mp_suppressor *suppressor, size_t stream, const mp_event *allocation,
                              uint32_t *match)
{
    *match = 0;
    if (!suppressor->suppressions->patterns.count ||
        (*match = match_call(suppressor->suppressions, allocation->kind)) || !allocation->stack)
        return MP_OK;
    mp_status status = mp_reader_load_definitions(suppressor->reader, stream);
    suppressor->path.count = 0;
    for (uint32_t stack = allocation->stack, frame;
         status == MP_OK && stack && !recall(&suppressor->stacks, stream, stack, match);) {
        uint32_t *step = MP_APPEND(suppressor->path);
        if (!step)
            return MP_NOMEM;
        *step = stack;
        if (!mp_reader_stack(suppressor->reader, stream, stack, &stack, &frame))
            break;
    }
    for (size_t i = suppressor->path.count; status == MP_OK && i-- > 0;)
        status = match_one_deeper(suppressor, stream, suppressor->path.items[i], match);
    return status;
}

void mp_suppressor_free(mp_suppressor *suppressor)
{
    mp_map_clear(NULL, &suppressor->frames);
    mp_map_clear(NULL, &suppressor->stacks);
    free(suppressor->path.items);
}
