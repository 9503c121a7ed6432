/* What was in RAM: the sites, and the whole of RSS by cause. */
#include "lib/base/text.h"
#include "lib/report/views/fragmentation.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

#include <string.h>

#define KEY(name, key, words) key,
static const char *const cause_keys[] = {MP_CAUSES(KEY)};

/* What the program maps itself is often most of its RSS, as with a collector's arenas. People see
 * that among the sites, where it is unseen memory. */
static void add_mapping_sites(mp_pass *pass)
{
    const mp_query *query = pass->query;
    mp_query of_mappings = *query;
    of_mappings.memory = MP_MEMORY_ANONYMOUS;
    pass->query = &of_mappings;
    mp_grid *grid = mp_ranking_add(pass, MP_MEASURE_RESIDENT, "mappings", query->top, false);
    grid->title = "Anonymous mappings";
    grid->only_for_programs = !grid->whole || query->unseen == MP_UNSEEN_ADDED;
    pass->query = query;
}

typedef struct {
    uint64_t bytes;
    mp_cause cause;
    const char *name;
} share;

typedef MP_VECTOR(share) shares;

static int compare_shares(const void *left, const void *right)
{
    const share *a = left, *b = right;
    if (a->bytes != b->bytes)
        return MP_ORDER(b->bytes, a->bytes);
    return a->cause != b->cause ? MP_ORDER(a->cause, b->cause) : strcmp(a->name, b->name);
}

/* Takes the list. `name_key` is NULL if the rows are the causes themselves. */
static void add_shares(mp_pass *pass, mp_grid *grid, shares list, const char *name_key, size_t top)
{
    static const share blank = {.name = ""};
    mp_report *report = pass->report;
    size_t shown = top ? MP_LOWER(top, list.count) : list.count;
    MP_SORT(list, compare_shares);
    grid->whole = mp_resident_total(&pass->residence->account);
    grid->only_for_programs = !grid->whole || !shown;
    for (size_t i = 0; i < shown || i == 0; i++) {
        const share *row = shown ? &list.items[i] : &blank;
        mp_report_row(report, grid, (mp_row){.label = row->name, .weight = row->bytes});
        mp_report_cell(report, grid, "bytes", "RESIDENT", mp_number(MP_VALUE_BYTES, row->bytes));
        mp_report_cell(report, grid, "cause", NULL, mp_text(cause_keys[row->cause]));
        if (name_key)
            mp_report_cell(report, grid, name_key, NULL, mp_text(row->name));
    }
    if (!shown)
        mp_grid_clear(grid);
    uint64_t rest = 0;
    for (size_t i = shown; i < list.count; i++)
        rest += list.items[i].bytes;
    if (shown < list.count)
        grid->footer = mp_report_text(report, "and %s in %s more", mp_text_bytes(rest).text,
                                      mp_text_count(list.count - shown).text);
    free(list.items);
}

static void add_causes(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_account *account = &pass->residence->account;
    shares causes = {0}, files = {0};
    for (unsigned cause = 0; account->process_count && cause < MP_CAUSE_COUNT; cause++) {
        uint64_t bytes = mp_whole_bytes(account->causes[cause]);
        if (bytes || cause == MP_CAUSE_REMAINDER)
            MP_REPORT_ADD(report, causes, (share){bytes, cause, mp_cause_words(cause)});
    }
    for (size_t i = 1; i < account->files.count; i++) {
        const mp_file_residence *file = &account->files.items[i];
        if (file->bytes > 0)
            MP_REPORT_ADD(report, files,
                          (share){mp_whole_bytes(file->bytes), file->cause,
                                  mp_report_text(report, "%s", account->cutter.names.items[i])});
    }
    mp_grid *grid = mp_report_grid(report, "causes", "All that was in RAM");
    grid->label_title = "CAUSE";
    add_shares(pass, grid, causes, NULL, 0);
    mp_spare_facts(pass);
    mp_spare_add_table(pass);
    grid = mp_report_grid(report, "files", "Files and shared memory");
    grid->label_title = "NAME";
    add_shares(pass, grid, files, "name", pass->query->top);
}

void mp_view_resident(mp_pass *pass)
{
    pass->account_flags = MP_ACCOUNT_SPLITS;
    mp_view_ranking(pass);
    if (pass->status != MP_OK)
        return;
    if (pass->query->memory == MP_MEMORY_HEAP)
        add_mapping_sites(pass);
    add_causes(pass);
}
