#include "lib/session/descriptors.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef union {
    char bytes[CMSG_SPACE(MP_MOST_DESCRIPTORS * sizeof(int))];
    struct cmsghdr header;
} control_data;

bool mp_send_descriptors(int socket, struct msghdr packet, const int *fds, size_t count)
{
    const size_t size = count * sizeof *fds;
    control_data rights = {0};
    if (count) {
        rights.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(rights.bytes + CMSG_LEN(0), fds, size);
        packet.msg_control = rights.bytes;
        packet.msg_controllen = CMSG_SPACE(size);
    }
    return syscall(SYS_sendmsg, socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

long mp_receive_descriptors(int socket, struct msghdr packet, int fds[MP_MOST_DESCRIPTORS])
{
    control_data rights = {0};
    packet.msg_control = rights.bytes;
    packet.msg_controllen = sizeof rights.bytes;
    const long size = syscall(SYS_recvmsg, socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    memset(fds, -1, MP_MOST_DESCRIPTORS * sizeof *fds);
    if (size > 0 && packet.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, rights.bytes + CMSG_LEN(0), rights.header.cmsg_len - CMSG_LEN(0));
    return size;
}
