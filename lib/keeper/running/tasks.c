#include "lib/keeper/running/tasks.h"

#include "lib/base/os.h"

#include <dirent.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MINOR_FIELD = 10, MAJOR_FIELD = 12, THREADS_FIELD = 20, MOST_WAITERS = 4096 };

static size_t read_task_file(uint32_t process, uint32_t task, const char *name, char *text,
                             size_t size)
{
    char path[MP_PROC_PATH_MAX];
    if (task)
        snprintf(path, sizeof path, "/proc/%u/task/%u/%s", process, task, name);
    else
        mp_proc_path(path, process, name);
    return mp_os_read_text(path, text, size);
}

bool mp_task_read(uint32_t process, uint32_t task, mp_task_stat *stat)
{
    char text[384];
    read_task_file(process, task, "stat", text, sizeof text);
    const char *at = strrchr(text, ')');
    *stat = (mp_task_stat){.asleep = at && strncmp(at, ") S", 3) == 0};
    for (int field = 3; at && field <= THREADS_FIELD && (at = strchr(at + 1, ' ')); field++) {
        if (field == MINOR_FIELD || field == MAJOR_FIELD)
            stat->faults += mp_parse_decimal(at + 1, NULL);
        else if (field == THREADS_FIELD)
            stat->threads = (uint32_t)mp_parse_decimal(at + 1, NULL);
    }
    return stat->threads;
}

typedef struct {
    uint64_t address, operation, expected, timeout;
} futex_call;

/* Python's locks, and so its queues, events and joins, wait in the C library's semaphores. Native
 * thread pools use conditions, or futexes of their own. */
static bool is_semaphore(futex_call call, const mp_remote *remote)
{
    struct {
        uint32_t value, waiters, is_shared;
    } words;
    return (call.operation & (uint64_t)FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && !call.expected &&
           (call.timeout || call.operation & FUTEX_CLOCK_REALTIME) &&
           call.address % sizeof(uint64_t) == 0 &&
           mp_remote_read(remote, call.address, &words, sizeof words) && words.waiters &&
           words.waiters <= MOST_WAITERS && !(words.is_shared & ~(uint32_t)FUTEX_PRIVATE_FLAG);
}

/* Goes by the kernel function in which the thread sleeps. That needs fewer rights to read than its
 * system call. */
static mp_wait_kind wait_by_channel(uint32_t process, uint32_t task)
{
    char text[64];
    bool is_known = read_task_file(process, task, "wchan", text, sizeof text) && *text != '0';
    return !is_known || strstr(text, "futex") ? MP_WAIT_UNCLEAR : MP_WAIT_IDLE;
}

mp_wait_kind mp_task_wait(uint32_t process, uint32_t task, const mp_remote *remote)
{
    char text[256], *at;
    if (!read_task_file(process, task, "syscall", text, sizeof text))
        return wait_by_channel(process, task);
    long number = strtol(text, &at, 10);
    if (at == text || number < 0)
        return MP_WAIT_NONE;
    if (number == SYS_restart_syscall)
        return wait_by_channel(process, task);
    if (number != SYS_futex)
        return MP_WAIT_IDLE;
    futex_call call;
    call.address = strtoull(at, &at, 0);
    call.operation = (uint32_t)strtoull(at, &at, 0);
    call.expected = (uint32_t)strtoull(at, &at, 0);
    call.timeout = strtoull(at, &at, 0);
    if (is_semaphore(call, remote))
        return MP_WAIT_IDLE;
    return call.timeout ? MP_WAIT_WITH_TIME : MP_WAIT_NATIVE;
}

size_t mp_tasks_count(uint32_t process)
{
    enum { OWN_LINKS = 2 };
    char path[MP_PROC_PATH_MAX];
    struct stat status;
    bool ok = stat(mp_proc_path(path, process, "task"), &status) == 0;
    return ok && status.st_nlink > OWN_LINKS ? (size_t)status.st_nlink - OWN_LINKS : 0;
}

void mp_tasks_visit(uint32_t process, bool (*visit)(void *context, uint32_t task), void *context)
{
    char path[MP_PROC_PATH_MAX];
    DIR *tasks = opendir(mp_proc_path(path, process, "task"));
    if (!tasks)
        return;
    for (const struct dirent *entry; (entry = readdir(tasks));)
        if (entry->d_name[0] != '.' &&
            !visit(context, (uint32_t)mp_parse_decimal(entry->d_name, NULL)))
            break;
    closedir(tasks);
}

uint32_t mp_task_inner_id(uint32_t process, uint32_t task)
{
    char text[4096];
    read_task_file(process, task, "status", text, sizeof text);
    char *line = strstr(text, "\nNSpid:\t");
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = 0;
    return (uint32_t)mp_parse_decimal(strrchr(line, '\t') + 1, NULL);
}

typedef struct {
    uint32_t process;
    mp_map *tasks;
} task_listing;

static bool add_task(void *context, uint32_t task)
{
    task_listing *listing = context;
    return mp_map_put(listing->tasks,
                      (mp_map_slot){mp_task_inner_id(listing->process, task), task, 0});
}

void mp_tasks_by_inner_id(uint32_t process, mp_map *tasks)
{
    mp_tasks_visit(process, add_task, &(task_listing){process, tasks});
}
