#include "lib/report/calls.h"

#include "lib/base/intern.h"
#include "lib/base/map.h"

#include <string.h>

/* A sample on its way into the tree. */
typedef struct {
    uint32_t sample, node, stack;
    uint64_t before, after;
} climber;

typedef struct {
    mp_call_tree *tree;
    const mp_names *names;
    const mp_call_tree_options *options;
    mp_store store;
    mp_texts roots;
    mp_map children; /* from a node and a key to the child */
    MP_VECTOR(climber) climbers;
} grower;

/* Frame ids and text numbers are below 2^31. */
#define ROOT_KEY (UINT32_C(1) << 31)

static uint32_t child_of(grower *grow, uint32_t parent, uint32_t key, const char *root)
{
    mp_call_tree *tree = grow->tree;
    mp_map_slot slot = {mp_map_key(parent, key), (uint32_t)tree->count, 0};
    const mp_map_slot *known = mp_map_get(&grow->children, slot.key);
    if (known)
        return known->value;
    mp_call_node *node = MP_APPEND(*tree);
    if (!node || !mp_map_put(&grow->children, slot)) {
        grow->store.failed = true;
        return 0;
    }
    *node = (mp_call_node){.root = root,
                           .frame = root ? 0 : key,
                           .parent = parent,
                           .depth = tree->items[parent].depth + 1};
    return slot.value;
}

static uint32_t step(grower *grow, uint32_t parent, uint32_t stack)
{
    mp_likeness likeness = grow->options->likeness;
    uint32_t frame =
        mp_frame_alike(grow->names, mp_names_stack(grow->names, stack)->frame, likeness);
    const mp_call_node *above = &grow->tree->items[parent];
    if (likeness == MP_ALIKE_MODULE && parent && !above->root && above->frame == frame)
        return parent;
    return child_of(grow, parent, frame, NULL);
}

static void add_climbers(grower *grow, const mp_report *report)
{
    for (size_t i = 0; i < report->profile.count && !grow->store.failed; i++) {
        const mp_sample *sample = &report->profile.items[i];
        climber one = {.sample = (uint32_t)i,
                       .stack = sample->stack,
                       .before = report->by_count ? sample->blocks_before : sample->bytes_before,
                       .after = report->by_count ? sample->blocks : sample->bytes};
        if (grow->options->inverted && grow->options->from_headline)
            one.stack = grow->options->likeness == MP_ALIKE_MODULE
                            ? mp_stack_from_allocating(grow->names, one.stack)
                            : mp_stack_from_headline(grow->names, one.stack);
        if (sample->root)
            one.node = child_of(
                grow, 0, ROOT_KEY | mp_intern_number(&grow->store, &grow->roots, sample->root),
                sample->root);
        MP_PUSH(&grow->store, grow->climbers, one);
    }
}

static void settle(grower *grow, const climber *one)
{
    grow->tree->items[one->node].own_before += one->before;
    grow->tree->items[one->node].own_after += one->after;
    if (grow->options->ends)
        grow->options->ends[one->sample] = one->node;
}

/* Each named stack is placed once for each root, however many samples lie beneath it. */
static void grow_down(grower *grow)
{
    mp_map placed = {0};
    MP_VECTOR(uint32_t) path = {0};
    for (size_t i = 0; i < grow->climbers.count && !grow->store.failed; i++) {
        climber *one = &grow->climbers.items[i];
        uint32_t top = one->node, stack = one->stack;
        const mp_map_slot *known;
        do {
            known = mp_map_get(&placed, mp_map_key(top, stack));
            if (!known)
                MP_PUSH(&grow->store, path, stack);
            stack = mp_names_stack(grow->names, stack)->parent;
        } while (stack && !known);
        one->node = known ? known->value : top;
        while (path.count && !grow->store.failed) {
            stack = path.items[--path.count];
            one->node = step(grow, one->node, stack);
            mp_store_note(&grow->store,
                          mp_map_put(&placed, (mp_map_slot){mp_map_key(top, stack), one->node, 0}));
        }
        settle(grow, one);
    }
    mp_map_clear(NULL, &placed);
    MP_CLEAR(&grow->store.allocator, path);
}

