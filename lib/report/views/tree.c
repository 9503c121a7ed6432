/* The call tree, from the outermost callers down or from the sites up. */
#include "lib/base/text.h"
#include "lib/report/calls.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/rows.h"

#include <stdlib.h>

typedef struct {
    mp_pass *pass;
    mp_grid *grid;
    mp_call_tree calls;
    MP_VECTOR(mp_amount) amounts; /* for each node */
    double least;                 /* the weight below which nodes are pruned */
} tree;

static uint64_t weight_of(const tree *all, mp_amount amount)
{
    return all->pass->query->by_count ? mp_amount_blocks(amount) : amount.bytes;
}

/* The report's profile has a sample for each of the groups' entries. */
static bool grow(tree *all, const mp_groups *groups)
{
    const mp_query *query = all->pass->query;
    mp_call_tree_options options = {.likeness = mp_groups_likeness(query),
                                    .inverted = query->inverted,
                                    .from_headline = !query->whole_stacks,
                                    .least_share = query->threshold,
                                    .most_depth = UINT32_MAX,
                                    .ends = calloc(groups->entries.count + 1, sizeof(uint32_t))};
    bool ok = options.ends && mp_call_tree_grow(&all->calls, all->pass->report, &options) &&
              MP_EXTEND(all->amounts, all->calls.count);
    for (size_t i = 0; ok && i < groups->entries.count; i++)
        mp_amount_add(&all->amounts.items[options.ends[i]], groups->entries.items[i].amount);
    for (size_t i = all->calls.count; ok && --i;)
        mp_amount_add(&all->amounts.items[all->calls.items[i].parent], all->amounts.items[i]);
    free(options.ends);
    return ok;
}

/* A row with no label of its own shows a frame. */
static void add_row(tree *all, mp_row row, uint32_t frame, mp_amount amount)
{
    mp_pass *pass = all->pass;
    mp_grid *grid = all->grid;
    bool is_frame = !row.label;
    row.weight = weight_of(all, amount);
    if (is_frame)
        mp_rows_label_frame(pass, frame, &row);
    mp_report_row(pass->report, grid, row);
    mp_report_cell(pass->report, grid, "depth", NULL, mp_number(MP_VALUE_ID, row.depth));
    mp_rows_amount_cells(pass, grid, &(mp_group){.amount = amount}, NULL);
    mp_rows_frame_cells(pass, grid, frame, !is_frame);
    if (!is_frame && !pass->report->failed)
        grid->cells.items[grid->cells.count - 1] = mp_text(row.label);
}

/* A node and the lighter siblings that follow it. */
typedef struct {
    mp_amount amount;
    uint64_t weight;
    uint32_t count, last;
} siblings;

static siblings siblings_from(const tree *all, uint32_t id)
{
    siblings rest = {0};
    for (; id; id = all->calls.items[id].next_sibling) {
        mp_amount_add(&rest.amount, all->amounts.items[id]);
        rest.weight += all->calls.items[id].weight;
        rest.count++;
        rest.last = id;
    }
    return rest;
}

static bool is_heavy(const tree *all, uint32_t id)
{
    return (double)all->calls.items[id].weight >= all->least;
}

/* Whether a row stands here: for the node, or for light ones that together weigh enough. */
static bool is_listed(const tree *all, uint32_t id)
{
    return id && (is_heavy(all, id) || (double)siblings_from(all, id).weight >= all->least);
}

static void list_nodes(tree *all)
{
    mp_report *report = all->pass->report;
    const mp_call_node *nodes = all->calls.items;
    all->least = (double)nodes[0].weight * all->pass->query->threshold;
    for (uint32_t id = nodes[0].first_child; id && !report->failed;) {
        const mp_call_node *node = &nodes[id];
        bool heavy = is_heavy(all, id);
        mp_row row = {.label = node->root,
                      .depth = node->depth - 1,
                      .first = nodes[node->parent].first_child == id,
                      .last = !heavy || !is_listed(all, node->next_sibling)};
        if (heavy) {
            add_row(all, row, node->frame, all->amounts.items[id]);
        } else {
            siblings rest = siblings_from(all, id);
            if (is_listed(all, id)) {
                row.label = mp_report_text(report, "[%s more]", mp_text_count(rest.count).text);
                add_row(all, row, 0, rest.amount);
            }
            id = rest.last;
        }
        id = mp_call_tree_next(&all->calls, id, heavy);
    }
}

void mp_view_tree(mp_pass *pass)
{
    const mp_query *query = pass->query;
    mp_report *report = pass->report;
    if (!mp_pass_run_measure(pass))
        return;
    mp_groups groups = {0};
    mp_figures_range(pass);
    if (query->measure == MP_MEASURE_LOST)
        mp_lost_figures(pass);
    else
        mp_figures_measure(pass, query->measure);
    mp_groups_collect(&groups, pass, query->measure, false);
    mp_groups_add_profile(&groups, pass);

    tree all = {.pass = pass, .grid = mp_report_grid(report, "rows", NULL)};
    all.grid->tree = true;
    all.grid->label_title = query->inverted ? "SITES, AND THEIR CALLERS" : "CALLS";
    all.grid->whole = weight_of(&all, mp_pass_total(pass, query->measure));
    report->main_grid = all.grid;
    add_row(&all, (mp_row){.label = ""}, 0, (mp_amount){0});
    mp_grid_clear(all.grid);
    if (!report->failed && grow(&all, &groups))
        list_nodes(&all);
    else
        report->failed = true;
    mp_groups_free(&groups);
    free(all.calls.items);
    free(all.amounts.items);
}
