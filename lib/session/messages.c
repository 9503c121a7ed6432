#include "lib/session/messages.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/os.h"
#include "lib/session/descriptors.h"
#include "lib/session/presence.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

enum { PARTS = 5, UNMAPPED_USER = 65534 };

enum {
    SECOND = 1000000000,
    ANSWER_SECONDS = 2,
    REMOVAL_SECONDS = 10,
    QUEUE_SECONDS = 10,
    FIRST_PAUSE_NS = 1000000,
    LONGEST_PAUSE_NS = 128000000
};

socklen_t mp_keeper_address(const mp_run *run, mp_address_kind kind, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *name =
        kind == MP_ADDRESS_NAMED ? stpcpy(address->sun_path, "/dev/shm/") : address->sun_path + 1;
    char *end = mp_put_decimal(stpcpy(name, "mprun-"), run->address);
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
    const int fds[] = {files ? files->fd : -1, files ? files->tail_fd : -1};
    return mp_send_descriptors(socket, describe(parts, message, present, files), fds + !present[0],
                               (size_t)present[0] + present[1]);
}

bool mp_message_receive(int socket, mp_message *message, mp_files *files)
{
    mp_files_clear(files);
    uint8_t present[2] = {0};
    struct iovec parts[PARTS];
    int fds[MP_MOST_DESCRIPTORS];
    long size = mp_receive_descriptors(socket, describe(parts, message, present, files), fds);
    files->path[PATH_MAX - 1] = files->tail_path[PATH_MAX - 1] = 0;
    files->private_path[PATH_MAX - 1] = 0;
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

static int connect_at(const mp_run *run, mp_address_kind kind)
{
    int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;
    socklen_t size = mp_keeper_address(run, kind, &address);
    bool connected = fd >= 0 && syscall(SYS_connect, fd, &address, size) == 0;
    if (connected && is_trusted(run, fd))
        return fd;
    int error = connected || errno == ENOENT ? ECONNREFUSED : errno;
    /* A keeper that was killed has left its name behind. */
    if (kind == MP_ADDRESS_NAMED && !connected && errno == ECONNREFUSED)
        unlink(address.sun_path);
    mp_os_close(fd);
    errno = error;
    return -1;
}

static bool send_text(int socket, const mp_message *message, const char *text)
{
    uint8_t present[2] = {0};
    struct iovec parts[PARTS];
    struct msghdr header = describe(parts, message, present, NULL);
    parts[header.msg_iovlen++] = (struct iovec){(void *)text, strnlen(text, PATH_MAX - 1) + 1};
    return mp_send_descriptors(socket, header, NULL, 0);
}

static int connect_to_keeper(const mp_run *run)
{
    int fd = connect_at(run, MP_ADDRESS_ABSTRACT);
    return fd < 0 && errno == ECONNREFUSED ? connect_at(run, MP_ADDRESS_NAMED) : fd;
}

/* The queue of connections is full, or the user has as many descriptors on their way as may be
 * open, or the keeper had too many callers. A keeper that is stopped must not hold the host up. */
static bool is_worth_retrying(const mp_run *run, int error)
{
    if (error != EAGAIN && error != ETOOMANYREFS && error != EPIPE)
        return false;
    if (!mp_presence_page)
        return run->streamed;
    return atomic_load(&mp_presence_page->heartbeat) + (uint64_t)ANSWER_SECONDS * SECOND >
           mp_monotonic_now();
}

/* Returns the connection, or -1. At most one of `files` and `text` is given. */
static int call_keeper(const mp_run *run, mp_message message, const mp_files *files,
                       const char *text)
{
    errno = ECONNREFUSED;
    if (!run->address)
        return -1;
    message.password = run->password;
    uint64_t deadline = mp_monotonic_now() + (uint64_t)QUEUE_SECONDS * SECOND;
    int fd = -1;
    for (long pause = FIRST_PAUSE_NS;; pause = MP_LOWER(2 * pause, LONGEST_PAUSE_NS)) {
        if (fd < 0)
            fd = connect_to_keeper(run);
        if (fd >= 0 &&
            (text ? send_text(fd, &message, text) : mp_message_send(fd, &message, files)))
            return fd;
        bool retries = is_worth_retrying(run, errno) && mp_monotonic_now() < deadline;
        /* A connection that is closed still takes its place in the queue. */
        if (!retries || errno == EPIPE) {
            mp_os_close(fd);
            fd = -1;
        }
        if (!retries)
            return -1;
        syscall(SYS_ppoll, NULL, 0L, &(struct timespec){.tv_nsec = pause}, NULL, 0L);
    }
}

void mp_tell_keeper_note(const mp_run *run, const char *text)
{
    mp_os_close(call_keeper(run, (mp_message){.kind = MP_MESSAGE_NOTE}, NULL, text));
}

void mp_tell_keeper_omission(const mp_run *run, const char *text)
{
    int fd = call_keeper(run, (mp_message){.kind = MP_MESSAGE_OMISSION}, NULL, text);
    if (fd < 0)
        mp_presence_count_failure(errno);
    mp_os_close(fd);
}

bool mp_tell_keeper(const mp_run *run, mp_message_kind kind, uint32_t value, const mp_files *files)
{
    int fd = call_keeper(run, (mp_message){.kind = kind, .value = value}, files, NULL);
    mp_os_close(fd);
    return fd >= 0;
}

void mp_tell_keeper_failure(const mp_run *run, int error)
{
    if (!mp_tell_keeper(run, MP_MESSAGE_FAILED, (uint32_t)error, NULL))
        mp_presence_count_failure(error);
}

/* For an answer, or for the keeper to hang up. */
static bool await_answer(int fd, time_t seconds)
{
    return fd >= 0 && syscall(SYS_ppoll, &(struct pollfd){fd, POLLIN, 0}, 1L,
                              &(struct timespec){.tv_sec = seconds}, NULL, 0L) == 1;
}

void mp_await_replacement(const mp_run *run)
{
    if (mp_presence_page ? !atomic_load(&mp_presence_page->replacing)
                         : run->first_pid != (uint64_t)getpid())
        return;
    int fd = call_keeper(run, (mp_message){.kind = MP_MESSAGE_LOADED}, NULL, NULL);
    await_answer(fd, REMOVAL_SECONDS);
    mp_os_close(fd);
}

bool mp_ask_for_files(const mp_run *run, uint32_t rank_plus_one, unsigned attempt, mp_files *files)
{
    char number[MP_DECIMAL_MAX];
    mp_put_decimal(number, attempt);
    mp_message message = {.kind = MP_MESSAGE_CREATE, .value = rank_plus_one};
    int fd = call_keeper(run, message, NULL, number);
    bool answered = await_answer(fd, ANSWER_SECONDS) && mp_message_receive(fd, &message, files) &&
                    files->fd >= 0;
    mp_os_close(fd);
    return answered;
}
