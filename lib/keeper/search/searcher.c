#include "lib/keeper/search/searcher.h"

#include "lib/base/clock.h"
#include "lib/keeper/search/arenas.h"
#include "lib/keeper/search/freeze.h"
#include "lib/keeper/search/limits.h"
#include "lib/keeper/search/polled.h"
#include "lib/keeper/search/roots.h"
#include "lib/keeper/search/slack.h"
#include "lib/tail/entry.h"
#include "lib/tail/space.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { KEEPER_PATIENCE_NS = 2000000000, NAP_MS = 100 };
/* Only for a machine that is overloaded, or a searcher that is stopped. */
#define LONGEST_UNFORCED_NS UINT64_C(10000000000)

typedef struct {
    const mp_search_job *job;
    mp_frozen_process process;
    mp_stack_survey stacks;
    mp_live_set live;
    mp_marker marker;
    mp_pollers pollers;
    mp_polled_words polled;
} searcher;

static const mp_frozen_process *searched; /* for a signal handler */

static bool keeper_is_ready(const searcher *s, short events)
{
    uint64_t deadline = mp_monotonic_now() + KEEPER_PATIENCE_NS;
    while (poll(&(struct pollfd){s->job->socket, events, 0}, 1, NAP_MS) <= 0)
        if (mp_monotonic_now() > deadline)
            return false;
    return true;
}

/* A keeper that is stopped must not keep the process stopped. */
static bool report(searcher *s, const uint64_t *words, size_t count)
{
    if (s->process.released && !keeper_is_ready(s, POLLOUT))
        mp_threads_release(&s->process.tracees);
    return send(s->job->socket, words, count * sizeof *words, MSG_NOSIGNAL) > 0;
}

static bool report_one(searcher *s, unsigned kind, uint64_t value)
{
    uint64_t word = mp_report_word(MP_EVENT_SEARCH, kind, value);
    return report(s, &word, 1);
}

/* An exit may have to wait for its turn. Its asker gives up on a keeper that is stopped. */
static bool await_keeper(const searcher *s)
{
    const mp_search_job *job = s->job;
    while (!keeper_is_ready(s, POLLIN))
        if (!s->process.released &&
            (job->occasion != MP_AT_EXIT || job->tail->search.state != MP_ASK_WAITING))
            return false;
    return recv(job->socket, &(char){0}, 1, 0) == 1;
}

/* Young blocks are not in the capture yet. An asker has published those that it knew of. */
static bool has_parked_blocks(const mp_tail *tail)
{
    for (size_t i = 0; tail->constants.parked_count && i < MP_PARKED_ENTRIES; i++)
        if (mp_tail_is_reserved(tail, &tail->parked[i], sizeof(mp_entry)) &&
            mp_label_is_alloc(tail->parked[i].label))
            return true;
    return false;
}

/* From here on, the memory that is read and the capture up to `begin` are of one moment. */
static unsigned begin(searcher *s)
{
    mp_frozen_process *process = &s->process;
    if (s->job->occasion != MP_AT_EXIT && !mp_pollers_find(&s->pollers, s->job->proc_id))
        return MP_SKIPPED_NO_MEMORY;
    mp_live_set_await_own_time(&s->live, s->job);
    unsigned reason = mp_freeze_stop(process);
    uint64_t dropped = 0;
    if (reason)
        return reason;
    if (mp_space_peek(&process->space, process->facts.dropped, &dropped, sizeof dropped) && dropped)
        return MP_SKIPPED_UNKNOWN_BLOCKS;
    bool is_last = s->job->occasion != MP_IN_MID_RUN;
    if (!report_one(s, MP_SEARCH_BEGIN, is_last ? MP_SEARCH_IS_LAST : 0))
        return MP_SKIPPED_NO_KEEPER;
    s->live.incomplete = process->is_resizing || has_parked_blocks(s->job->tail);
    if (!await_keeper(s))
        return MP_SKIPPED_NO_KEEPER;
    /* A copy has no descriptors, and the process changes its entries once it goes on. */
    if (!mp_polled_words_read(&s->polled, &s->pollers, s->job->proc_id))
        return MP_SKIPPED_NO_MEMORY;
    reason = mp_freeze_swap_for_copy(process);
    return reason || await_keeper(s) ? reason : MP_SKIPPED_NO_KEEPER;
}

/* A child has no page of shared memory until it touches it, so what that points to is unknown. */
static bool has_shared_memory(const mp_frozen_process *process)
{
    for (size_t i = 0; i < process->space.mappings.count; i++) {
        const mp_space_mapping *mapping = &process->space.mappings.items[i];
        if (mapping->shared && mapping->writable && mapping->may_hold_pointers &&
            !mp_ranges_hold(&process->own, mapping->start))
            return true;
    }
    return false;
}

