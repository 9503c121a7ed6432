/* Tells the keeper what it needs to sample this process's running line. */
#ifndef MP_CAPTURE_SIGNPOST_H
#define MP_CAPTURE_SIGNPOST_H

#include <stddef.h>

/* Brings the tail up to date. The caller holds the timer lock and a lane, or all lanes. */
void mp_signpost_publish(void);

/* The caller holds a lane. */
void mp_signpost_note_mapping(size_t size);

#endif
