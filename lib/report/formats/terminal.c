/* The report as text: its totals, what to beware of, a chart, then its tables. */
#include "lib/base/text.h"
#include "lib/report/formats/page.h"
#include "libfmt/times.h"

#include <string.h>

enum { MARKS_SHOWN = 10, COMMAND_LINES = 3, LONGEST_SENTENCE = 320 };

static void put_label(mp_page *page, const char *label, size_t indent)
{
    mp_page_put(page, INK_BOLD, label);
    mp_page_skip_to(page, indent);
}

static void put_marks(mp_page *page, size_t indent)
{
    const mp_report *report = page->report;
    for (size_t i = 0; i < report->marks.count && i <= MARKS_SHOWN; i++) {
        char time[MP_TIME_TEXT_SIZE];
        mp_time_seconds(time, report->marks.items[i].time, report->origin, report->decimals);
        put_label(page, i ? "" : "Marks", indent);
        mp_page_put(page, INK_PLAIN, i < MARKS_SHOWN ? time : "and more");
        if (i < MARKS_SHOWN) {
            mp_page_put(page, INK_PLAIN, " s");
            mp_page_skip_to(page, page->column + 2);
            mp_page_put(page, INK_PLAIN, report->marks.items[i].text);
        }
        mp_page_end_line(page);
    }
}

static void put_head(mp_page *page)
{
    const mp_report *report = page->report;
    size_t indent = strlen("Capture");
    for (size_t i = 0; i < report->lines.count; i++)
        indent = MP_HIGHER(indent, strlen(report->lines.items[i].label));
    indent += 2;
    if (strcmp(report->memory, "heap") != 0) {
        put_label(page, "Memory", indent);
        mp_page_wrap(page, INK_PLAIN, report->memory);
    }
    for (size_t i = 0; i < report->lines.count; i++) {
        const mp_line *line = &report->lines.items[i];
        put_label(page, line->label, indent);
        if (mp_page_measure(page, line->text) <
            MP_HIGHER(COMMAND_LINES * mp_page_width(page), LONGEST_SENTENCE)) {
            mp_page_wrap(page, line->alarming ? INK_RED : INK_PLAIN, line->text);
        } else {
            mp_page_fit(page, INK_PLAIN, line->text, mp_page_width(page));
            mp_page_end_line(page);
        }
    }
    if (report->series.count)
        put_marks(page, indent);
    char quality[MP_QUALITY_TEXT_SIZE];
    mp_quality_text(quality, report);
    put_label(page, "Capture", indent);
    mp_page_wrap(page, report->quality[MP_QUALITY_COMPLETE] ? INK_PLAIN : INK_YELLOW, quality);
}

bool mp_write_text(FILE *out, const mp_report *report, const mp_style *style)
{
    mp_page page = {.out = out, .style = style, .report = report};
    put_head(&page);
    if (report->notices.count)
        mp_page_end_line(&page);
    for (size_t i = 0; i < report->notices.count; i++) {
        mp_page_put(&page, INK_YELLOW, "!");
        mp_page_skip_to(&page, 2);
        mp_page_wrap(&page, INK_PLAIN, report->notices.items[i]);
    }
    mp_page_chart(&page);
    if (report->main_grid)
        mp_page_grid(&page, report->main_grid);
    for (size_t i = 0; i < report->grid_count; i++)
        if (&report->grids[i] != report->main_grid)
            mp_page_grid(&page, &report->grids[i]);
    return !page.failed;
}
