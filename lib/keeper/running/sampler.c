#include "lib/keeper/running/sampler.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/running/culprit.h"
#include "lib/keeper/running/faults.h"
#include "lib/session/run.h"
#include "lib/tail/entry.h"

#include <errno.h>
#include <fcntl.h>

enum {
    PERIOD_NS = 10000000,
    /* A period's whole rise goes to the line that runs at its end. So the period is short for
     * ALERT_NS after a steep rise, or after one whose work was over before the sample. */
    SHORT_PERIOD_NS = 2000000,
    STEEP_BYTES_PER_MS = 128 << 10,
    ALERT_NS = 200000000,
    /* An idle process's period is the time that it has been idle, divided by this. */
    IDLE_DIVISOR = 64,
    LONG_PERIOD_NS = 40000000,
    LEAST_CHANGE = 64 << 10,
    MILLISECOND = 1000000
};

struct mp_sampler {
    int statm_fd, memory_fd;
    uint32_t statm_id, process; /* as /proc numbers them, or 0 */
    uint64_t rss;               /* when it last moved */
    bool rose;                  /* at the latest poll */
    uint64_t last_poll, period, alert_until;
    uint64_t cpu_time, last_active, last_rise;
    bool tried_faults, tried_memory;
    mp_fault_sampler *faults;
    mp_culprit_finder finder;
};

mp_sampler *mp_sampler_new(void)
{
    mp_sampler *s = calloc(1, sizeof *s);
    if (s)
        s->statm_fd = s->memory_fd = -1;
    return s;
}

void mp_sampler_free(mp_sampler *s)
{
    if (!s)
        return;
    mp_os_close(s->statm_fd);
    mp_os_close(s->memory_fd);
    mp_culprit_finder_free(&s->finder);
    mp_fault_sampler_free(s->faults);
    free(s);
}

uint64_t mp_sampler_polled(const mp_sampler *s)
{
    return s->last_poll;
}

uint64_t mp_sampler_due(const mp_sampler *s)
{
    return s->last_poll + s->period;
}

bool mp_sampler_is_dormant(const mp_sampler *s)
{
    return s->period == LONG_PERIOD_NS;
}

uint64_t mp_sampler_plateau(const mp_sampler *s)
{
    return s->last_poll - s->last_rise >= PERIOD_NS ? s->rss : 0;
}

void mp_sampler_borrow(mp_sampler *s, int fd)
{
    mp_os_close(s->memory_fd);
    s->memory_fd = fd;
}

typedef struct {
    uint64_t all;      /* 0 if it cannot be read */
    uint64_t of_files; /* and of shared memory */
} rss_reading;

static rss_reading read_rss(mp_sampler *s, const mp_sample_target *target)
{
    char path[MP_PROC_PATH_MAX], text[128];
    if (s->statm_id != target->proc_id) {
        mp_os_close(s->statm_fd);
        s->statm_id = target->proc_id;
        s->statm_fd =
            target->hold(mp_os_open(mp_proc_path(path, s->statm_id, "statm"), O_RDONLY, 0));
    }
    ssize_t size =
        s->statm_fd >= 0
            ? pread(s->statm_fd, text, sizeof text - 1, 0)
            : (ssize_t)mp_os_read_text(mp_proc_path(path, s->statm_id, "statm"), text, sizeof text);
    text[MP_HIGHER(size, 0)] = 0;
    const char *at = strchr(text, ' ');
    uint64_t page = (uint64_t)getpagesize(), all = at ? mp_parse_decimal(at + 1, &at) : 0;
    return (rss_reading){all * page, all && *at ? mp_parse_decimal(at + 1, NULL) * page : 0};
}

