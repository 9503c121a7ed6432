#include "lib/report/model.h"

#include "libfmt/times.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void free_parts(mp_report *report)
{
    for (size_t i = 0; i < report->grid_count; i++) {
        free(report->grids[i].rows.items);
        free(report->grids[i].cells.items);
    }
    for (size_t i = 0; i < report->texts.count; i++)
        free(report->texts.items[i]);
    free(report->texts.items);
    free(report->notices.items);
    free(report->overruns.items);
    free(report->facts.items);
    free(report->lines.items);
    free(report->profile.items);
    free(report->series.items);
    free(report->marks.items);
    free(report->gaps.items);
    free(report->modules.list.items);
    *report = (mp_report){0};
}

static void free_history(mp_history *history)
{
    if (!history)
        return;
    free(history->points.items);
    free(history->processes.items);
    free(history->threads.items);
    free(history->cells.items);
    free(history->steps.items);
    for (size_t i = 0; i < history->answer_count; i++)
        free_parts(&history->answers[i]);
    free(history->answers);
    free(history);
}

void mp_report_free(mp_report *report)
{
    free_history(report->history);
    if (report->all)
        free_parts(report->all);
    free(report->all);
    free_parts(report);
}

const char *mp_memory_word(const mp_report *report)
{
    if (strcmp(report->memory, "all") != 0)
        return report->memory;
    return report->has_unseen ? "total" : "heap";
}

size_t mp_report_qualities(const mp_report *report, const char *names[MP_QUALITY_KINDS])
{
#define NAME(name, text) text,
    static const char *const all[] = {MP_QUALITIES(NAME)};
#undef NAME
    size_t count = 0;
    for (unsigned quality = 0; quality < MP_QUALITY_KINDS; quality++)
        if (report->quality[quality])
            names[count++] = all[quality];
    return count;
}

const char *mp_report_text(mp_report *report, const char *format, ...)
{
    char **text = report->failed ? NULL : MP_APPEND(report->texts);
    va_list arguments;
    va_start(arguments, format);
    if (text && vasprintf(text, format, arguments) < 0)
        *text = NULL;
    va_end(arguments);
    if (text && *text)
        return *text;
    report->failed = true;
    return "";
}

const char *mp_report_time(mp_report *report, uint64_t time)
{
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, time, report->origin, report->decimals);
    return mp_report_text(report, "%s s", seconds);
}

void mp_report_fact(mp_report *report, const char *key, mp_value value)
{
    MP_REPORT_ADD(report, report->facts, (mp_fact){key, value});
}

void mp_report_line(mp_report *report, const char *label, const char *text)
{
    MP_REPORT_ADD(report, report->lines, (mp_line){label, text, false});
}

void mp_report_notice(mp_report *report, const char *text)
{
    for (size_t i = 0; i < report->notices.count; i++)
        if (strcmp(report->notices.items[i], text) == 0)
            return;
    MP_REPORT_ADD(report, report->notices, text);
}

mp_grid *mp_report_grid(mp_report *report, const char *key, const char *title)
{
    assert(report->grid_count < MP_MOST_GRIDS);
    mp_grid *grid = &report->grids[report->grid_count++];
    *grid = (mp_grid){.key = key, .title = title};
    return grid;
}

void mp_report_row(mp_report *report, mp_grid *grid, mp_row row)
{
    if (!grid->rows.count)
        grid->column_count = 0;
    MP_REPORT_ADD(report, grid->rows, row);
}

void mp_report_cell(mp_report *report, mp_grid *grid, const char *key, const char *title,
                    mp_value value)
{
    if (report->failed)
        return;
    if (grid->rows.count == 1) {
        assert(grid->column_count < MP_MOST_COLUMNS);
        grid->columns[grid->column_count++] =
            (mp_column){key, title, value.type ? value.type : value.would_be};
    }
    MP_REPORT_ADD(report, grid->cells, value);
}

void mp_grid_clear(mp_grid *grid)
{
    grid->rows.count = grid->cells.count = 0;
}

void mp_quality_text(char text[MP_QUALITY_TEXT_SIZE], const mp_report *report)
{
    char *end = text;
    *end = 0;
    const char *names[MP_QUALITY_KINDS];
    for (size_t i = 0, count = mp_report_qualities(report, names); i < count; i++)
        end = stpcpy(stpcpy(end, i ? ", " : ""), names[i]);
}
