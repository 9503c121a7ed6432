/* Packets that carry descriptors over a Unix socket. Neither call waits. Safe inside malloc. */
#ifndef MP_SESSION_DESCRIPTORS_H
#define MP_SESSION_DESCRIPTORS_H

#include <stdbool.h>
#include <sys/socket.h>

enum { MP_MOST_DESCRIPTORS = 2 };

/* `packet` has the bytes, and no control data. */
bool mp_send_descriptors(int socket, struct msghdr packet, const int *fds, size_t count);

/* Returns the size of the packet, or -1. Each descriptor that it lacks is -1. */
long mp_receive_descriptors(int socket, struct msghdr packet, int fds[MP_MOST_DESCRIPTORS]);

#endif