static bool has_used_cpu(mp_sampler *s, uint32_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return false;
    uint64_t before = s->cpu_time;
    s->cpu_time = (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / MILLISECOND;
    return s->cpu_time != before;
}

static void ask_for_memory(mp_tail *tail)
{
    atomic_compare_exchange_strong(&tail->memory_wanted, &(uint32_t){0}, MP_MEMORY_ASKED);
}

static mp_culprit find_culprit(mp_sampler *s, const mp_sample_target *target, bool rose)
{
    char path[MP_PROC_PATH_MAX];
    mp_tail *tail = target->tail;
    if (!s->process || s->process == MP_NOT_IN_PROC)
        s->process = mp_proc_id(target->pid);
    uint32_t process = s->process;
    if (target->is_filtered && !s->tried_memory && s->memory_fd < 0)
        s->memory_fd =
            target->hold(mp_os_open(mp_proc_path(path, target->proc_id, "mem"), O_RDONLY, 0));
    s->tried_memory = true;
    if (target->is_filtered && s->memory_fd < 0) {
        ask_for_memory(tail);
        return (mp_culprit){0};
    }
    mp_remote remote = {.pid = target->proc_id == process ? target->pid : target->proc_id,
                        .fd = s->memory_fd,
                        .challenge = mp_random_id(),
                        .challenge_address = tail->address + offsetof(mp_tail, challenge)};
    atomic_store(&tail->challenge, remote.challenge);
    if (!mp_remote_is_genuine(&remote)) {
        if (errno != EFAULT && errno != ESRCH && s->memory_fd < 0)
            ask_for_memory(tail);
        return (mp_culprit){0};
    }
    if (!mp_python_reader_open(&s->finder.reader, &tail->python, &remote, target->definer))
        return (mp_culprit){0};
    return mp_culprit_find(&s->finder,
                           &(mp_rss_change){process, process != target->own_pid, rose, s->rose});
}

/* RSS is read anew, so that the event is not older than the process's own that come before it. */
static void sample_python(mp_sampler *s, const mp_sample_target *target, bool rose, uint64_t now)
{
    mp_culprit culprit = find_culprit(s, target, rose);
    if (culprit.is_guess)
        s->alert_until = now + ALERT_NS;
    rss_reading rss = read_rss(s, target);
    mp_entry entry = {.size = rss.all,
                      .extra = (uint32_t)MP_LOWER(rss.of_files >> 10, UINT32_MAX),
                      .stack = culprit.stack,
                      .label = mp_label(culprit.tid, MP_EVENT_RUNNING, MP_RUNNING_PYTHON)};
    if (rss.all && target->publish(target->context, entry))
        s->rss = rss.all;
}

static void sample_faults(mp_sampler *s, const mp_sample_target *target, uint64_t rise)
{
    bool is_new = !s->tried_faults;
    if (is_new)
        s->faults = mp_fault_sampler_new(target);
    s->tried_faults = true;
    if (s->faults && (rise || is_new))
        mp_fault_sampler_follow_threads(s->faults, target, rise);
    else if (s->faults)
        mp_fault_sampler_collect(s->faults, target);
}

void mp_sampler_poll(mp_sampler *s, const mp_sample_target *target, uint64_t now)
{
    uint64_t rss = read_rss(s, target).all;
    uint64_t change = rss > s->rss ? rss - s->rss : s->rss - rss;
    bool moved = rss && change >= LEAST_CHANGE, rose = moved && rss > s->rss;
    bool is_python = atomic_load(&target->tail->python.runtime);
    if (is_python) {
        if (rose && s->rss && change / STEEP_BYTES_PER_MS > (now - s->last_poll) / MILLISECOND)
            s->alert_until = now + ALERT_NS;
        if (moved)
            sample_python(s, target, rose, now);
    } else {
        if (target->wants_faults && rss)
            sample_faults(s, target, rose ? change : 0);
        s->rss = moved ? rss : s->rss;
    }
    /* A program may load Python, or give up its rights, at any time. */
    if (is_python || !target->wants_faults) {
        mp_fault_sampler_free(s->faults);
        s->faults = NULL;
    }
    s->last_rise = rose ? now : s->last_rise;
    if (moved || has_used_cpu(s, target->pid) || !s->last_active)
        s->last_active = now;
    s->rose = rose;
    s->last_poll = now;
    s->period =
        now < s->alert_until
            ? SHORT_PERIOD_NS
            : MP_LOWER(MP_HIGHER((now - s->last_active) / IDLE_DIVISOR, PERIOD_NS), LONG_PERIOD_NS);
}
