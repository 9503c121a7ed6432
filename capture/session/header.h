/* Describes this process in a new tail. Needs the descriptor lock. */
#ifndef MP_CAPTURE_HEADER_H
#define MP_CAPTURE_HEADER_H

#include "lib/tail/layout.h"

/* Chooses the clock. The longer ago this instant is, the better the clock's rate is known. */
mp_instant mp_header_first_instant(void);

/* Sets the constants and the STREAM payload. A file id of 0 asks for a new one. */
void mp_header_fill(mp_tail *tail, uint64_t file_id, mp_instant base, uint64_t start);

#endif
