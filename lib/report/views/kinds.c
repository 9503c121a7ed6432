#include "lib/report/views/kinds.h"

#include <string.h>

void mp_kinds_add_cells(mp_pass *pass, mp_grid *grid, const mp_group *group)
{
    static const char *const kinds[] = {"heap", "objects", "unseen", "file", "shared"};
    if (pass->query->unseen != MP_UNSEEN_ADDED)
        return;
    mp_report *report = pass->report;
    uint64_t bytes = group->amount.bytes + group->before.bytes;
    bool is_unseen = group->kind >= MP_SITE_UNSEEN;
    const char *kind = group->stacks ? kinds[group->kind] : NULL, *words = kind;
    const char *found = !is_unseen ? "hook" : group->by_mapping ? "mapping" : "rss";
    if (is_unseen)
        words = mp_report_text(report, "%s, %s here", kind, group->by_mapping ? "mapped" : "rose");
    if (kind && group->dissent > bytes / 2)
        words = mp_report_text(report, "mostly %s", words);
    mp_report_cell(report, grid, "kind", NULL, mp_text(kind));
    mp_report_cell(report, grid, "found_by", NULL, mp_text(kind ? found : NULL));
    mp_report_cell(report, grid, NULL, "KIND", mp_text(words));
}

static bool has_word(const mp_grid *grid, size_t column, const char *word)
{
    for (size_t i = column; i < grid->cells.count; i += grid->column_count)
        if (grid->cells.items[i].text && strstr(grid->cells.items[i].text, word))
            return true;
    return false;
}

void mp_kinds_finish(mp_pass *pass, mp_grid *grid)
{
    size_t column = 0;
    while (column < grid->column_count &&
           (grid->columns[column].key || strcmp(grid->columns[column].title, "KIND") != 0))
        column++;
    if (column == grid->column_count || pass->report->failed)
        return;
    bool rose = has_word(grid, column, "rose"), mapped = has_word(grid, column, "mapped");
    if (!rose && !mapped && !has_word(grid, column, "objects"))
        grid->columns[column].title = NULL;
    if (!rose && !mapped)
        return;
    for (const mp_grid *other = pass->report->grids; other < grid; other++)
        if (other->legend)
            return;
    grid->legend = mp_report_text(
        pass->report,
        "No hook saw the memory that %s. It is counted as it stood in RAM, on %s%s%s. Reused pages "
        "keep their first line.",
        !mapped ? "\"rose here\""
        : !rose ? "was \"mapped here\""
                : "\"rose\" or was \"mapped here\"",
        rose ? "the line that was running as RSS rose" : "", rose && mapped ? ", or else on " : "",
        mapped ? "the line that mapped it, which may not be the one that filled it" : "");
}
