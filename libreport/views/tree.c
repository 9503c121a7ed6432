/* The call tree, from the outermost callers down or from the sites up. */
#include "libreport/frames.h"
#include "libreport/text.h"
#include "libreport/views/groups.h"

#include <stdlib.h>

/* Node 0 is above the roots. A parent's index is below its children's. */
typedef struct {
    mp_amount amount;
    uint64_t weight;
    const char *owner; /* if it stands for a process or thread, not a frame */
    uint32_t index, parent, frame, depth;
} node;

typedef struct {
    mp_pass *pass;
    mp_groups groups;
    MP_VECTOR(node) nodes;
    mp_table node_index; /* by parent and key */
    uint64_t least;      /* the weight below which nodes are pruned */
} tree;

static uint64_t weight_of(const tree *all, mp_amount amount)
{
    return all->pass->query->by_count ? mp_amount_blocks(amount) : amount.bytes;
}

/* Gives 0 after a failure. */
static uint32_t child_of(tree *all, uint32_t parent, uint32_t key, node model)
{
    const mp_slot *known = mp_table_find(&all->node_index, mp_table_key(parent, key));
    if (known)
        return known->value;
    model.index = (uint32_t)all->nodes.count;
    model.parent = parent;
    model.depth = parent ? all->nodes.items[parent].depth + 1 : 0;
    if (!MP_APPEND(all->nodes) ||
        !mp_table_put(&all->node_index, (mp_slot){mp_table_key(parent, key), model.index, 0})) {
        all->pass->report->failed = true;
        return 0;
    }
    all->nodes.items[model.index] = model;
    return model.index;
}

/* Calls within one module are one node when the tree is by module. */
static uint32_t frame_node(tree *all, uint32_t parent, uint32_t frame)
{
    const mp_query *query = all->pass->query;
    uint32_t key = mp_groups_frame_key(query, frame);
    if (query->by == MP_BY_MODULE && parent &&
        key == mp_groups_frame_key(query, all->nodes.items[parent].frame))
        return parent;
    return child_of(all, parent, key, (node){.frame = frame});
}

static uint32_t root_for(tree *all, const mp_group *entry)
{
    if (!all->groups.owners.count)
        return 0;
    return child_of(all, 0, entry->owner,
                    (node){.owner = all->groups.owners.items[entry->owner].label});
}

static void grow_down(tree *all)
{
    mp_report *report = all->pass->report;
    MP_VECTOR(uint32_t) path = {0};
    mp_table placed = {0}; /* from a root and a named stack to its node */
    for (size_t i = 0; i < all->groups.entries.count && !report->failed; i++) {
        const mp_group *entry = &all->groups.entries.items[i];
        uint32_t root = root_for(all, entry), stack = entry->stack;
        const mp_slot *known;
        for (; !(known = mp_table_find(&placed, mp_table_key(root, stack))) && stack;
             stack = mp_names_stack(report->names, stack)->parent)
            MP_REPORT_ADD(report, path, stack);
        uint32_t at = known ? known->extra : entry->stack ? root : frame_node(all, root, 0);
        while (path.count) {
            stack = path.items[--path.count];
            at = frame_node(all, at, mp_names_stack(report->names, stack)->frame);
            report->failed |= !mp_table_put(&placed, (mp_slot){mp_table_key(root, stack), 1, at});
        }
        mp_amount_add(&all->nodes.items[at].amount, entry->amount);
    }
    for (size_t i = all->nodes.count; --i;)
        mp_amount_add(&all->nodes.items[all->nodes.items[i].parent].amount,
                      all->nodes.items[i].amount);
    free(path.items);
    mp_table_clear(&placed);
}

/* Takes the next step of an entry's path. Its `owner` is its node, and its `stack` what is left. */
static void step_up(tree *all, mp_group *entry)
{
    const mp_query *query = all->pass->query;
    uint32_t from = entry->owner;
    do {
        const mp_named_stack *stack = mp_names_stack(query->names, entry->stack);
        entry->owner = frame_node(all, from, stack->frame);
        entry->stack = stack->parent;
    } while (entry->owner == from && entry->stack);
    if (entry->owner != from)
        mp_amount_add(&all->nodes.items[entry->owner].amount, entry->amount);
}

/* Paths share no ends here, so they grow a level at a time, and only while they weigh enough. */
static void grow_up(tree *all)
{
    const mp_query *query = all->pass->query;
    mp_group *entries = all->groups.entries.items;
    size_t count = all->groups.entries.count;
    for (size_t i = 0; i < count; i++) {
        entries[i].owner = root_for(all, &entries[i]);
        mp_amount_add(&all->nodes.items[entries[i].owner].amount, entries[i].amount);
        if (!query->whole_stacks)
            entries[i].stack = mp_stack_from_headline(query->names, entries[i].stack);
    }
    while (count && !all->pass->report->failed) {
        for (size_t i = 0; i < count; i++)
            step_up(all, &entries[i]);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (entries[i].stack &&
                weight_of(all, all->nodes.items[entries[i].owner].amount) >= all->least)
                entries[kept++] = entries[i];
        count = kept;
    }
}