static void climb(grower *grow, climber *one)
{
    uint32_t from = one->node;
    do {
        one->node = step(grow, from, one->stack);
        one->stack = mp_names_stack(grow->names, one->stack)->parent;
    } while (one->node == from && one->stack);
    if (one->node != from)
        grow->tree->items[one->node].weight += MP_HIGHER(one->before, one->after);
}

/* Inverted stacks share little, so all climb one level at a time and light branches stop early. */
static void grow_up(grower *grow)
{
    climber *all = grow->climbers.items;
    size_t count = grow->climbers.count;
    double least = 0;
    for (size_t i = 0; i < count; i++)
        least += (double)MP_HIGHER(all[i].before, all[i].after);
    least *= grow->options->least_share;
    while (count && !grow->store.failed) {
        for (size_t i = 0; i < count; i++)
            climb(grow, &all[i]);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            mp_call_node *node = &grow->tree->items[all[i].node];
            if (all[i].stack && (double)node->weight >= least &&
                node->depth < grow->options->most_depth) {
                all[kept++] = all[i];
                continue;
            }
            node->unfollowed += all[i].stack ? all[i].after : 0;
            settle(grow, &all[i]);
        }
        count = kept;
    }
}

static void add_up(mp_call_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        mp_call_node *node = &tree->items[i];
        node->before = node->own_before;
        node->after = node->own_after;
        node->weight = MP_HIGHER(node->before, node->after);
    }
    for (size_t i = tree->count; --i;) {
        const mp_call_node *node = &tree->items[i];
        tree->items[node->parent].before += node->before;
        tree->items[node->parent].after += node->after;
        tree->items[node->parent].weight += node->weight;
    }
}

typedef struct {
    uint64_t weight;
    uint32_t node;
} ranked_node;

static int lightest_first(const void *left, const void *right)
{
    const ranked_node *a = left, *b = right;
    return a->weight != b->weight ? MP_ORDER(a->weight, b->weight) : MP_ORDER(b->node, a->node);
}

static bool link_siblings(mp_call_tree *tree)
{
    MP_VECTOR(ranked_node) order = {0};
    if (!MP_EXTEND(order, tree->count - 1))
        return false;
    for (uint32_t id = 1; id <= order.count; id++)
        order.items[id - 1] = (ranked_node){tree->items[id].weight, id};
    MP_SORT(order, lightest_first);
    for (size_t i = 0; i < order.count; i++) {
        mp_call_node *node = &tree->items[order.items[i].node];
        node->next_sibling = tree->items[node->parent].first_child;
        tree->items[node->parent].first_child = order.items[i].node;
    }
    free(order.items);
    return true;
}

bool mp_call_tree_grow(mp_call_tree *tree, const mp_report *report,
                       const mp_call_tree_options *options)
{
    if (!MP_APPEND(*tree))
        return false;
    grower grow = {.tree = tree, .names = report->names, .options = options};
    add_climbers(&grow, report);
    (options->inverted ? grow_up : grow_down)(&grow);
    mp_texts_clear(&grow.store, &grow.roots);
    mp_map_clear(NULL, &grow.children);
    MP_CLEAR(&grow.store.allocator, grow.climbers);
    add_up(tree);
    return !grow.store.failed && link_siblings(tree);
}

uint32_t mp_call_tree_next(const mp_call_tree *tree, uint32_t node, bool descend)
{
    if (descend && tree->items[node].first_child)
        return tree->items[node].first_child;
    while (node && !tree->items[node].next_sibling)
        node = tree->items[node].parent;
    return tree->items[node].next_sibling;
}
