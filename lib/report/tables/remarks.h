/* A report's verdict and notices, with what the tools would say on stderr, kept after it is gone.
 * It starts zeroed, and notes a lack of memory in its store. */
#ifndef MP_REPORT_TABLES_REMARKS_H
#define MP_REPORT_TABLES_REMARKS_H

#include "lib/base/intern.h"
#include "lib/report/model.h"

typedef struct {
    char words[MP_QUALITY_TEXT_SIZE];
    mp_texts notices;
    mp_store store;
} mp_table_remarks;

/* It serves as a resolver's `warn` too. */
void mp_remarks_add(void *remarks, const char *notice);

void mp_remarks_add_inputs(mp_table_remarks *remarks, mp_reader *reader);
void mp_remarks_add_report(mp_table_remarks *remarks, const mp_report *report);
void mp_remarks_copy(mp_table_remarks *remarks, const mp_table_remarks *from);
void mp_remarks_free(mp_table_remarks *remarks);

#endif