static unsigned mark(searcher *s)
{
    mp_frozen_process *process = &s->process;
    mp_address_space *space = &process->space;
    const bool forked = s->job->tail->search.is_forked;
    if (!mp_pollers_find(&s->pollers, s->job->proc_id) ||
        !mp_polled_words_read(&s->polled, &s->pollers, s->job->proc_id))
        return MP_SKIPPED_NO_MEMORY;
    /* Should the number come to mean another program, mp_space_has_vanished tells. */
    if (s->job->occasion == MP_AT_EXIT && s->job->can_trace && !atomic_load(&s->job->tail->forked))
        space->unshared = (pid_t)s->job->proc_id;
    int error = mp_space_find_pages(space, s->job->proc_id, process->copy, &process->own);
    if (error)
        return error == ENOMEM ? MP_SKIPPED_NO_MEMORY : MP_SKIPPED_UNREADABLE;
    if (!mp_stacks_survey(&s->stacks, space, &process->threads, forked))
        return MP_SKIPPED_NO_MEMORY;
    s->live.trust_inherited = s->stacks.has_orphans || (forked && has_shared_memory(process));
    s->live.python = s->marker.python_integers =
        mp_freeze_flag_at(process, process->facts.has_python);
    s->marker.memory = (mp_marked_memory){mp_space_read, mp_space_is_vtable, space};
    s->marker.usable_size = mp_may_use_slack(space) ? mp_usable_size : NULL;
    unsigned reason = mp_live_set_learn(&s->live, s->job, &s->marker);
    if (reason)
        return reason;
    mp_marker_begin(&s->marker);
    mp_marker_add_registers(&s->marker, s->polled.items, s->polled.count);
    mp_root_sources sources = {space,         &process->facts, &process->threads,
                               &process->own, &s->stacks.dead, &s->live};
    if (!mp_roots_mark(&sources, &s->marker) || !mp_marker_finish(&s->marker))
        return MP_SKIPPED_NO_MEMORY;
    for (size_t i = 0; i < s->marker.blocks.count; i++) {
        mp_marked_block *block = &s->marker.blocks.items[i];
        if (block->class == MP_BLOCK_LOST &&
            mp_is_dropped_by_allocator(space, block->start, block->size))
            block->class = MP_BLOCK_REACHABLE;
    }
    if (mp_space_has_vanished(space))
        return MP_SKIPPED_UNREADABLE;
    return mp_freeze_release(process) ? 0 : MP_SKIPPED_NO_KEEPER;
}

static void report_blocks(searcher *s)
{
    static const unsigned kinds[] = {[MP_BLOCK_LOST] = MP_UNREACHED_LOST,
                                     [MP_BLOCK_INDIRECT] = MP_UNREACHED_INDIRECT,
                                     [MP_BLOCK_POSSIBLE] = MP_UNREACHED_POSSIBLE};
    uint64_t words[MP_REPORT_WORDS];
    const mp_marker *m = &s->marker;
    size_t count = 0;
    for (size_t i = 0, link = 0; i < m->blocks.count;) {
        const mp_marked_block *block = &m->blocks.items[i];
        if (link < m->links.count && m->links.items[link].to == i)
            words[count++] = mp_report_word(MP_EVENT_UNREACHED, 0,
                                            m->blocks.items[m->links.items[link++].from].start);
        if (block->class != MP_BLOCK_REACHABLE)
            words[count++] = mp_report_word(MP_EVENT_UNREACHED, kinds[block->class], block->start);
        i += link == m->links.count || m->links.items[link].to != i;
        if (count + 2 > MP_REPORT_WORDS) {
            if (!report(s, words, count))
                return;
            count = 0;
        }
    }
    bool cautious = s->live.incomplete || s->live.trust_inherited;
    words[count++] =
        mp_report_word(MP_EVENT_SEARCH, MP_SEARCH_END, cautious ? MP_SEARCH_WAS_CAUTIOUS : 0);
    report(s, words, count);
}

/* The keeper lets the asker go once the socket has closed. */
static void finish(void)
{
    mp_search_suspend_limits(true);
    close(searched->job->socket);
    mp_freeze_await_exit(searched);
}

void mp_searcher_run(const mp_search_job *job)
{
    searcher s = {.job = job, .process.job = job};
    mp_search_words *words = &job->tail->search;
    words->reason = job->forced ? MP_SKIPPED_NO_MEMORY : MP_SKIPPED_TOO_COSTLY;
    searched = &s.process;
    mp_search_limit_cost(job->proc_id, job->forced, job->peak_rss, &words->reason, finish);
    if (!job->forced)
        mp_search_limit_time(mp_monotonic_now() + LONGEST_UNFORCED_NS);
    unsigned reason = begin(&s);
    if (!reason)
        reason = mark(&s);
    mp_freeze_release(&s.process);
    words->cost = mp_clock_read(CLOCK_PROCESS_CPUTIME_ID) + s.live.cost;
    if (reason)
        report_one(&s, MP_SEARCH_SKIPPED, reason);
    else
        report_blocks(&s);
    mp_marker_free(&s.marker);
    mp_live_set_free(&s.live);
    MP_CLEAR(NULL, s.stacks.dead);
    MP_CLEAR(NULL, s.pollers);
    MP_CLEAR(NULL, s.polled);
    finish();
    mp_freeze_end(&s.process);
    searched = NULL;
}
