/* Puts the hooks of a library that was loaded late where preloading would have put them, and takes
 * them out again. Both need mp_run_exclusively, and a process that is paused. */
#ifndef MP_CAPTURE_LATE_INSTALL_H
#define MP_CAPTURE_LATE_INSTALL_H

void mp_install_late_hooks(void);
void mp_remove_late_hooks(void);

#endif
