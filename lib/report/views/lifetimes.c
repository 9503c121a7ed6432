/* The view that tells churn from memory that stays: each site's blocks by how long they lived. */
#include "lib/report/views/lifetimes.h"

#include "lib/base/text.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/rows.h"

#include <string.h>

enum { MILLISECOND = 1000000, CLASS_RATIO = 100 };

#define KEY(name, key, words) key,
#define WORDS(name, key, words) words,
static const char *const life_keys[] = {MP_LIFETIMES(KEY)};
static const char *const life_words[] = {MP_LIFETIMES(WORDS)};

const char *mp_life_key(mp_life_class life)
{
    return life_keys[life];
}

static mp_life_class class_of(const mp_lifetime *block)
{
    uint64_t age = block->ended - MP_LOWER(block->allocated, block->ended), limit = MILLISECOND;
    mp_life_class life = MP_LIFE_INSTANT;
    for (; life < MP_LIFE_LONG && age >= limit; limit *= CLASS_RATIO)
        life++;
    return block->freed ? life : MP_LIFE_UNFREED;
}

static bool is_wanted(const mp_pass *pass, const mp_site *site)
{
    return site->counted && !site->early && site->memory == pass->query->memory &&
           !mp_site_is_unseen(site);
}

static void take_block(void *context, const mp_lifetime *block)
{
    mp_pass *pass = context;
    mp_lifetimes *all = pass->lifetimes;
    if (!is_wanted(pass, &pass->ledger->sites.items[block->site]) || pass->report->failed)
        return;
    mp_ended_blocks one = {mp_amount_of(block->size, block->weight, 1), block->site,
                           class_of(block)};
    uint64_t key = mp_map_key(one.site, one.life);
    const mp_map_slot *known = mp_map_get(&all->index, key);
    if (known) {
        mp_amount_add(&all->ended.items[known->value - 1].amount, one.amount);
        return;
    }
    MP_REPORT_ADD(pass->report, all->ended, one);
    pass->report->failed |=
        !mp_map_put(&all->index, (mp_map_slot){key, (uint32_t)all->ended.count, 0});
}

void mp_lifetimes_watch(mp_lifetimes *lifetimes, mp_pass *pass)
{
    if (pass->status != MP_OK)
        return;
    pass->lifetimes = lifetimes;
    pass->block_ended = take_block;
    mp_pass_free_replay(pass);
    mp_pass_begin_replay(pass);
}

void mp_lifetimes_forget(mp_lifetimes *lifetimes)
{
    free(lifetimes->ended.items);
    mp_map_clear(NULL, &lifetimes->index);
    *lifetimes = (mp_lifetimes){0};
}

mp_amount mp_lifetimes_running(const mp_pass *pass, size_t index)
{
    const mp_site *site = &pass->ledger->sites.items[index];
    return is_wanted(pass, site) ? mp_site_sum(pass->ledger, site, MP_SUM_LIVE) : (mp_amount){0};
}

typedef struct {
    mp_amount classes[MP_LIFE_CLASSES];
} life_spread;

typedef struct {
    mp_groups groups;
    MP_VECTOR(life_spread) spreads;
    mp_map spread_index; /* by the group's key */
    life_spread total;
} life_table;

static life_spread spread_of_site(const mp_pass *pass, size_t site)
{
    life_spread spread = {.classes[MP_LIFE_UNFREED] = mp_lifetimes_running(pass, site)};
    mp_amount timed = {0}, rest = mp_pass_measure(pass, site, MP_MEASURE_ALLOCATED);
    for (unsigned life = 0; life < MP_LIFE_UNTIMED; life++) {
        const mp_map_slot *known = mp_map_get(&pass->lifetimes->index, mp_map_key(site, life));
        if (known)
            mp_amount_add(&spread.classes[life],
                          pass->lifetimes->ended.items[known->value - 1].amount);
        mp_amount_add(&timed, spread.classes[life]);
    }
    if (rest.bytes > timed.bytes && rest.blocks > timed.blocks) {
        mp_amount_subtract(&rest, timed);
        spread.classes[MP_LIFE_UNTIMED] = rest;
    }
    return spread;
}

