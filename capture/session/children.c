#include "capture/session/children.h"

#include "capture/base/descriptors.h"
#include "capture/base/output.h"
#include "lib/base/clock.h"
#include "lib/session/orphans.h"
#include "lib/tail/entry.h"

/* A search lists a directory, which may be large. So searches take at most 1% of the time. */
enum { PERIOD_NS = 500000000, SHARE = 100 };

static _Atomic uint32_t parent_pid;
static _Atomic uint64_t next_search;

/* Needs a lane. */
static void search(mp_orphan_search known, bool at_once)
{
    uint64_t start = mp_monotonic_now();
    if (parent_pid != mp_host.pid || (!at_once && start < next_search) || mp_output_is_kept())
        return;
    known.origin = mp_process.run.origin;
    mp_descriptors_lock();
    mp_finish_orphans(&mp_output_files, &known);
    mp_descriptors_unlock();
    uint64_t end = mp_monotonic_now();
    next_search = end + PERIOD_NS + SHARE * (end - start);
}

void mp_children_expect(void)
{
    if (atomic_exchange(&parent_pid, mp_host.pid) != mp_host.pid)
        next_search = mp_monotonic_now() + PERIOD_NS;
}

/* A child that exits has nearly always finished its own capture. */
void mp_children_note_end(pid_t pid, int signal)
{
    mp_children_expect();
    mp_orphan_search known = {.pid = signal ? (uint32_t)pid : 0,
                              .ending = {MP_END_SIGNAL, (uint32_t)signal, 0}};
    search(known, signal);
}

/* Whatever another parent leaves behind, the first process finds. */
void mp_children_check(bool is_last)
{
    search((mp_orphan_search){0}, is_last && mp_host.pid == mp_process.run.first_pid);
}
