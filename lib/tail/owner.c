#include "lib/tail/owner.h"

#include "lib/base/os.h"
#include "lib/tail/time_namespace.h"

#include <string.h>
#include <sys/stat.h>

uint64_t mp_stat_field_of_proc_id(uint32_t proc_id, mp_stat_field field, char *state)
{
    char path[MP_PROC_PATH_MAX];
    char text[1200];
    *state = 0;
    mp_os_read_text(mp_proc_path(path, proc_id, "stat"), text, sizeof text);
    /* The name before it may hold spaces and brackets. */
    const char *at = strrchr(text, ')');
    if (!at || !at[1])
        return 0;
    *state = at[2];
    for (unsigned i = MP_STAT_STATE; at && i <= field; i++)
        at = strchr(at + 1, ' ');
    return at ? mp_parse_decimal(at + 1, NULL) : 0;
}

uint64_t mp_proc_stat_field(uint32_t pid, mp_stat_field field, char *state)
{
    return mp_stat_field_of_proc_id(pid ? mp_proc_id(pid) : 0, field, state);
}

/* /proc shifts a start time by the reader's time namespace, which an exec can change. */
static uint64_t start_ticks_of(uint32_t pid, char *state)
{
    mp_time_offsets offsets;
    mp_time_offsets_read(&offsets);
    uint64_t ticks = mp_proc_stat_field(pid, MP_STAT_START, state);
    uint64_t tick = 1000000000u / (uint64_t)sysconf(_SC_CLK_TCK);
    return *state ? (ticks * tick - (uint64_t)offsets.boot + tick - 1) / tick : 0;
}

mp_owner mp_owner_self(void)
{
    char state;
    mp_owner owner = {.pid = (uint32_t)getpid(), .start_ticks = start_ticks_of(0, &state)};
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0)
        owner.pid_namespace = status.st_ino;
    mp_os_read_text("/proc/sys/kernel/random/boot_id", owner.boot_id, sizeof owner.boot_id);
    owner.boot_id[strcspn(owner.boot_id, "\n")] = 0;
    return owner;
}

bool mp_owner_alive(const mp_owner *owner)
{
    mp_owner self = mp_owner_self();
    char state;
    if (!owner->start_ticks || !owner->pid || self.pid_namespace != owner->pid_namespace ||
        memcmp(self.boot_id, owner->boot_id, sizeof self.boot_id) != 0 ||
        start_ticks_of(owner->pid, &state) != owner->start_ticks)
        return false;
    /* A process whose main thread has ended shows as a zombie while the others run. */
    return state != 'Z' || mp_proc_stat_field(owner->pid, MP_STAT_THREADS, &state) > 1;
}
