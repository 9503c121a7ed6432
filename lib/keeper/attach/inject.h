/* Has another process call mp_capture_attach, and load the preload library for that if it must.
 *
 * The borrowed thread only starts a thread that does the work, and so never waits for a lock of the
 * loader's. A process with one thread does the work on that: nobody else holds a lock there, and
 * once it had had a second, its malloc would take locks for good. */
#ifndef MP_KEEPER_ATTACH_INJECT_H
#define MP_KEEPER_ATTACH_INJECT_H

#include <mp/attach.h>

#include <stdbool.h>
#include <stdint.h>

enum { MP_INJECTION_TEXT_MAX = 640 };

typedef enum {
    MP_INJECTED,
    MP_INJECTION_NEEDLESS, /* there is nothing to detach, or the process is left out on purpose */
    MP_INJECTION_TOO_LATE, /* the process has ended */
    MP_INJECTION_REFUSED
} mp_injection_outcome;

typedef struct {
    uint32_t pid;
    mp_attach_request request;
    char *const *variables;
    const char *library; /* its path here */
    bool only_checks;    /* it stops short of borrowing a thread */

    mp_injection_outcome outcome;
    char why[MP_INJECTION_TEXT_MAX]; /* of a refusal: the cause, and the next step */
} mp_injection;

/* It takes a few seconds at most. SIGCHLD must be blocked in every thread. */
void mp_inject(mp_injection *injection);

#endif
