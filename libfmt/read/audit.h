/* Judges an input by the rules of the spec, fills its report and enters it in the catalog. */
#ifndef MP_LIBFMT_READ_AUDIT_H
#define MP_LIBFMT_READ_AUDIT_H

#include "libfmt/read/scan.h"

/* Heals what it can, and replaces what an earlier audit found. MP_OK also for an unfinished or
 * corrupt input; after any other status the input gives nothing. MP_CHECK_INDEX becomes
 * MP_CHECK_HASHES if the input has no index that can be trusted. */
mp_status mp_audit_input(mp_reader *reader, mp_input *input, mp_check check);

/* Lets damaged inputs that are copies of one capture heal each other. */
mp_status mp_audit_heal_copies(mp_reader *reader);

/* The same as the first for a followed input, from where its last audit stopped. */
mp_status mp_audit_appended(mp_reader *reader, mp_input *input);

/* Makes the input give nothing, for this reason. */
void mp_audit_discard(mp_reader *reader, mp_input *input, mp_error verdict);

#endif
