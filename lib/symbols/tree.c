#include "lib/symbols/tree.h"

#include "lib/base/hash.h"
#include "lib/base/paths.h"
#include "lib/symbols/packages.h"
#include "lib/symbols/shorten.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void mp_name_tree_start(mp_name_tree *tree, mp_store *store, const mp_names_options *options)
{
    *tree = (mp_name_tree){.store = store, .options = options};
    mp_name_tree_frame(tree, (mp_named_frame){.label = "[no stack]"});
    MP_PUSH(store, tree->stacks, (mp_named_stack){0});
    MP_PUSH(store, tree->first_callees, (mp_callee){0});
}

void mp_name_tree_free(mp_name_tree *tree)
{
    const mp_allocator *allocator = &tree->store->allocator;
    MP_CLEAR(allocator, tree->frames);
    MP_CLEAR(allocator, tree->facts);
    MP_CLEAR(allocator, tree->stacks);
    MP_CLEAR(allocator, tree->first_callees);
    mp_map_clear(allocator, &tree->cut_stacks);
    mp_id_map_clear(allocator, &tree->imports);
    mp_short_paths_clear(tree->store, &tree->paths);
    mp_map_clear(allocator, &tree->frame_ids);
    mp_map_clear(allocator, &tree->stack_ids);
    mp_map_clear(allocator, &tree->lines);
    mp_map_clear(allocator, &tree->modules);
    mp_texts_clear(tree->store, &tree->texts);
}

/* Replaces a text with its lasting copy, and returns its number. */
static uint64_t keep(mp_name_tree *tree, const char **text)
{
    uint32_t number = mp_intern_number(tree->store, &tree->texts, *text ? *text : "");
    *text = mp_interned_text(&tree->texts, number);
    return number;
}

static uint64_t keep_label(mp_name_tree *tree, mp_named_frame *frame)
{
    char place[300];
    if (!frame->label && *frame->function) {
        frame->label = frame->function;
    } else if (!frame->label) {
        snprintf(place, sizeof place, "%.255s%s0x%" PRIx64, mp_base_name(frame->module),
                 *frame->module ? "+" : "", frame->offset);
        frame->label = place;
    }
    return keep(tree, &frame->label);
}

static bool same_frame(const mp_named_frame *a, const mp_named_frame *b)
{
    return a->label == b->label && a->function == b->function && a->file == b->file &&
           a->module == b->module && a->offset == b->offset && a->line == b->line &&
           a->kind == b->kind && a->inlined == b->inlined;
}

static uint32_t first_with(mp_name_tree *tree, mp_map *firsts, uint64_t key, uint32_t id)
{
    if (!mp_store_get(firsts, key, &id))
        mp_store_put(tree->store, firsts, key, id);
    return id;
}

static mp_frame_facts facts_of(mp_name_tree *tree, const mp_named_frame *frame)
{
    /* Without lines, a function has a frame for each of its calls, and roles take long to tell. */
    if (frame->same_line < tree->frames.count) {
        const mp_named_frame *twin = &tree->frames.items[frame->same_line];
        mp_frame_facts known = tree->facts.items[frame->same_line];
        known.excuse = MP_EXCUSE_NONE;
        if (twin->kind == frame->kind && twin->module == frame->module &&
            twin->function == frame->function)
            return known;
    }
    mp_role role = mp_role_of(frame, tree->options);
    mp_frame_facts facts = {.owner = frame->same_function,
                            .traits = (uint16_t)mp_traits_of(frame, role, tree->options),
                            .role = (uint8_t)role};
    if (role == MP_ROLE_PACKAGE) {
        char package[MP_PACKAGE_NAME_SIZE];
        mp_package_name(frame->file, package);
        facts.owner = mp_intern_number(tree->store, &tree->texts, package);
    }
    return facts;
}

