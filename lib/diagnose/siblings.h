/* Finds the other files of the run that wrote a capture. */
#ifndef MP_DIAGNOSE_SIBLINGS_H
#define MP_DIAGNOSE_SIBLINGS_H

#include "libfmt/roster.h"

/* Visits the names that other processes and later windows would have beside `path`. */
void mp_siblings_visit(const char *path, void (*visit)(void *context, const char *sibling),
                       void *context);

/* The same for all files of one run. 0 if the file is no capture, or has no stream yet. */
uint64_t mp_siblings_origin(const char *path);

/* Lists the streams of a started reader's run that lie beside its first file, in files that it was
 * not given. False if there is no memory. */
bool mp_siblings_list_unnamed(const mp_reader *reader, mp_roster *found);

#endif
