#include "lib/symbols/tree.h"

#include "lib/base/hash.h"
#include "lib/base/paths.h"
#include "lib/symbols/roles.h"
#include "lib/symbols/shorten.h"

#include <inttypes.h>
#include <stdio.h>

void mp_name_tree_start(mp_name_tree *tree, mp_store *store, const mp_names_options *options)
{
    *tree = (mp_name_tree){.store = store, .options = options};
    mp_name_tree_frame(tree, (mp_named_frame){.label = "[no stack]"});
    MP_PUSH(store, tree->stacks, (mp_named_stack){0});
    MP_PUSH(store, tree->first_callees, 0);
}

void mp_name_tree_free(mp_name_tree *tree)
{
    const mp_allocator *allocator = &tree->store->allocator;
    MP_CLEAR(allocator, tree->frames);
    MP_CLEAR(allocator, tree->roles);
    MP_CLEAR(allocator, tree->stacks);
    MP_CLEAR(allocator, tree->first_callees);
    mp_id_map_clear(allocator, &tree->headline_stacks);
    mp_map_clear(allocator, &tree->frame_ids);
    mp_map_clear(allocator, &tree->stack_ids);
    mp_map_clear(allocator, &tree->functions);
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
    frame.same_function = first_with(tree, &tree->functions,
                                     label << 32 | (frame.kind == MP_FRAME_PYTHON ? file : 0), id);
    frame.same_module = first_with(tree, &tree->modules, module ? module : file, id);
    uint8_t role = (uint8_t)mp_role_of(&frame, tree->options);
    if (tree->store->failed || !MP_PUSH(tree->store, tree->roles, role) ||
        !MP_PUSH(tree->store, tree->frames, frame))
        return 0;
    mp_store_put(tree->store, &tree->frame_ids, key, id);
    return id;
}

static bool is_better_site(const mp_name_tree *tree, uint32_t inner, uint32_t outer)
{
    const mp_named_frame *frames = tree->frames.items;
    const uint8_t *roles = tree->roles.items;
    if (frames[inner].kind == MP_FRAME_PYTHON || outer == 0)
        return true;
    return frames[outer].kind != MP_FRAME_PYTHON && roles[inner] != MP_ROLE_ALLOCATOR;
}

static inline mp_named_stack deepen(const mp_name_tree *tree, uint32_t parent, uint32_t frame)
{
    const uint8_t *roles = tree->roles.items;
    const mp_named_stack *outer = &tree->stacks.items[parent];
    mp_frame_kind kind = tree->frames.items[frame].kind;
    return (mp_named_stack){
        .parent = parent,
        .frame = frame,
        .depth = outer->depth + 1,
        .site = is_better_site(tree, frame, outer->site) ? frame : outer->site,
        .headline = roles[frame] >= roles[outer->headline] ? frame : outer->headline,
        .has_python = outer->has_python || kind == MP_FRAME_PYTHON,
        .has_cut = outer->has_cut || kind == MP_FRAME_CUT,
        .has_unknown = outer->has_unknown || (frame && kind == MP_FRAME_UNKNOWN),
    };
}

static uint32_t add_stack(mp_name_tree *tree, mp_named_stack stack)
{
    if (!MP_PUSH(tree->store, tree->first_callees, 0) || !MP_PUSH(tree->store, tree->stacks, stack))
        return 0;
    return (uint32_t)tree->stacks.count - 1;
}

static uint32_t headline_stack(mp_name_tree *tree, mp_named_stack stack)
{
    uint64_t key = (uint64_t)stack.headline * 8 + stack.has_python * 4U + stack.has_cut * 2U +
                   stack.has_unknown;
    uint32_t id = mp_id_map_get(&tree->headline_stacks, key);
    if (id)
        return id;
    stack.frame = stack.site = stack.headline;
    stack.parent = 0;
    stack.depth = 1;
    id = add_stack(tree, stack);
    mp_store_note(tree->store,
                  id && mp_id_map_put(&tree->store->allocator, &tree->headline_stacks, key, id));
    return id;
}

uint32_t mp_name_tree_call(mp_name_tree *tree, uint32_t parent, uint32_t frame)
{
    if (tree->store->failed)
        return 0;
    if (tree->options->headlines_only)
        return headline_stack(tree, deepen(tree, parent, frame));
    uint64_t key = (uint64_t)parent << 32 | frame;
    uint32_t id, first = tree->first_callees.items[parent];
    if (first && tree->stacks.items[first].frame == frame)
        return first;
    if (first && mp_store_get(&tree->stack_ids, key, &id))
        return id;
    id = add_stack(tree, deepen(tree, parent, frame));
    if (first)
        mp_store_put(tree->store, &tree->stack_ids, key, id);
    else
        tree->first_callees.items[parent] = id;
    return id;
}
