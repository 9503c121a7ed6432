#ifndef MP_IMPORT_MEMRAY_MEMRAY_H
#define MP_IMPORT_MEMRAY_MEMRAY_H

#include "lib/import/job.h"

/* Converts an input that starts as memray's files do, and ends the job. */
void mp_import_memray(mp_import_job *job);

#endif
