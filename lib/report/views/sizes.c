/* How many allocations there were of each size. */
#include "lib/report/views/rows.h"

enum { SMALLEST_CLASS = 4, CLASSES_IN_A_BAR = 2 };

mp_grid *mp_sizes_add(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_level *level = &pass->ledger->levels[pass->query->memory];
    mp_grid *grid = mp_report_grid(report, "sizes", "Allocations by size");
    grid->bars = true;
    mp_amount bar = {0};
    for (unsigned size_class = 0; size_class < MP_SIZE_CLASSES; size_class++) {
        mp_amount_add(
            &bar, (mp_amount){level->class_bytes[size_class], level->class_blocks[size_class], 0});
        if (size_class < SMALLEST_CLASS || size_class % CLASSES_IN_A_BAR || !bar.blocks)
            continue;
        uint64_t blocks = mp_amount_blocks(bar);
        uint64_t limit = size_class < 64 ? UINT64_C(1) << size_class : UINT64_MAX;
        mp_report_row(report, grid, (mp_row){.weight = blocks});
        mp_report_cell(report, grid, "up_to", "UP TO", mp_number(MP_VALUE_BYTES, limit));
        mp_report_cell(report, grid, "bytes", "BYTES", mp_number(MP_VALUE_BYTES, bar.bytes));
        mp_report_cell(report, grid, "blocks", "BLOCKS", mp_number(MP_VALUE_COUNT, blocks));
        bar = (mp_amount){0};
    }
    return grid;
}
