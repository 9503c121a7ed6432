/* Reads the settings, and decides whether and when this process is recorded. */
#ifndef MP_CAPTURE_STARTUP_H
#define MP_CAPTURE_STARTUP_H

#include <stdbool.h>

/* All that a capture is started with, however the library came into the process. */
typedef struct {
    char *const *environment; /* the MP_ variables, ending in NULL; it must last */
    bool missed_calls;        /* the process may have allocated already */
    bool attached;            /* by mp_capture_attach: it begins paused */
} mp_capture_config;

/* Fills mp_process. It may run before the C library's constructor. */
void mp_startup_configure(const mp_capture_config *config);

/* Says why this process is not being recorded: to the keeper, or else on the host's standard error
 * while that is still the user's. */
void mp_startup_report_failure(int error);

#endif
