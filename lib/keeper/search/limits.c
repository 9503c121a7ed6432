#include "lib/keeper/search/limits.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mp/format.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>

enum {
    /* Of the 64 MiB that mprun may take, the rest is the keeper's. */
    BASE_MEMORY = 52 << 20,
    SHARE_OF_PROGRAM = 10,
    CHECK_PERIOD_US = 10000,
    /* Memory is short below 1/RESERVE_SHARE of a limit, or below MOST_RESERVE of a large one. It is
     * getting short at EARLY times that. */
    EARLY = 4,
    RESERVE_SHARE = 16,
    MOST_RESERVE = 128 << 20,
    NS_PER_EVENT = 25,
    BYTES_PER_NS = 1,
    FORK_NS_PER_TABLE_BYTE = 16,
    TABLE_SHARE = 512,   /* a page table is this much smaller than what it maps */
    HUGE_FORK_SHARE = 8, /* huge pages take about this much less time */
    KIB = 1024,
    TEXT_MAX = 4096
};

static mp_cgroups groups;    /* only the program's */
static uint64_t most_memory; /* 0 if the search is forced */
static _Atomic uint32_t *verdict;
static void (*last_step)(void);

bool mp_search_looks_cheap(uint64_t events, uint64_t bytes)
{
    return events < MP_SEARCH_MOST_NS &&
           events * NS_PER_EVENT + bytes / BYTES_PER_NS < MP_SEARCH_MOST_NS;
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    at = at ? at + strlen(label) : "";
    return mp_parse_decimal(at + strspn(at, " \t"), NULL);
}

/* A huge page has a table in reserve, which a fork need not copy. Counting those takes longer. */
bool mp_search_can_fork_within(uint32_t proc_id, uint64_t nanoseconds)
{
    char path[MP_PROC_PATH_MAX], text[TEXT_MAX];
    const uint64_t tables = mp_status_number(proc_id, "VmPTE") * KIB;
    const uint64_t most = nanoseconds / FORK_NS_PER_TABLE_BYTE;
    if (tables <= most)
        return true;
    mp_os_read_text(mp_proc_path(path, proc_id, "smaps_rollup"), text, sizeof text);
    uint64_t unused = number_after(text, "\nAnonHugePages:") * KIB / TABLE_SHARE;
    return tables - MP_LOWER(tables, unused - unused / HUGE_FORK_SHARE) <= most;
}

static bool is_short(uint64_t used, uint64_t limit, unsigned reserves)
{
    return limit &&
           used + reserves * MP_LOWER(limit / RESERVE_SHARE, (uint64_t)MOST_RESERVE) > limit;
}

static void read_in_group(char *path, char *directory_end, const char *name, char text[TEXT_MAX])
{
    stpcpy(directory_end, name);
    mp_os_read_text(path, text, TEXT_MAX);
}

/* Tries each from the program's up. The kernel gives up cached files before it kills. */
static bool group_is_short(const mp_cgroup *group, unsigned reserves)
{
    char path[PATH_MAX + NAME_MAX], text[TEXT_MAX];
    const bool old = group->is_version_1;
    char *root_end = path + group->root_length;
    for (char *end = stpncpy(path, group->directory, PATH_MAX); end;
         end = memrchr(root_end, '/', (size_t)(end - root_end))) {
        read_in_group(path, end, old ? "/memory.limit_in_bytes" : "/memory.max", text);
        uint64_t limit = number_after(text, "");
        read_in_group(path, end, old ? "/memory.usage_in_bytes" : "/memory.current", text);
        uint64_t used = number_after(text, "");
        if (!is_short(used, limit, reserves))
            continue;
        read_in_group(path, end, "/memory.stat", text);
        uint64_t cache = number_after(text, old ? "\ntotal_active_file " : "\nactive_file ") +
                         number_after(text, old ? "\ntotal_inactive_file " : "\ninactive_file ");
        if (is_short(used - MP_LOWER(used, cache), limit, reserves))
            return true;
    }
    return false;
}

static bool memory_is_short(unsigned reserves)
{
    char text[TEXT_MAX];
    mp_os_read_text("/proc/meminfo", text, sizeof text);
    uint64_t total = number_after(text, "MemTotal:") * KIB;
    return is_short(total - number_after(text, "MemAvailable:") * KIB, total, reserves) ||
           (groups.count && groups.items->limit && group_is_short(groups.items, reserves));
}

bool mp_memory_is_getting_short(void)
{
    return memory_is_short(EARLY);
}

void mp_memory_give_way(uint32_t proc_id)
{
    mp_cgroups_follow(&groups, &(mp_cgroup_member){0}, proc_id, mp_monotonic_now());
    int score = mp_os_open("/proc/self/oom_score_adj", O_WRONLY, 0);
    (void)!write(score, "1000", strlen("1000"));
    mp_os_close(score);
}

uint64_t mp_search_most_memory(uint64_t program_peak)
{
    return BASE_MEMORY + program_peak / SHARE_OF_PROGRAM;
}

static bool has_cost_too_much(void)
{
    struct rusage usage;
    return mp_clock_read(CLOCK_PROCESS_CPUTIME_ID) > MP_SEARCH_MOST_NS ||
           (getrusage(RUSAGE_SELF, &usage) == 0 && (uint64_t)usage.ru_maxrss * KIB > most_memory);
}

static void check_cost(int number)
{
    (void)number;
    int error = errno;
    unsigned reason = most_memory && has_cost_too_much() ? MP_SKIPPED_TOO_COSTLY
                      : memory_is_short(1)               ? MP_SKIPPED_NO_MEMORY
                                                         : 0;
    if (reason) {
        *verdict = reason;
        last_step();
        _exit(0);
    }
    errno = error;
}

void mp_search_suspend_limits(bool suspended)
{
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGALRM);
    sigprocmask(suspended ? SIG_BLOCK : SIG_UNBLOCK, &tick, NULL);
}

void mp_search_limit_cost(uint32_t proc_id, bool forced, uint64_t program_peak,
                          _Atomic uint32_t *reason, void (*before_end)(void))
{
    mp_memory_give_way(proc_id);
    most_memory = forced ? 0 : mp_search_most_memory(program_peak);
    verdict = reason;
    last_step = before_end;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = check_cost, .sa_flags = SA_RESTART}, NULL);
    check_cost(0);
    mp_search_suspend_limits(false);
    struct timeval period = {.tv_usec = CHECK_PERIOD_US};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void mp_search_limit_time(uint64_t deadline)
{
    enum { SECOND = 1000000000 };
    static timer_t timer;
    static bool exists;
    struct sigevent end = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    exists = exists || timer_create(CLOCK_MONOTONIC, &end, &timer) == 0;
    uint64_t now = mp_monotonic_now(), left = !deadline ? 0 : deadline > now ? deadline - now : 1;
    struct itimerspec when = {.it_value = {(time_t)(left / SECOND), (long)(left % SECOND)}};
    if (exists)
        timer_settime(timer, 0, &when, NULL);
}