uint32_t mp_name_tree_frame(mp_name_tree *tree, mp_named_frame frame)
{
    char shortened[MP_NAME_SIZE];
    if (frame.kind == MP_FRAME_NAMED && frame.function && *frame.function) {
        mp_shorten_name(frame.function, shortened);
        frame.label = frame.function = shortened;
    } else if (frame.kind == MP_FRAME_NAMED && frame.file && *frame.file) {
        snprintf(shortened, sizeof shortened, "[unknown in %s]", mp_base_name(frame.file));
        frame.label = shortened;
    }
    keep(tree, &frame.function);
    uint64_t file = keep(tree, &frame.file), module = keep(tree, &frame.module);
    uint64_t label = keep_label(tree, &frame);
    if (frame.line && *frame.function && !tree->options->keep_offsets)
        frame.offset = 0;

    uint64_t parts[] = {label, file, module, frame.offset, frame.line};
    uint64_t key = mp_hash(parts, sizeof parts);
    uint32_t id;
    for (; mp_store_get(&tree->frame_ids, key, &id); key++)
        if (same_frame(&tree->frames.items[id], &frame))
            return id;

    id = (uint32_t)tree->frames.count;
    /* Text numbers are below 2^31, which leaves a bit to tell the two kinds of key apart. */
    uint64_t in_file = first_with(tree, &tree->lines, (uint64_t)1 << 63 | label << 32 | file, id);
    frame.same_line = first_with(tree, &tree->lines, in_file << 32 | frame.line, id);
    frame.same_function = (uint32_t)in_file;
    frame.same_module = first_with(tree, &tree->modules, module ? module : file, id);
    mp_frame_facts facts = facts_of(tree, &frame);
    mp_short_paths_add(tree->store, &tree->paths, frame.file);
    if (tree->store->failed || !MP_PUSH(tree->store, tree->facts, facts) ||
        !MP_PUSH(tree->store, tree->frames, frame))
        return 0;
    mp_store_put(tree->store, &tree->frame_ids, key, id);
    return id;
}

static bool is_better_site(const mp_name_tree *tree, uint32_t inner, uint32_t outer)
{
    const mp_named_frame *frames = tree->frames.items;
    if (frames[inner].kind == MP_FRAME_PYTHON || outer == 0)
        return true;
    return frames[outer].kind != MP_FRAME_PYTHON &&
           tree->facts.items[inner].role != MP_ROLE_ALLOCATOR;
}

static inline mp_named_stack deepen(const mp_name_tree *tree, uint32_t parent, uint32_t frame)
{
    const mp_frame_facts *facts = tree->facts.items;
    const mp_named_stack *outer = &tree->stacks.items[parent];
    mp_frame_kind kind = tree->frames.items[frame].kind;
    mp_suspects suspects = mp_suspects_after(outer->suspects, frame, facts);
    return (mp_named_stack){
        .parent = parent,
        .frame = frame,
        .depth = outer->depth + 1,
        .site = is_better_site(tree, frame, outer->site) ? frame : outer->site,
        .headline = mp_suspects_pick(&suspects, facts),
        .suspects = suspects,
        .has_python = outer->has_python || kind == MP_FRAME_PYTHON,
        .has_cut = outer->has_cut || kind == MP_FRAME_CUT,
        .has_unknown = outer->has_unknown || (frame && kind == MP_FRAME_UNKNOWN),
    };
}

static uint32_t add_stack(mp_name_tree *tree, mp_named_stack stack)
{
    if (!MP_PUSH(tree->store, tree->first_callees, (mp_callee){0}) ||
        !MP_PUSH(tree->store, tree->stacks, stack))
        return 0;
    return (uint32_t)tree->stacks.count - 1;
}

static unsigned kinds_of(const mp_named_stack *stack)
{
    return stack->has_python * 4U + stack->has_cut * 2U + stack->has_unknown;
}

