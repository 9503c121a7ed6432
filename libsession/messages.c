#include "libsession/messages.h"

#include "libfmt/os.h"

#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

enum { PARTS = 5, ANSWER_SECONDS = 2, UNMAPPED_USER = 65534 };

typedef union {
    char bytes[CMSG_SPACE(2 * sizeof(int))];
    struct cmsghdr alignment;
} control;

socklen_t mp_keeper_address(const mp_run *run, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *end = mp_put_decimal(stpcpy(address->sun_path + 1, "mprun-"), run->address);
    return (socklen_t)(end - (char *)address);
}

/* The message, a byte for each descriptor to say if it is there, and the three paths. */
static struct msghdr describe(struct iovec parts[PARTS], const mp_message *message,
                              uint8_t present[2], const mp_files *files)
{
    parts[0] = (struct iovec){(void *)message, sizeof *message};
    parts[1] = (struct iovec){present, 2};
    if (files) {
        parts[2] = (struct iovec){(void *)files->path, PATH_MAX};
        parts[3] = (struct iovec){(void *)files->tail_path, PATH_MAX};
        parts[4] = (struct iovec){(void *)files->private_path, PATH_MAX};
    }
    return (struct msghdr){.msg_iov = parts, .msg_iovlen = files ? PARTS : 2};
}

bool mp_message_send(int socket, const mp_message *message, const mp_files *files)
{
    uint8_t present[2] = {files && files->fd >= 0, files && files->tail_fd >= 0};
    struct iovec parts[PARTS];
    struct msghdr header = describe(parts, message, present, files);
    control rights = {0};
    size_t size = (size_t)(present[0] + present[1]) * sizeof(int);
    if (files && size) {
        int fds[] = {files->fd, files->tail_fd};
        header.msg_control = rights.bytes;
        header.msg_controllen = CMSG_SPACE(size);
        rights.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(rights.bytes + CMSG_LEN(0), present[0] ? fds : fds + 1, size);
    }
    return syscall(SYS_sendmsg, socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

bool mp_message_receive(int socket, mp_message *message, mp_files *files)
{
    mp_files_clear(files);
    uint8_t present[2] = {0};
    struct iovec parts[PARTS];
    struct msghdr header = describe(parts, message, present, files);
    control rights = {0};
    header.msg_control = rights.bytes;
    header.msg_controllen = sizeof rights.bytes;
    long size = syscall(SYS_recvmsg, socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    files->path[PATH_MAX - 1] = files->tail_path[PATH_MAX - 1] = 0;
    files->private_path[PATH_MAX - 1] = 0;

    int fds[] = {-1, -1};
    if (size > 0 && header.msg_controllen && rights.alignment.cmsg_type == SCM_RIGHTS)
        memcpy(fds, rights.bytes + CMSG_LEN(0), rights.alignment.cmsg_len - CMSG_LEN(0));
    files->fd = fds[present[0] ? 0 : 1];
    files->tail_fd = fds[present[0] ? 1 : 0];
    mp_files_identify(files);
    return size >= (long)sizeof *message;
}

/* Once the keeper is gone, any user can take its name, and must not be handed our files. A user
 * namespace may hide the keeper's user, but then its pid still tells. */
static bool is_trusted(const mp_run *run, int socket)
{
    struct ucred who;
    socklen_t size = sizeof who;
    return syscall(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 &&
           (who.uid == 0 || who.uid == geteuid() ||
            (who.uid == UNMAPPED_USER && (uint64_t)who.pid == run->keeper_pid));
}

static int connect_to_keeper(const mp_run *run)
{
    if (!run->address)
        return -1;
    int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;
    socklen_t size = mp_keeper_address(run, &address);
    if (fd >= 0 && syscall(SYS_connect, fd, &address, size) == 0 && is_trusted(run, fd))
        return fd;
    mp_os_close(fd);
    return -1;
}

static int call_keeper(const mp_run *run, mp_message_kind kind, uint32_t value,
                       const mp_files *files)
{
    int fd = connect_to_keeper(run);
    if (fd >= 0 && mp_message_send(fd, &(mp_message){run->password, kind, value}, files))
        return fd;
    mp_os_close(fd);
    return -1;
}

void mp_tell_keeper_note(const mp_run *run, const char *text)
{
    mp_message message = {run->password, MP_MESSAGE_NOTE, 0};
    uint8_t present[2] = {0};
    struct iovec parts[PARTS];
    struct msghdr header = describe(parts, &message, present, NULL);
    parts[header.msg_iovlen++] = (struct iovec){(void *)text, strnlen(text, PATH_MAX - 1) + 1};
    int fd = connect_to_keeper(run);
    if (fd >= 0)
        syscall(SYS_sendmsg, fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    mp_os_close(fd);
}

bool mp_tell_keeper(const mp_run *run, mp_message_kind kind, uint32_t value, const mp_files *files)
{
    int fd = call_keeper(run, kind, value, files);
    mp_os_close(fd);
    return fd >= 0;
}

bool mp_ask_for_files(const mp_run *run, uint32_t rank_plus_one, mp_files *files)
{
    struct pollfd answer = {call_keeper(run, MP_MESSAGE_CREATE, rank_plus_one, NULL), POLLIN, 0};
    struct timespec patience = {.tv_sec = ANSWER_SECONDS};
    mp_message message;
    bool answered = answer.fd >= 0 && syscall(SYS_ppoll, &answer, 1L, &patience, NULL, 0L) == 1 &&
                    mp_message_receive(answer.fd, &message, files) && files->fd >= 0;
    mp_os_close(answer.fd);
    return answered;
}
