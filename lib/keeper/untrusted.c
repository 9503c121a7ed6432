#include "lib/keeper/untrusted.h"

#include "lib/base/os.h"
#include "lib/tail/pointer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#if !defined SO_PEERPIDFD && (defined __x86_64__ || defined __aarch64__)
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

bool mp_peer_identify(mp_peer *process, int socket)
{
    struct ucred who;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who}) != 0)
        return false;
    *process = (mp_peer){socket, (uint32_t)who.pid, who.uid != geteuid(), {who.uid, who.gid}};
    return who.pid > 0;
}

int mp_peer_open_pid(const mp_peer *process)
{
#ifdef SO_PEERPIDFD
    /* By now the number may be another process's. */
    int fd;
    if (getsockopt(process->socket, SOL_SOCKET, SO_PEERPIDFD, &fd, &(socklen_t){sizeof fd}) == 0)
        return fd;
#endif
    return (int)syscall(SYS_pidfd_open, process->pid, 0);
}

static bool is_writable_file(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

void mp_files_keep_writable(mp_files *files)
{
    if (!is_writable_file(files->fd)) {
        mp_os_close(files->fd);
        files->fd = -1;
    }
    if (!is_writable_file(files->tail_fd)) {
        mp_os_close(files->tail_fd);
        files->tail_fd = -1;
    }
    mp_files_identify(files);
}

bool mp_is_in_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

int mp_open_if_same_file(const char *path, mp_file_identity identity, int flags)
{
    int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return -1;
    char link[MP_PROC_PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", place);
    errno = ENOENT;
    int fd = mp_file_is(place, identity) ? mp_os_open(link, flags, 0) : -1;
    mp_os_close(place);
    return fd;
}

/* Opens the directory of a path with the suffix of tails, and gives the name in it. Or -1. */
static int open_parent(const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    const char *suffix = strrchr(path, '.');
    if (!slash || !suffix || strcmp(suffix, MP_TAIL_SUFFIX) != 0)
        return -1;
    *name = slash + 1;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(*name - path), path);
    return open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_in(int directory, const char *name, mp_file_identity identity)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_dev == identity.device && status.st_ino == identity.inode;
}

/* It names the process's tail, or else it was emptied and is beside the process's capture. */
static bool is_pointer_of(const mp_files *files, int directory, const char *name)
{
    char text[PATH_MAX];
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
        return false;
    snprintf(text, sizeof text, "%.*s", (int)(strlen(name) - strlen(MP_TAIL_SUFFIX)), name);
    if (!status.st_size)
        return is_in(directory, text, files->identity);
    mp_file_identity identity = {status.st_dev, status.st_ino};
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool points = mp_file_is(fd, identity) && mp_pointer_read(fd, text) &&
                  strcmp(text, files->private_path) == 0;
    mp_os_close(fd);
    return points;
}

void mp_remove_untrusted_tail(const mp_files *files)
{
    const char *tail, *pointer;
    int home = open_parent(files->private_path, &tail);
    int beside = open_parent(files->tail_path, &pointer);
    bool is_there = home >= 0 && is_in(home, tail, files->tail_identity);
    bool is_gone = !is_there && access(files->private_path, F_OK) != 0;
    if ((is_there || is_gone) && beside >= 0 && is_pointer_of(files, beside, pointer))
        unlinkat(beside, pointer, 0);
    if (is_there)
        unlinkat(home, tail, 0);
    mp_os_close(home);
    mp_os_close(beside);
}

static pid_t relay_target;
static uintptr_t page_size;

static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    (void)context;
    int error = errno;
    uintptr_t page = (uintptr_t)fault->si_addr / page_size * page_size;
    if (fault->si_code <= 0) {
        /* Until it is waited for, the number is the program's. */
        if (waitid(P_PID, (id_t)relay_target, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(relay_target, number);
    } else if (fault->si_code != BUS_ADRERR ||
               mmap((void *)page, page_size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(number, SIG_DFL);
    }
    errno = error;
}

void mp_catch_truncated_tails(pid_t program)
{
    relay_target = program;
    page_size = (uintptr_t)getpagesize();
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGBUS, &action, NULL);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGBUS);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
}
