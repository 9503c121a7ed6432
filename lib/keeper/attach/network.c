#include "lib/keeper/attach/network.h"

#include "lib/base/os.h"
#include "lib/keeper/attach/status.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

/* In a process of its own, since there is no way back out of a user namespace. */
static _Noreturn void send_listener(const mp_run *run, uint32_t pid, int to)
{
    char path[MP_PROC_PATH_MAX];
    int network = mp_os_open(mp_proc_path(path, pid, "ns/net"), O_RDONLY, 0);
    int users = mp_os_open(mp_proc_path(path, pid, "ns/user"), O_RDONLY, 0);
    /* The owner of a container has every right within it. */
    if (setns(network, CLONE_NEWNET) != 0 &&
        (setns(users, CLONE_NEWUSER) != 0 || setns(network, CLONE_NEWNET) != 0))
        _exit(1);
    static mp_files files;
    mp_files_clear(&files);
    files.fd = mp_callers_open_abstract(run);
    _exit(!mp_message_send(to, &(mp_message){0}, &files));
}

bool mp_callers_listen_beside(mp_callers *all, const mp_run *run, uint32_t pid)
{
    int ends[2];
    if (mp_shares_namespace(pid, "net"))
        return true;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t visitor = fork();
    if (visitor == 0)
        send_listener(run, pid, ends[1]);
    mp_message unused;
    mp_files files;
    bool moved = visitor > 0 && waitpid(visitor, NULL, 0) == visitor &&
                 mp_message_receive(ends[0], &unused, &files) && files.fd >= 0;
    close(ends[0]);
    close(ends[1]);
    if (moved) {
        mp_os_close(all->listeners[MP_ADDRESS_ABSTRACT]);
        all->listeners[MP_ADDRESS_ABSTRACT] = files.fd;
    }
    return moved;
}
