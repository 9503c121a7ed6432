/* The steps of a checkup that turn evidence into findings. */
#ifndef MP_DIAGNOSE_EXPLAIN_H
#define MP_DIAGNOSE_EXPLAIN_H

#include "lib/diagnose/findings.h"

/* Each adds the findings for one kind of trouble. */
mp_status mp_explain_corruption(mp_checkup *check);
void mp_explain_unfinished(mp_checkup *check);
void mp_explain_endings(mp_checkup *check);

/* For a writer that gave up with this errno; `who` and `when` complete the sentence. */
void mp_explain_write_error(mp_checkup *check, const char *who, const char *when, int error);

#endif
