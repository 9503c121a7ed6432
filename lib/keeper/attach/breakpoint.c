#include "lib/keeper/attach/breakpoint.h"

#include "lib/base/os.h"
#include "lib/keeper/attach/status.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>

int mp_breakpoint_open(pid_t tid, uint64_t address)
{
    uint32_t id = (uint32_t)tid;
    if ((mp_status_bits(id, "SigBlk") | mp_status_bits(id, "SigCgt")) >> (SIGURG - 1) & 1)
        return -1;
    struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                    .size = sizeof event,
                                    .bp_type = HW_BREAKPOINT_X,
                                    .bp_addr = address,
                                    .bp_len = sizeof(long),
                                    .sample_period = 1,
                                    .disabled = true,
                                    .exclude_kernel = true,
                                    .exclude_hv = true};
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 &&
        fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
        fcntl(fd, F_SETFL, O_ASYNC) == 0)
        return fd;
    mp_os_close(fd);
    return -1;
}

void mp_breakpoint_arm(int fd)
{
    ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
}

void mp_breakpoint_disarm(int fd)
{
    ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
}
