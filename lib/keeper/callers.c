#include "lib/keeper/callers.h"

#include "lib/base/os.h"
#include "lib/keeper/resources.h"
#include "lib/session/presence.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>

/* Anyone can connect, and must not use up the descriptors by saying nothing. */
enum { MOST_SILENT_CALLERS = 256 };

static int listen_at(const struct sockaddr_un *address, socklen_t size)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && bind(fd, (const struct sockaddr *)address, size) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return fd;
    mp_os_close(fd);
    return -1;
}

int mp_callers_open_abstract(const mp_run *run)
{
    struct sockaddr_un address;
    socklen_t size = mp_keeper_address(run, MP_ADDRESS_ABSTRACT, &address);
    return listen_at(&address, size);
}

bool mp_callers_listen(mp_callers *all, const mp_run *run)
{
    /* As open as the abstract one, since a process may have become another user. */
    mode_t mask = umask(S_IXUSR | S_IXGRP | S_IXOTH);
    socklen_t size = mp_keeper_address(run, MP_ADDRESS_NAMED, &all->named);
    all->listeners[MP_ADDRESS_NAMED] = listen_at(&all->named, size);
    umask(mask);
    if (all->listeners[MP_ADDRESS_NAMED] < 0)
        all->named.sun_path[0] = 0;

    all->listeners[MP_ADDRESS_ABSTRACT] = mp_callers_open_abstract(run);
    return all->listeners[MP_ADDRESS_ABSTRACT] >= 0;
}

/* Once the connection is shut, its message has either arrived, or its sender will fail and retry.
 */
static void turn_away(int caller, mp_caller_listener hear, void *context)
{
    shutdown(caller, SHUT_RD);
    hear(context, caller);
    close(caller);
}

static void keep_waiting(mp_callers *all, int caller, mp_caller_listener hear, void *context)
{
    if (!MP_PUSH(NULL, all->silent, caller)) {
        turn_away(caller, hear, context);
    } else if (all->silent.count >
               MP_LOWER(MOST_SILENT_CALLERS, mp_resources_descriptor_limit() / 8)) {
        turn_away(all->silent.items[0], hear, context);
        memmove(all->silent.items, all->silent.items + 1, --all->silent.count * sizeof caller);
    }
}

/* An accept that finds nobody makes a socket all the same, and so costs far more than a poll. */
static int take_call(int listener)
{
    if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) == 0)
        return -1;
    return accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

void mp_callers_hear(mp_callers *all, mp_caller_listener hear, void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < all->silent.count; i++) {
        if (hear(context, all->silent.items[i]))
            close(all->silent.items[i]);
        else
            all->silent.items[kept++] = all->silent.items[i];
    }
    all->silent.count = kept;
    for (int kind = 0; kind < MP_ADDRESS_KINDS; kind++) {
        /* Bounded, so that a flood of calls does not hold up the other work. */
        for (int i = 0; i < SOMAXCONN; i++) {
            int caller = take_call(all->listeners[kind]);
            if (caller < 0)
                break;
            if (hear(context, caller))
                close(caller);
            else
                keep_waiting(all, caller, hear, context);
        }
    }
}

void mp_callers_refuse(mp_callers *all)
{
    if (mp_presence_page)
        atomic_store(&mp_presence_page->refusing, 1);
    for (int kind = 0; kind < MP_ADDRESS_KINDS; kind++)
        shutdown(all->listeners[kind], SHUT_RDWR);
}

void mp_callers_hand_over(mp_callers *all)
{
    all->named.sun_path[0] = 0;
}

void mp_callers_close(mp_callers *all)
{
    if (all->named.sun_path[0])
        unlink(all->named.sun_path);
    all->named.sun_path[0] = 0;
    for (int kind = 0; kind < MP_ADDRESS_KINDS; kind++) {
        mp_os_close(all->listeners[kind]);
        all->listeners[kind] = -1;
    }
    for (size_t i = 0; i < all->silent.count; i++)
        close(all->silent.items[i]);
    MP_CLEAR(NULL, all->silent);
}
