#include "lib/keeper/death.h"

#include "lib/base/os.h"
#include "lib/tail/owner.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

/* The first version of struct pidfd_info. Linux keeps the status in it from 6.15 on. */
typedef struct {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} pid_information;
enum { HAS_EXIT_CODE = 1 << 3 };
#define GET_PID_INFORMATION _IOWR(0xFF, 11, pid_information)

bool mp_pid_has_ended(uint32_t pid, int pid_fd)
{
    if (pid_fd >= 0)
        return poll(&(struct pollfd){pid_fd, POLLIN, 0}, 1, 0) == 1;
    char state;
    return (kill((pid_t)pid, 0) != 0 && errno == ESRCH) ||
           (mp_proc_stat_field(pid, MP_STAT_THREADS, &state) == 1 && state == 'Z');
}

uint64_t mp_pid_start_ticks(uint32_t pid)
{
    char state;
    return mp_proc_stat_field(pid, MP_STAT_START, &state);
}

uint32_t mp_pid_living_thread(uint32_t pid)
{
    char path[MP_PROC_PATH_MAX], state;
    uint32_t main_thread = mp_proc_id(pid), found = main_thread;
    if (mp_proc_stat_field(pid, MP_STAT_MAPPED, &state))
        return found;
    DIR *threads = opendir(mp_proc_path(path, main_thread, "task"));
    if (!threads)
        return found;
    for (const struct dirent *entry; found == main_thread && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            found = (uint32_t)mp_parse_decimal(entry->d_name, NULL);
    closedir(threads);
    return found;
}

mp_ending mp_ending_from_status(int status)
{
    if (WIFSIGNALED(status))
        return (mp_ending){MP_END_SIGNAL, (uint32_t)WTERMSIG(status), 0};
    return (mp_ending){MP_END_EXIT, (uint32_t)WEXITSTATUS(status), 0};
}

/* Known once the process has been waited for. */
static bool read_status(int pid_fd, int *status)
{
    pid_information information = {.mask = HAS_EXIT_CODE};
    if (ioctl(pid_fd, GET_PID_INFORMATION, &information) != 0 ||
        !(information.mask & HAS_EXIT_CODE))
        return false;
    *status = information.exit_code;
    return true;
}

mp_ending mp_pid_ending(uint32_t pid, int pid_fd)
{
    int status;
    if (read_status(pid_fd, &status))
        return mp_ending_from_status(status);
    /* A zombie shows its status, but shows 0 to whoever may not see it. */
    char state;
    status = (int)(mp_proc_stat_field(pid, MP_STAT_EXIT_CODE, &state) & 0xffff);
    return read_status(pid_fd, &status) || (state == 'Z' && status)
               ? mp_ending_from_status(status)
               : (mp_ending){MP_END_UNKNOWN, 0, 0};
}
