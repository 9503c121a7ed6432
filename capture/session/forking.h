/* What happens around a fork. All of it is signal-safe, and none of it holds a lock across the
 * fork: the child starts afresh at its first event. */
#ifndef MP_CAPTURE_FORKING_H
#define MP_CAPTURE_FORKING_H

/* Has fork call the other three. */
void mp_forking_install(void);

void mp_before_fork(void);
void mp_after_fork_in_parent(void);
void mp_after_fork_in_child(void);

#endif
