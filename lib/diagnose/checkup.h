/* Checks one file, and explains what is wrong with it. */
#ifndef MP_DIAGNOSE_CHECKUP_H
#define MP_DIAGNOSE_CHECKUP_H

#include "lib/diagnose/findings.h"

/* The caller has tried to add the file to a new reader, with the checks that `depth` calls for.
 * Any failure, of that too, becomes the verdict. The reader is NULL if there was no memory. */
void mp_checkup_run(mp_checkup *check, mp_reader *reader, const char *name, mp_checkup_depth depth,
                    mp_phase_listener *phase);

#endif