static int compare_nodes(const void *left, const void *right)
{
    const node *a = left, *b = right;
    if (a->parent != b->parent)
        return MP_ORDER(a->parent, b->parent);
    if (!a->index || !b->index || a->weight == b->weight)
        return MP_ORDER(a->index, b->index);
    return MP_ORDER(b->weight, a->weight);
}

/* A node with no index stands for `pruned` siblings. */
static void add_row(tree *all, mp_grid *grid, const node *at, mp_row row, size_t pruned)
{
    mp_pass *pass = all->pass;
    row.weight = weight_of(all, at->amount);
    row.depth = at->depth;
    row.label =
        pruned ? mp_report_text(pass->report, "[%s more]", text_count(pruned).text) : at->owner;
    bool is_frame = at->index && !row.label;
    if (is_frame)
        mp_groups_label_frame(pass, at->frame, &row);
    mp_report_row(pass->report, grid, row);
    mp_report_cell(pass->report, grid, "depth", NULL, mp_number(MP_VALUE_ID, at->depth));
    mp_groups_amount_cells(pass, grid, &(mp_group){.amount = at->amount}, NULL);
    mp_groups_frame_cells(pass, grid, at->frame, !is_frame);
    if (!is_frame && !pass->report->failed)
        grid->cells.items[grid->cells.count - 1] = mp_text(row.label);
}

/* Adds up the children of `parent` from this one on, and counts them. */
static size_t sum_siblings(const tree *all, const node *from, uint32_t parent, mp_amount *sum)
{
    const node *at = from, *end = all->nodes.items + all->nodes.count;
    for (; at < end && at->parent == parent; at++)
        mp_amount_add(sum, at->amount);
    return (size_t)(at - from);
}

/* Whether a row stands here: for a child of `parent`, or for its light ones if together they weigh
 * enough. */
static bool is_listed(const tree *all, const node *at, uint32_t parent)
{
    if (at == all->nodes.items + all->nodes.count || at->parent != parent)
        return false;
    if (at->weight >= all->least)
        return true;
    mp_amount rest = {0};
    sum_siblings(all, at, parent, &rest);
    return weight_of(all, rest) >= all->least;
}

static void list_nodes(tree *all, mp_grid *grid, const uint32_t *first_child)
{
    const node *nodes = all->nodes.items;
    MP_VECTOR(uint32_t) pending = {0}; /* positions in the sorted nodes */
    if (first_child[0])
        MP_REPORT_ADD(all->pass->report, pending, first_child[0]);
    while (pending.count && !all->pass->report->failed) {
        uint32_t position = pending.items[--pending.count];
        const node *at = &nodes[position];
        mp_row row = {.first = first_child[at->parent] == position, .last = true};
        node rest = {.depth = at->depth};
        if (at->weight < all->least) {
            size_t pruned = sum_siblings(all, at, at->parent, &rest.amount);
            add_row(all, grid, &rest, row, pruned);
            continue;
        }
        row.last = !is_listed(all, at + 1, at->parent);
        add_row(all, grid, at, row, 0);
        if (!row.last)
            MP_REPORT_ADD(all->pass->report, pending, position + 1);
        if (first_child[at->index] && is_listed(all, &nodes[first_child[at->index]], at->index))
            MP_REPORT_ADD(all->pass->report, pending, first_child[at->index]);
    }
    free(pending.items);
}

static void tabulate(tree *all, mp_grid *grid)
{
    uint32_t *first_child = calloc(all->nodes.count, sizeof *first_child);
    if (!first_child) {
        all->pass->report->failed = true;
        return;
    }
    for (size_t i = 0; i < all->nodes.count; i++)
        all->nodes.items[i].weight = weight_of(all, all->nodes.items[i].amount);
    MP_SORT(all->nodes, compare_nodes);
    for (uint32_t i = (uint32_t)all->nodes.count; --i;)
        first_child[all->nodes.items[i].parent] = i;
    add_row(all, grid, &all->nodes.items[0], (mp_row){0}, 0);
    mp_grid_clear(grid);
    list_nodes(all, grid, first_child);
    free(first_child);
}

void mp_view_tree(mp_pass *pass)
{
    const mp_query *query = pass->query;
    if (!mp_pass_run_measure(pass))
        return;
    tree all = {.pass = pass};
    mp_figures_range(pass);
    mp_figures_measure(pass, query->measure);
    mp_groups_collect(&all.groups, pass, query->measure, false);
    mp_groups_merge_stacks(&all.groups, pass);
    mp_groups_add_profile(&all.groups, pass);
    mp_grid *grid = mp_report_grid(pass->report, "rows", NULL);
    grid->tree = true;
    grid->label_title = query->inverted ? "SITES, AND THEIR CALLERS" : "CALLS";
    grid->whole = weight_of(&all, mp_pass_total(pass, query->measure));
    pass->report->main_grid = grid;
    double least = (double)grid->whole * query->threshold;
    all.least = least < 0x1p64 ? (uint64_t)least : UINT64_MAX;
    MP_REPORT_ADD(pass->report, all.nodes, (node){0});
    if (!pass->report->failed)
        (query->inverted ? grow_up : grow_down)(&all);
    if (!pass->report->failed)
        tabulate(&all, grid);
    mp_groups_free(&all.groups);
    mp_table_clear(&all.node_index);
    free(all.nodes.items);
}
