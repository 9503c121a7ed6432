/* The stack pointer and the registers of the program's own innermost frame.
 *
 * The frames beneath it lie where earlier calls have been, and their unused slots still hold those
 * calls' pointers. So a search for lost blocks leaves them out, and needs what they have saved. */
#ifndef MP_UNWIND_CALLER_H
#define MP_UNWIND_CALLER_H

#include "lib/session/search.h"

/* Steps out of this library's frames, and of up to `c_library_frames` among or above them. If that
 * is negative it steps out of none but its own. Where it cannot step, it gives a deeper frame. */
void mp_find_caller_roots(mp_thread_roots *roots, int c_library_frames);

#endif
