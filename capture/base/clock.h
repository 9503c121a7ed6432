/* The clocks that mp_clock_read gives in this library.
 *
 * All processes of a run keep the monotonic time of its first one, whatever their time namespace.
 * The kernel is asked directly, since the host may fake the C library's clock_gettime. */
#ifndef MP_CAPTURE_CLOCK_H
#define MP_CAPTURE_CLOCK_H

#include "lib/base/clock.h"

#include <stdbool.h>

/* Call once the run is known, and again in each forked child. */
void mp_clock_join_run(void);

/* Call once modules can be looked up. Until then each reading is a system call. */
void mp_clock_use_vdso(void);

/* Whether every thread may read the cycle counter. */
bool mp_clock_may_read_counter(void);

/* Before the calling thread forbids itself the counter. Neither stamps nor the vDSO, which reads it
 * too, use it again in this process. */
void mp_clock_leave_counter(void);

#endif
