/* Notices each way in which a process can exit, as late as possible. */
#ifndef MP_CAPTURE_EXITS_H
#define MP_CAPTURE_EXITS_H

/* Handlers run in reverse, so ours follow every destructor, and all that are registered later. */
void mp_exits_install(void);

#endif
