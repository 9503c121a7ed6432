#ifndef MP_LIBIMPORT_MEMRAY_MEMRAY_H
#define MP_LIBIMPORT_MEMRAY_MEMRAY_H

#include "libimport/job.h"

/* Converts an input that starts as memray's files do, and ends the job. */
void mp_import_memray(mp_import_job *job);

#endif
