/* Puts text on a terminal's lines: escaped, coloured, and cut or wrapped to fit. */
#ifndef MP_REPORT_FORMATS_PAGE_H
#define MP_REPORT_FORMATS_PAGE_H

#include "lib/report/formats/writers.h"

typedef enum { INK_PLAIN, INK_BOLD, INK_FAINT, INK_RED, INK_GREEN, INK_YELLOW, INK_CYAN } mp_ink;

typedef struct {
    FILE *out;
    const mp_style *style;
    const mp_report *report;
    size_t column; /* of the next character */
    size_t spaces; /* of those columns, the ones not yet written: no line ends in a space */
    bool failed;   /* for lack of memory */
} mp_page;

/* The columns that prose and charts may take, and those left on this line. */
size_t mp_page_width(const mp_page *page);
size_t mp_page_room(const mp_page *page);

/* The columns that a text takes once it is escaped. */
size_t mp_page_measure(mp_page *page, const char *text);

/* Each writes what fits, and shows where it cut: in at most `room` columns, or on this line. */
void mp_page_fit(mp_page *page, mp_ink ink, const char *text, size_t room);
void mp_page_put(mp_page *page, mp_ink ink, const char *text);

/* As mp_page_fit, but cuts the start: a path's name and line are at its end. */
void mp_page_fit_end(mp_page *page, mp_ink ink, const char *text, size_t room);

/* Writes text so that it ends at a column. */
void mp_page_right(mp_page *page, mp_ink ink, const char *text, size_t end);

/* Writes words over as many lines as they need, each starting at this column, and ends the line. */
void mp_page_wrap(mp_page *page, mp_ink ink, const char *text);

void mp_page_skip_to(mp_page *page, size_t column);
void mp_page_end_line(mp_page *page);

/* The parts of a text report, in tables.c and chart.c. */
void mp_page_grid(mp_page *page, const mp_grid *grid);
void mp_page_chart(mp_page *page);

#endif
