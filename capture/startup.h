/* Reads the settings when a program starts, and passes the run on to its children. */
#ifndef MP_CAPTURE_STARTUP_H
#define MP_CAPTURE_STARTUP_H

/* Makes mp_host this process's own. */
void mp_startup_claim_page(void);

/* Fills mp_process. It may run before the C library's constructor. */
void mp_startup_configure(void);

/* Tells the user, if no keeper will and the host's standard error is still the user's. */
void mp_startup_complain_of_output(int error);

#endif
