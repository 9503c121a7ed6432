/* Interleaves the streams' events in the spec's order. */
#ifndef MP_LIBFMT_READ_TIMELINE_H
#define MP_LIBFMT_READ_TIMELINE_H

#include "libfmt/read/state.h"

/* Frees the timeline, so that the next event is the selection's first. */
void mp_timeline_reset(mp_reader *reader);

/* After a refresh: takes in the new streams, and lets the paused ones go on. */
mp_status mp_timeline_resume(mp_reader *reader);

#endif
