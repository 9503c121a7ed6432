/* The report's main table, or its totals if it has none. */
#include "lib/base/text.h"
#include "lib/report/formats/writers.h"

static void write_value(FILE *out, const mp_report *report, mp_value value)
{
    if (value.type == MP_VALUE_TEXT)
        mp_text_write(out, MP_TEXT_CSV, value.text);
    else if (value.type != MP_VALUE_NONE)
        mp_write_number(out, report, value);
}

static void write_facts(FILE *out, const mp_report *report)
{
    fputs("key,value\n", out);
    for (size_t i = 0; i < report->facts.count; i++) {
        fprintf(out, "%s,", report->facts.items[i].key);
        write_value(out, report, report->facts.items[i].value);
        putc('\n', out);
    }
}

bool mp_write_csv(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    const mp_grid *grid = report->main_grid;
    if (!grid) {
        write_facts(out, report);
        return true;
    }
    const char *last_form = grid->rows.count > MP_TEXT_CSV_SAMPLED_ROWS ? "\"%s\"\n" : "%s\n";
    for (size_t i = 0; i < grid->column_count; i++)
        if (grid->columns[i].key)
            fprintf(out, i + 1 < grid->column_count ? "%s," : last_form, grid->columns[i].key);
    for (size_t row = 0; row < grid->rows.count && !ferror(out); row++) {
        for (size_t i = 0; i < grid->column_count; i++) {
            if (!grid->columns[i].key)
                continue;
            write_value(out, report, grid->cells.items[row * grid->column_count + i]);
            putc(i + 1 < grid->column_count ? ',' : '\n', out);
        }
    }
    return true;
}
