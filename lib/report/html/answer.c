#include "lib/report/html/json.h"

#include <inttypes.h>
#include <string.h>

static void write_value(mp_page_data *json, const char *before, mp_value value)
{
    if (value.type == MP_VALUE_TEXT || value.type == MP_VALUE_NONE || value.only_for_programs) {
        mp_data_text(json, before, value.only_for_programs ? "" : value.text);
        return;
    }
    fprintf(json->out, "%s{\"%s\":%" PRIu64 ",\"sign\":%d}", before,
            value.type == MP_VALUE_BYTES ? "bytes"
            : value.type == MP_VALUE_ID  ? "id"
                                         : "count",
            value.number, value.sign);
}

static void write_grid(mp_page_data *json, const mp_grid *grid)
{
    mp_data_text(json, "{\"title\":", grid->title);
    const char *notes[] = {grid->footer, grid->legend, grid->caption};
    mp_data_texts(json, "notes", notes, sizeof notes / sizeof *notes);
    fputs(",\"columns\":[", json->out);
    for (size_t i = 0; i < grid->column_count; i++) {
        if (grid->columns[i].title) {
            mp_data_text(json, "", grid->columns[i].title);
            putc(',', json->out);
        }
    }
    mp_data_text(json, "", grid->label_title);
    fputs("],\"rows\":[", json->out);
    for (size_t row = 0; row < grid->rows.count; row++) {
        fputs(row ? ",{\"cells\":[" : "{\"cells\":[", json->out);
        for (size_t i = 0, shown = 0; i < grid->column_count; i++)
            if (grid->columns[i].title)
                write_value(json, mp_data_comma(shown++),
                            grid->cells.items[row * grid->column_count + i]);
        mp_data_text(json, "],\"label\":", grid->rows.items[row].label);
        mp_data_text(json, ",\"place\":", grid->rows.items[row].place);
        mp_data_text(json, ",\"source\":", grid->rows.items[row].source);
        mp_data_flag(json, "isSite", grid->rows.items[row].stack);
        putc('}', json->out);
    }
    fputs("]}", json->out);
}

/* The page ranks sites itself, but these views have columns that it has not. */
static bool keeps_site_tables(const mp_report *report)
{
    return !strcmp(report->view, "resident") || !strcmp(report->view, "fragmentation") ||
           !strcmp(report->view, "growth");
}

static void write_grids(mp_page_data *json, const mp_report *report)
{
    fputs(",\n\"tables\":[", json->out);
    for (size_t i = 0, shown = 0; i < report->grid_count; i++) {
        const mp_grid *grid = &report->grids[i];
        if (!grid->rows.count || grid->only_for_programs)
            continue;
        bool of_sites = grid == report->main_grid || grid->rows.items[0].stacks;
        if (of_sites && !grid->beside_profile && !keeps_site_tables(report))
            continue;
        fputs(mp_data_comma(shown++), json->out);
        write_grid(json, grid);
    }
    putc(']', json->out);
}

void mp_data_answer(mp_page_data *json, const mp_report *report)
{
    mp_data_text(json, "\"view\":", report->view);
    mp_data_texts(json, "notices", report->notices.items, report->notices.count);
    fputs(",\n\"lines\":[", json->out);
    for (size_t i = 0; i < report->lines.count; i++) {
        mp_data_text(json, i ? ",{\"label\":" : "{\"label\":", report->lines.items[i].label);
        mp_data_text(json, ",\"text\":", report->lines.items[i].text);
        mp_data_flag(json, "alarming", report->lines.items[i].alarming);
        putc('}', json->out);
    }
    putc(']', json->out);
    write_grids(json, report);
}
