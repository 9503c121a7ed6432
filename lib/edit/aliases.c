#include "lib/edit/aliases.h"

#include "lib/base/bytes.h"
#include "lib/symbols/binary.h"
#include "lib/symbols/frames.h"
#include "lib/symbols/runtimes.h"

#include <inttypes.h>
#include <stdio.h>

/* roles.c knows these prefixes. */
static const char *role_prefix(mp_alias_kind kind, const char *text)
{
    char function[MP_NAME_SIZE] = "";
    if (kind == MP_ALIAS_FUNCTION)
        mp_shorten_name(text, function);
    mp_named_frame frame = {.kind = kind == MP_ALIAS_SCRIPT ? MP_FRAME_PYTHON : MP_FRAME_NAMED,
                            .label = "",
                            .function = function,
                            .file = kind == MP_ALIAS_FILE || kind == MP_ALIAS_SCRIPT ? text : "",
                            .module = kind == MP_ALIAS_MODULE ? text : ""};
    const mp_names_options options = {0};
    mp_role role = mp_role_of(&frame, &options);
    if (mp_traits_of(&frame, role, &options) & MP_TRAIT_GENERATED)
        return "generated-";
    switch (role) {
    case MP_ROLE_ALLOCATOR:
        return "allocator-";
    case MP_ROLE_RUNTIME:
        return "runtime-";
    case MP_ROLE_UNNAMED_LIBRARY:
    case MP_ROLE_PYTHON_LIBRARY:
        return "library-";
    case MP_ROLE_PACKAGE:
        return "package-";
    default:
        return "";
    }
}

static const char *runtime_tag(mp_alias_kind kind, const char *text)
{
    if (kind != MP_ALIAS_FUNCTION)
        return kind == MP_ALIAS_MODULE ? mp_runtime_module_tag(text) : "";
    char function[MP_NAME_SIZE];
    mp_shorten_name(text, function);
    return mp_runtime_function_tag(function);
}

const char *mp_alias(mp_aliases *aliases, mp_alias_kind kind, const char *text)
{
#define NAME(name, word) word,
    static const char *const words[] = {MP_ALIAS_KINDS(NAME)};
#undef NAME
    uint32_t number = mp_intern_number(&aliases->store, &aliases->originals[kind], text);
    if (!number)
        return "";
    char alias[48];
    snprintf(alias, sizeof alias, "%s%s-%s%" PRIu32, role_prefix(kind, text), words[kind],
             runtime_tag(kind, text), number);
    return mp_intern(&aliases->store, &aliases->made, alias);
}

/* One with no build id gets one too, since its names would otherwise go by its alias, which every
 * redacted capture uses. */
mp_module mp_alias_module(mp_aliases *aliases, const mp_module *module)
{
    mp_module alias = {.path = mp_alias(aliases, MP_ALIAS_MODULE, module->path),
                       .bias = module->bias,
                       .build_id_size = 2 * sizeof(uint64_t)};
    char id[MP_BUILD_ID_TEXT_SIZE];
    mp_build_id_text(module, id);
    mp_store64(alias.build_id, aliases->seed);
    mp_store64(alias.build_id + sizeof(uint64_t),
               mp_intern_number(&aliases->store, &aliases->builds,
                                module->build_id_size ? id : alias.path));
    return alias;
}

const mp_symbol *mp_alias_symbols(mp_aliases *aliases, const mp_symbol *symbols, size_t count)
{
    mp_symbol *copies =
        mp_arena_take(&aliases->store.allocator, &aliases->symbols, count * sizeof *copies);
    for (size_t i = 0; mp_store_note(&aliases->store, copies) && i < count; i++) {
        copies[i].function = mp_alias(aliases, MP_ALIAS_FUNCTION, symbols[i].function);
        copies[i].file = mp_alias(aliases, MP_ALIAS_FILE, symbols[i].file);
        copies[i].line = symbols[i].line;
    }
    return copies;
}

mp_alias_kind mp_alias_kind_of(const mp_event *event)
{
    switch (event->type) {
    case MP_EVENT_THREAD:
        return MP_ALIAS_THREAD;
    case MP_EVENT_MARK:
        return MP_ALIAS_MARK;
    case MP_EVENT_NOTE:
        return MP_ALIAS_NOTE;
    default:
        return MP_ALIAS_PATH;
    }
}

void mp_aliases_free(mp_aliases *aliases)
{
    for (size_t kind = 0; kind < MP_ALIAS_KIND_COUNT; kind++)
        mp_texts_clear(&aliases->store, &aliases->originals[kind]);
    mp_texts_clear(&aliases->store, &aliases->builds);
    mp_texts_clear(&aliases->store, &aliases->made);
    mp_arena_clear(&aliases->store.allocator, &aliases->symbols);
}
