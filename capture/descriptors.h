/* Keeps the host from replacing a descriptor while this library is using it. */
#ifndef MP_CAPTURE_DESCRIPTORS_H
#define MP_CAPTURE_DESCRIPTORS_H

/* Around every use of a descriptor. They do not nest. */
void mp_descriptors_lock(void);
void mp_descriptors_unlock(void);

/* Around the host's dup2 and dup3. Signal-safe. */
void mp_duplication_begin(void);
void mp_duplication_end(void);

/* Moves a descriptor that is to be kept out of the range that programs count on. -1 stays -1. */
int mp_descriptor_hide(int fd);

#endif
