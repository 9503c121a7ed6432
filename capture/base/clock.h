/* The clocks that mp_clock_read gives in this library.
 *
 * All processes of a run keep the monotonic time of its first one, whatever their time namespace.
 * The kernel is asked directly, since the host may fake the C library's clock_gettime. */
#ifndef MP_CAPTURE_CLOCK_H
#define MP_CAPTURE_CLOCK_H

#include "lib/base/clock.h"

#include <stdbool.h>
#include <stdint.h>

/* Call before any clock is read. */
void mp_clock_install(void);

/* Call once the run is known, and again in each forked child. */
void mp_clock_join_run(void);

/* Call once, at the start. Until then each reading is a system call. */
void mp_clock_use_vdso(void);

/* Whether every thread may read the cycle counter. */
bool mp_clock_may_read_counter(void);

/* The vDSO, which reads the counter too, is not used again. True if the counter was allowed. */
bool mp_clock_leave_counter(void);

/* The process has entered a time namespace whose monotonic clock is so far ahead, modulo 2^64. */
void mp_clock_note_step(uint64_t nanoseconds);

#endif
