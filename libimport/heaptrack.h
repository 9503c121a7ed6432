#ifndef MP_LIBIMPORT_HEAPTRACK_H
#define MP_LIBIMPORT_HEAPTRACK_H

#include "libimport/job.h"

/* Converts an input that starts as heaptrack's files do, and ends the job. */
void mp_import_heaptrack(mp_import_job *job);

#endif
