/* Hands sheets over in Arrow's C data interface. A consumer may move any child out of its parent,
 * so each node owns its memory alone. Both calls give false if there is no memory. */
#ifndef MP_REPORT_TABLES_ARROW_H
#define MP_REPORT_TABLES_ARROW_H

#include "lib/report/tables/arrow_abi.h"
#include "lib/report/tables/sheet.h"

bool mp_arrow_describe(const mp_field_spec *fields, size_t count, struct ArrowSchema *schema);

/* Moves the cells into the array, and leaves the sheet empty. Each array gets a copy of the whole
 * dictionaries, since consumers can group rows faster, or only, if those are all equal. */
bool mp_arrow_export(mp_sheet *sheet, struct ArrowArray *array);

#endif
