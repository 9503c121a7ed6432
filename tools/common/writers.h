/* Finds a process that is between two files of its run, as between windows. */
#ifndef MP_TOOLS_WRITERS_H
#define MP_TOOLS_WRITERS_H

#include <mp/reader.h>

/* The id in /proc of a process that wrote a stream which stopped or rotated, or 0. A stream's pid
 * is of its own namespace, so a process must have that pid there, and run the same program. */
uint32_t writers_find_resting(const mp_reader *reader);

bool writers_is_running(uint32_t proc_id);

#endif
