/* Notices a process giving itself a title, which it does by writing over its first argument. */
#ifndef MP_CAPTURE_TITLE_H
#define MP_CAPTURE_TITLE_H

#include "capture/record/lanes.h"

/* Before `main`, which may point the C library's name of the program elsewhere. */
void mp_title_locate(void);

/* These two are for one thread at a time. A new stream's header has the title so far. */
void mp_title_reset(void);
void mp_title_publish_if_changed(mp_lane *lane);

#endif
