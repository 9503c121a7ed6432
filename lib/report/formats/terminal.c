/* The report as text: its totals, what to beware of, a chart, then its tables. A report with lead
 * lines has its first table right after those and the notices. */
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

static void put_lines(mp_page *page, size_t first, size_t end, size_t indent)
{
    for (size_t i = first; i < end; i++) {
        const mp_line *line = &page->report->lines.items[i];
        if (i + 1 == page->report->closing_line && i != first)
            continue;
        put_label(page, line->label, indent);
        if (mp_page_measure(page, line->text) <
                MP_HIGHER(COMMAND_LINES * mp_page_width(page), LONGEST_SENTENCE) ||
            i + 1 == page->report->closing_line) {
            mp_page_wrap(page, line->alarming ? INK_RED : INK_PLAIN, line->text);
        } else {
            mp_page_fit(page, INK_PLAIN, line->text, mp_page_width(page));
            mp_page_end_line(page);
        }
    }
}

static void put_head(mp_page *page, size_t lines, size_t indent)
{
    const mp_report *report = page->report;
    if (strcmp(report->memory, "heap") != 0 && strcmp(report->memory, "all") != 0) {
        put_label(page, "Memory", indent);
        mp_page_wrap(page, INK_PLAIN, report->memory);
    }
    put_lines(page, 0, lines, indent);
    if (report->series.count && !report->lead_lines)
        put_marks(page, indent);
    char quality[MP_QUALITY_TEXT_SIZE];
    mp_quality_text(quality, report);
    put_label(page, "Capture", indent);
    mp_page_wrap(page, report->quality[MP_QUALITY_COMPLETE] ? INK_PLAIN : INK_YELLOW, quality);
    if (report->notices.count)
        mp_page_end_line(page);
    for (size_t i = 0; i < report->notices.count; i++) {
        mp_page_put(page, INK_YELLOW, "!");
        mp_page_skip_to(page, 2);
        mp_page_wrap(page, INK_PLAIN, report->notices.items[i]);
    }
}

bool mp_write_text(FILE *out, const mp_report *report, const mp_style *style)
{
    mp_page page = {.out = out, .style = style, .report = report};
    size_t indent = strlen("Capture"), lead = report->lead_lines;
    for (size_t i = 0; i < report->lines.count; i++)
        indent = MP_HIGHER(indent, strlen(report->lines.items[i].label));
    indent += 2;
    const mp_grid *first = lead ? report->grids : report->main_grid;
    put_head(&page, lead ? lead : report->lines.count, indent);
    if (lead) {
        mp_page_grid(&page, first);
        mp_page_end_line(&page);
        put_lines(&page, lead, report->lines.count, indent);
        put_marks(&page, indent);
    }
    mp_page_chart(&page);
    if (first && !lead)
        mp_page_grid(&page, first);
    for (size_t i = 0; i < report->grid_count; i++)
        if (&report->grids[i] != first)
            mp_page_grid(&page, &report->grids[i]);
    if (report->closing_line) {
        mp_page_end_line(&page);
        put_lines(&page, report->closing_line - 1, report->closing_line, indent);
    }
    return !page.failed;
}
