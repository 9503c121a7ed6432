/* What kind of memory a row holds, and how it was found. */
#ifndef MP_REPORT_VIEWS_KINDS_H
#define MP_REPORT_VIEWS_KINDS_H

#include "lib/report/views/groups.h"

/* The cells of a row, if the query adds unseen memory to the heap. */
void mp_kinds_add_cells(mp_pass *pass, mp_grid *grid, const mp_group *group);

/* Once the rows are there: hides the column if all are plain blocks, and else explains it. */
void mp_kinds_finish(mp_pass *pass, mp_grid *grid);

#endif
