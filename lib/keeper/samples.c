#include "lib/keeper/samples.h"

#include "lib/base/clock.h"
#include "lib/keeper/resources.h"

#include <sys/prctl.h>

enum {
    SHARE = 25, /* one part in this many of one core */
    MOST_SAVED_NS = 2000000000,
    /* What it costs the keeper to wake once more. */
    WAKE_NS = 20000,
    WAKE_NS_PER_WATCH = 300,
    /* Faults explain only mappings that the program made itself, so it must have this much. */
    LEAST_MAPPED = 4 << 20,
    MILLISECOND = 1000000
};

int mp_samples_wait(const mp_sample_schedule *schedule, int most_ms)
{
    if (!schedule->next_due)
        return most_ms;
    uint64_t now = mp_monotonic_now();
    uint64_t due = MP_HIGHER(MP_HIGHER(schedule->next_due, schedule->next_affordable), now);
    return (int)MP_LOWER((due - now + MILLISECOND - 1) / MILLISECOND, (uint64_t)most_ms);
}

static bool publish(void *context, mp_entry entry)
{
    return mp_watch_publish(context, entry);
}

/* Unwinding maps the files that the process names. So the process must have the keeper's rights,
 * and the address space must not be needed for tails. */
static bool wants_faults(const mp_watch *w, const mp_settings *settings)
{
    return settings->native_stacks && !w->foreign && !w->rights.user &&
           !mp_resources_address_space_is_limited() &&
           atomic_load(&w->drain.tail->mapped) >= LEAST_MAPPED;
}

/* After an exec the memory is another program's, and during an exit it goes. A large process is
 * polled even if none of its stacks can be sampled, since the polls show its peaks. */
static bool is_worth_polling(const mp_watch *w, const mp_settings *settings)
{
    const mp_tail *tail = w->drain.tail;
    return tail && !w->over && !w->dead && mp_tail_expected_ending(tail).reason == MP_END_UNKNOWN &&
           (w->sampler || atomic_load(&tail->python.runtime) || wants_faults(w, settings) ||
            w->gauges.values[MP_GAUGE_RSS] >= MP_LEAST_PEAK);
}

/* A process asks for a scan at its end or at a peak, so each request is worth one extra sample. */
static bool take_request(mp_watch *w)
{
    uint32_t before = w->sampled_request;
    w->sampled_request = atomic_load(&w->drain.tail->scans_asked);
    return w->sampled_request != before;
}

static bool is_filtered(void)
{
    static int mode = -1;
    mode = mode < 0 ? prctl(PR_GET_SECCOMP) > 0 : mode;
    return mode;
}

static void sample(mp_watch *w, const mp_settings *settings, uint64_t now)
{
    mp_sample_target target = {.tail = w->drain.tail,
                               .pid = w->pid,
                               .proc_id = w->living_tid,
                               .own_pid = w->drain.constants.owner.pid,
                               .wants_faults = wants_faults(w, settings),
                               .code_changes = atomic_load(&w->drain.tail->code_changes),
                               .is_filtered = is_filtered(),
                               .definer = &w->definer,
                               .publish = publish,
                               .hold = mp_resources_hold_if_spare,
                               .context = w};
    mp_sampler_poll(w->sampler, &target, now);
}

static uint64_t charge(mp_sample_schedule *schedule, uint64_t since, uint64_t more)
{
    uint64_t cpu = mp_clock_read(CLOCK_THREAD_CPUTIME_ID);
    schedule->next_affordable += SHARE * (cpu - since + more);
    return cpu;
}

void mp_samples_step(mp_sample_schedule *schedule, mp_watch *const *watches, size_t count,
                     const mp_settings *settings)
{
    uint64_t now = mp_monotonic_now(), cpu = 0;
    schedule->next_affordable =
        MP_HIGHER(schedule->next_affordable, now - MP_LOWER(now, MOST_SAVED_NS));
    bool affordable = now >= schedule->next_affordable;
    uint64_t overhead = WAKE_NS + count * WAKE_NS_PER_WATCH;
    schedule->next_due = 0;
    for (size_t i = 0, first = schedule->turn; i < count; i++) {
        mp_watch *w = watches[(first + i) % count];
        if (!is_worth_polling(w, settings) || (!w->sampler && !(w->sampler = mp_sampler_new())))
            continue;
        bool is_its_turn = affordable && now >= mp_sampler_due(w->sampler);
        if (take_request(w) || is_its_turn) {
            cpu = cpu ? cpu : mp_clock_read(CLOCK_THREAD_CPUTIME_ID);
            sample(w, settings, now);
            cpu = charge(schedule, cpu, overhead);
            overhead = 0;
            affordable = now >= schedule->next_affordable;
            schedule->turn = is_its_turn ? (first + i + 1) % count : schedule->turn;
        }
        uint64_t due = mp_sampler_due(w->sampler);
        if (!mp_sampler_is_dormant(w->sampler) && (!schedule->next_due || due < schedule->next_due))
            schedule->next_due = due;
    }
}