static void add_site(life_table *table, mp_pass *pass, size_t site)
{
    life_spread spread = spread_of_site(pass, site);
    mp_group entry = mp_groups_entry(&table->groups, pass, site);
    const mp_map_slot *known = mp_map_get(&table->spread_index, entry.key);
    uint32_t index = known ? known->extra : (uint32_t)table->spreads.count;
    if (!known && (!MP_APPEND(table->spreads) ||
                   !mp_map_put(&table->spread_index, (mp_map_slot){entry.key, 1, index}))) {
        pass->report->failed = true;
        return;
    }
    for (unsigned life = 0; life < MP_LIFE_CLASSES; life++) {
        mp_amount_add(&entry.amount, spread.classes[life]);
        mp_amount_add(&table->spreads.items[index].classes[life], spread.classes[life]);
        mp_amount_add(&table->total.classes[life], spread.classes[life]);
    }
    if (entry.amount.blocks)
        MP_REPORT_ADD(pass->report, table->groups.entries, entry);
}

static void life_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    static const char *const titles[] = {"<1ms", "<100ms", "<10s", "LONGER", "UNFREED", "UNTIMED"};
    const life_table *table = context;
    mp_report *report = pass->report;
    const mp_map_slot *slot = group->stacks ? mp_map_get(&table->spread_index, group->key) : NULL;
    mp_rows_amount_cells(pass, grid, group, NULL);
    /* People get only the unit that they asked for, so that all classes fit a terminal. */
    for (size_t i = 0; i < grid->column_count && grid->rows.count == 1; i++)
        if ((strcmp(grid->columns[i].key, "blocks") == 0) != report->by_count)
            grid->columns[i].title = NULL;
    for (unsigned life = 0; life < MP_LIFE_CLASSES; life++) {
        mp_amount part = slot ? table->spreads.items[slot->extra].classes[life] : (mp_amount){0};
        mp_value value = report->by_count ? mp_number(MP_VALUE_COUNT, mp_amount_blocks(part))
                                          : mp_number(MP_VALUE_BYTES, part.bytes);
        value.only_for_programs = !value.number;
        mp_report_cell(report, grid, life_keys[life], titles[life], value);
    }
}

static void add_totals(mp_pass *pass, const life_spread *total)
{
    mp_report *report = pass->report;
    for (unsigned life = 0; life < MP_LIFE_CLASSES; life++) {
        mp_amount part = total->classes[life];
        mp_report_fact(report, mp_report_text(report, "%s_bytes", life_keys[life]),
                       mp_number(MP_VALUE_BYTES, part.bytes));
        mp_report_fact(report, mp_report_text(report, "%s_blocks", life_keys[life]),
                       mp_number(MP_VALUE_COUNT, mp_amount_blocks(part)));
        if (part.blocks)
            mp_report_line(report, life_words[life], mp_pass_amount_text(pass, part, "block"));
    }
    if (pass->tick > MILLISECOND)
        MP_NOTICE(report, "Lifetimes are known only to within the capture's tick, %s.",
                  mp_text_duration(pass->tick).text);
}

void mp_view_lifetimes(mp_pass *pass)
{
    mp_lifetimes lifetimes = {0};
    life_table table = {0};
    mp_lifetimes_watch(&lifetimes, pass);
    if (mp_pass_run_all(pass)) {
        for (size_t i = 1; i < pass->ledger->sites.count && !pass->report->failed; i++)
            if (is_wanted(pass, &pass->ledger->sites.items[i]))
                add_site(&table, pass, i);
        mp_figures_range(pass);
        mp_figures_measure(pass, MP_MEASURE_ALLOCATED);
        add_totals(pass, &table.total);
        mp_groups_add_profile(&table.groups, pass);
        mp_groups_rank(&table.groups, pass);
        mp_grid *grid = mp_report_grid(pass->report, "rows", NULL);
        grid->callers = true;
        mp_rows_tabulate(&table.groups, pass, grid, pass->query->top, life_cells, &table);
        pass->report->main_grid = grid;
    }
    mp_groups_free(&table.groups);
    free(table.spreads.items);
    mp_map_clear(NULL, &table.spread_index);
    mp_lifetimes_forget(&lifetimes);
}