/* A cut stack's frame is its headline, or an import that has yet to get its name. */
static uint32_t cut_stack(mp_name_tree *tree, mp_named_stack stack)
{
    bool importing =
        tree->import && (stack.frame == tree->import || stack.headline == tree->import);
    uint64_t key =
        mp_hash(&stack.suspects, sizeof stack.suspects) + kinds_of(&stack) * 2 + importing;
    uint32_t id;
    for (; mp_store_get(&tree->cut_stacks, key, &id); key++) {
        const mp_named_stack *known = &tree->stacks.items[id];
        if (memcmp(&known->suspects, &stack.suspects, sizeof stack.suspects) == 0 &&
            kinds_of(known) == kinds_of(&stack) &&
            importing == (known->frame && known->frame == tree->import))
            return id;
    }
    stack.site = stack.headline;
    stack.frame = importing ? tree->import : stack.headline;
    stack.parent = 0;
    stack.depth = 1;
    id = add_stack(tree, stack);
    mp_store_put(tree->store, &tree->cut_stacks, key, id);
    return id;
}

static __attribute__((noinline)) uint32_t add_new_call(mp_name_tree *tree, uint32_t parent,
                                                       uint32_t frame)
{
    mp_named_stack stack = deepen(tree, parent, frame);
    if (tree->options->sites_only) {
        stack.headline = stack.site;
        stack.suspects = (mp_suspects){.frames = {stack.site}};
    }
    bool is_cut = tree->options->headlines_only || tree->options->sites_only;
    uint32_t id = is_cut ? cut_stack(tree, stack) : add_stack(tree, stack);
    if (tree->first_callees.items[parent].stack)
        mp_store_put(tree->store, &tree->stack_ids, mp_map_key(parent, frame), id);
    else
        tree->first_callees.items[parent] = (mp_callee){frame, id};
    return id;
}

static inline uint32_t add_call(mp_name_tree *tree, uint32_t parent, uint32_t frame)
{
    if (tree->store->failed)
        return 0;
    mp_callee first = tree->first_callees.items[parent];
    if (first.stack && first.frame == frame)
        return first.stack;
    uint32_t id;
    if (first.stack && mp_store_get(&tree->stack_ids, mp_map_key(parent, frame), &id))
        return id;
    return add_new_call(tree, parent, frame);
}

static uint32_t import_frame(mp_name_tree *tree, const char *label)
{
    return mp_name_tree_frame(tree, (mp_named_frame){.kind = MP_FRAME_PYTHON,
                                                     .function = label,
                                                     .file = "<frozen importlib._bootstrap>"});
}

/* "import NAME", if importlib starts a module by calling this frame; otherwise 0. */
static uint32_t named_import(mp_name_tree *tree, uint32_t callee)
{
    static const char word[] = "import ", native[] = "PyInit_";
    uint32_t id = mp_id_map_get(&tree->imports, callee);
    if (id)
        return id;
    const mp_named_frame *frame = &tree->frames.items[callee];
    char label[300], *name = stpcpy(label, word);
    if (strcmp(frame->label, "<module>") == 0)
        mp_import_name(frame->file, name, sizeof label - strlen(word));
    else if (strncmp(frame->label, native, strlen(native)) == 0)
        snprintf(name, sizeof label - strlen(word), "%s", frame->label + strlen(native));
    else
        return 0;
    id = import_frame(tree, label);
    mp_store_note(tree->store,
                  id && mp_id_map_put(&tree->store->allocator, &tree->imports, callee, id));
    return id;
}

uint32_t mp_name_tree_call(mp_name_tree *tree, uint32_t parent, uint32_t frame)
{
    if (tree->store->failed)
        return 0;
    bool importing = tree->import && tree->stacks.items[parent].frame == tree->import;
    if (tree->facts.items[frame].traits & MP_TRAIT_IMPORT && tree->options->fold_imports &&
        !(tree->facts.items[frame].traits & MP_TRAIT_NAMED_IMPORT)) {
        tree->import = tree->import ? tree->import : import_frame(tree, "import");
        return importing ? parent : add_call(tree, parent, tree->import);
    }
    uint32_t named = importing ? named_import(tree, frame) : 0;
    /* The named import takes the place of the other, which has changed no suspects. */
    if (named && !tree->options->headlines_only)
        parent = tree->stacks.items[parent].parent;
    if (named)
        parent = add_call(tree, parent, named);
    return add_call(tree, parent, frame);
}
