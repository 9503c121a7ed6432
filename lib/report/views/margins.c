#include "lib/report/views/margins.h"

#include "lib/heap/replay/ledger.h"

#include <string.h>

/* A margin is held against the table's largest amount, which its first column gives. */
static bool trim_column(mp_grid *grid, size_t column)
{
    uint64_t largest = 0, widest = 0;
    for (size_t i = 0; i < grid->cells.count; i += grid->column_count) {
        mp_value *error = &grid->cells.items[i + column];
        largest = MP_HIGHER(largest, grid->cells.items[i].number);
        widest = MP_HIGHER(widest, error->number);
        error->only_for_programs = !error->number;
    }
    return mp_error_matters(widest, largest);
}

void mp_margins_trim(mp_report *report)
{
    for (size_t i = 0; i < report->grid_count && !report->failed; i++) {
        mp_grid *grid = &report->grids[i];
        for (size_t j = 0; j < grid->column_count; j++) {
            if (!grid->columns[j].key || strcmp(grid->columns[j].key, "error") != 0)
                continue;
            if (trim_column(grid, j))
                report->quality[MP_QUALITY_SAMPLED] = true;
            else
                grid->columns[j].title = NULL;
        }
    }
}
