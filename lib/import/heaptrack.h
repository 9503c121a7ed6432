#ifndef MP_IMPORT_HEAPTRACK_H
#define MP_IMPORT_HEAPTRACK_H

#include "lib/import/job.h"

/* Converts an input that starts as heaptrack's files do, and ends the job. */
void mp_import_heaptrack(mp_import_job *job);

#endif
