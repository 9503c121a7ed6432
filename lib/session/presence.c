#include "lib/session/presence.h"

#include "lib/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define NAME "mprun-presence"

mp_presence *mp_presence_page;

/* Under `ulimit -f 0` the file is empty, and the mapping serves only to hold the lock. */
static void map_page(int fd)
{
    struct stat status;
    void *page = mp_os_map(sizeof *mp_presence_page, fd);
    if (fstat(fd, &status) == 0 && status.st_size)
        mp_presence_page = page;
}

static uint64_t own_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

int mp_presence_create(void)
{
    int fd = (int)syscall(SYS_memfd_create, NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Sealed, so that no process can make the others fault. */
    if (fd >= 0 && ftruncate(fd, sizeof *mp_presence_page) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        map_page(fd);
    if (mp_presence_page)
        mp_presence_page->pid_namespace = own_pid_namespace();
    return fd;
}

void mp_presence_beat(uint64_t now)
{
    if (mp_presence_page)
        atomic_store(&mp_presence_page->heartbeat, now);
}

bool mp_presence_is_held(int fd)
{
    bool held = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    return held;
}

static bool find_page(const mp_run *run, char path[MP_PROC_PATH_MAX])
{
    char name[MP_DECIMAL_MAX + 3];
    mp_put_decimal(stpcpy(name, "fd/"), run->presence_fd);
    mp_proc_path(path, (uint32_t)run->keeper_proc_id, name);
    /* If the keeper is gone, its pid may be another's by now. */
    char target[MP_PROC_PATH_MAX] = "";
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, NAME);
}

bool mp_presence_is_in_sight(const mp_run *run)
{
    char path[MP_PROC_PATH_MAX];
    return find_page(run, path);
}

void mp_presence_show(const mp_run *run)
{
    char path[MP_PROC_PATH_MAX];
    int fd = find_page(run, path) ? mp_os_open(path, O_RDWR, 0) : -1;
    if (fd < 0)
        return;
    flock(fd, LOCK_SH | LOCK_NB);
    map_page(fd);
    mp_os_close(fd);
}

bool mp_presence_keeper_listens(const mp_run *run)
{
    return mp_presence_page && !atomic_load(&mp_presence_page->refusing) &&
           mp_presence_is_in_sight(run);
}

bool mp_presence_announce(uint32_t pid)
{
    mp_presence *page = mp_presence_page;
    /* Only a message tells the keeper its own number for a process of another namespace. */
    if (!page || !page->pid_namespace || page->pid_namespace != own_pid_namespace())
        return false;
    for (size_t i = 0; i < MP_PRESENCE_STARTERS; i++)
        if (atomic_compare_exchange_strong(&page->starters[i], &(uint32_t){0}, pid))
            return true;
    return false;
}

void mp_presence_note_unwatched(void)
{
    if (mp_presence_page)
        atomic_store(&mp_presence_page->unwatched, 1);
}

void mp_presence_count_failure(int error)
{
    if (!mp_presence_page)
        return;
    atomic_store(&mp_presence_page->error, (uint32_t)error);
    atomic_fetch_add(&mp_presence_page->failures, 1);
}
