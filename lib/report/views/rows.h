/* Turns groups into the rows of a table. */
#ifndef MP_REPORT_VIEWS_ROWS_H
#define MP_REPORT_VIEWS_ROWS_H

#include "lib/report/views/groups.h"

/* A row is mp_rows_begin, the view's own cells, then mp_rows_name_cells. */
void mp_rows_begin(const mp_groups *groups, mp_pass *pass, mp_grid *grid, const mp_group *group);
void mp_rows_name_cells(const mp_groups *groups, mp_pass *pass, mp_grid *grid,
                        const mp_group *group);

/* Adds a row for each of the first `top` ranked groups (0: all), with `cells` for its numbers. */
typedef void mp_cell_writer(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context);
void mp_rows_tabulate(const mp_groups *groups, mp_pass *pass, mp_grid *grid, size_t top,
                      mp_cell_writer *cells, void *context);

/* The cells of an amount, and of a change from `before`. */
mp_cell_writer mp_rows_amount_cells, mp_rows_change_cells;

/* A frame's label and place in a row, and its cells, as far as the query's grouping goes. */
void mp_rows_label_frame(mp_pass *pass, uint32_t frame, mp_row *row);
void mp_rows_frame_cells(mp_pass *pass, mp_grid *grid, uint32_t frame, bool blank);

/* "load at app.py:7", for a sentence. */
const char *mp_rows_site_text(mp_pass *pass, uint32_t stack);

/* ranking.c: a table of one measure. It also becomes the profile if `profile` is set. */
mp_grid *mp_ranking_add(mp_pass *pass, mp_measure measure, const char *key, size_t top,
                        bool profile);

/* sizes.c: the histogram of allocations. */
mp_grid *mp_sizes_add(mp_pass *pass);

#endif
