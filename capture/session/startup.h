/* Reads the settings when a program starts, and passes the run on to its children. */
#ifndef MP_CAPTURE_STARTUP_H
#define MP_CAPTURE_STARTUP_H

#include <stdbool.h>

/* A sanitizer allocates while it starts, when its stand-ins for the C library would crash. True
 * until our constructor runs in such a program. */
bool mp_startup_is_too_early(void);

/* Makes mp_host this process's own. */
void mp_startup_claim_page(void);

/* Fills mp_process. It may run before the C library's constructor. */
void mp_startup_configure(void);

/* Says why this process is not being recorded: to the keeper, or else on the host's standard error
 * while that is still the user's. */
void mp_startup_report_failure(int error);

#endif
