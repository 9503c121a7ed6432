/* Keeps the host from closing or replacing a descriptor while this library is using it. */
#ifndef MP_CAPTURE_DESCRIPTORS_H
#define MP_CAPTURE_DESCRIPTORS_H

#include <stdbool.h>

/* Around every use of a descriptor. They do not nest. */
void mp_descriptors_lock(void);
void mp_descriptors_unlock(void);

/* As mp_descriptors_lock, but false where that would wait. */
bool mp_descriptors_try_lock(void);

/* Around each call of the host's that could close, replace or inherit a descriptor of ours. They
 * are signal-safe, and leave errno alone. */
void mp_descriptors_lend(void);
void mp_descriptors_take_back(void);

/* Moves a descriptor that is to be kept out of the range that programs count on. -1 stays -1. */
int mp_descriptor_hide(int fd);

#endif
