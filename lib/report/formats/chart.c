/* Memory over time, in block characters. */
#include "lib/base/text.h"
#include "lib/report/formats/page.h"
#include "libfmt/times.h"

#include <string.h>

enum { AXIS = 12, HEAP_ROWS = 4, RSS_ROWS = 2, EIGHTHS = 8, MOST_COLUMNS = 100 };

static uint64_t highest(const mp_report *report, bool rss, size_t column, size_t columns)
{
    size_t count = report->series.count, first = column * count / columns;
    uint64_t high = 0;
    for (size_t i = first; i == first || i < (column + 1) * count / columns; i++)
        high = MP_HIGHER(high, rss ? report->series.items[i].rss : report->series.items[i].bytes);
    return high;
}

static void draw_limit(mp_page *page, uint64_t limit, size_t columns)
{
    static const char label[] = " limit";
    mp_page_right(page, INK_PLAIN, mp_text_bytes(limit).text, AXIS - 2);
    mp_page_skip_to(page, AXIS - 1);
    mp_page_put(page, INK_FAINT, page->style->unicode ? "│" : "|");
    for (size_t column = strlen(label); column < columns; column++)
        mp_page_put(page, INK_YELLOW, page->style->unicode ? "╌" : "-");
    mp_page_put(page, INK_YELLOW, label);
    mp_page_end_line(page);
}

static void draw(mp_page *page, const char *title, bool rss, size_t columns)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {" ", "_", "_", ".", ".", "o", "o", "#", "#"};
    uint64_t top = highest(page->report, rss, 0, 1);
    uint64_t limit = rss && top ? mp_report_drawn_limit(page->report, top) : 0;
    int rows = rss ? RSS_ROWS : HEAP_ROWS;
    /* A sum of RSS can pass the limit, since shared pages count in each process. That is cut off.
     */
    if (limit)
        draw_limit(page, top = limit, columns);
    for (int row = rows; top && row--;) {
        char line[MOST_COLUMNS * sizeof "█"], *end = line, *filled = line;
        for (size_t column = 0; column < columns; column++) {
            uint64_t value = highest(page->report, rss, column, columns);
            int height = (int)((double)MP_LOWER(value, top) / (double)top * rows * EIGHTHS + 0.5);
            int part = (value && !height ? 1 : height) - row * EIGHTHS;
            part = MP_HIGHER(0, MP_LOWER(part, EIGHTHS));
            end = stpcpy(end, (page->style->unicode ? blocks : letters)[part]);
            filled = part ? end : filled;
        }
        *filled = 0;
        if (row == rows - 1 && !limit)
            mp_page_right(page, INK_PLAIN, mp_text_bytes(top).text, AXIS - 2);
        else if (row == rows - 2)
            mp_page_right(page, INK_FAINT, title, AXIS - 2);
        mp_page_skip_to(page, AXIS - 1);
        mp_page_put(page, INK_FAINT, page->style->unicode ? "│" : "|");
        mp_page_put(page, rss ? INK_FAINT : INK_CYAN, line);
        mp_page_end_line(page);
    }
}

static void put_time(mp_page *page, uint64_t time, size_t end)
{
    char text[MP_TIME_TEXT_SIZE + 2];
    memcpy(text + mp_time_seconds(text, time, page->report->origin, page->report->decimals), " s",
           3);
    mp_page_right(page, INK_FAINT, text, end);
}

void mp_page_chart(mp_page *page)
{
    const mp_report *report = page->report;
    size_t width = MP_LOWER(mp_page_width(page), 80);
    if (report->series.count < 2 || width < 3 * AXIS || !highest(report, false, 0, 1))
        return;
    mp_page_end_line(page);
    draw(page, mp_memory_word(report), false, width - AXIS);
    draw(page, "RSS", true, width - AXIS);
    mp_page_skip_to(page, AXIS);
    put_time(page, report->series.items[0].time, 0);
    mp_page_skip_to(page, page->column + 1);
    put_time(page, report->end, width);
    mp_page_end_line(page);
}
