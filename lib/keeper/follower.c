#include "lib/keeper/follower.h"

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/heap/tally.h"
#include "lib/keeper/search/limits.h"
#include "lib/keeper/search/listing.h"
#include "libfmt/evidence.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SLICE_EVENTS = 32 << 10, /* between two looks at the sockets */
    MEMORY_PERIOD_MS = 200,
    MILLISECOND = 1000000,
    SEARCHER_MEMORY = 10 << 20 /* beside its blocks */
};

typedef struct {
    const mp_follower_job *job;
    mp_reader *reader;
    mp_tally tally;  /* it has no replay until the first refresh */
    mp_map paths;    /* by their hashes */
    uint64_t files;  /* as in the report */
    mp_map searches; /* for a stream's index, how many have begun */
    uint64_t until, ordered_until;
    bool has_caught_up, must_report;
    uint64_t next_memory_check;

    /* Only in a lister. */
    const mp_listing_request *request;
    int answer;
    size_t listed;
    mp_listed packet[MP_LISTED_PER_PACKET];
} follower_state;

static _Noreturn void quit(void)
{
    _exit(0);
}

static void require(bool condition)
{
    if (!condition)
        quit();
}

static uint32_t searches_in(const follower_state *f, size_t stream)
{
    const mp_map_slot *known = mp_map_get(&f->searches, stream);
    return known ? known->value : 0;
}

static bool send_listed(void *context, mp_listed item)
{
    follower_state *f = context;
    const bool is_last = item.flags & MP_LISTED_END;
    if (is_last)
        item.address = mp_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    f->packet[f->listed++] = item;
    if (!is_last && f->listed < MP_LISTED_PER_PACKET)
        return true;
    const size_t size = f->listed * sizeof item;
    f->listed = 0;
    return send(f->answer, f->packet, size, MSG_NOSIGNAL) > 0;
}

static mp_status observe(void *context, size_t stream, const mp_event *event)
{
    follower_state *f = context;
    if (event->type != MP_EVENT_SEARCH || event->kind != MP_SEARCH_BEGIN)
        return MP_OK;
    const uint32_t earlier = searches_in(f, stream);
    if (!f->request || mp_reader_stream(f->reader, stream)->header.id != f->request->stream_id ||
        earlier < f->request->earlier_searches)
        return mp_map_put(&f->searches, (mp_map_slot){stream, earlier + 1, 0}) ? MP_OK : MP_NOMEM;
    mp_replay *replay = f->tally.replay;
    const size_t process = mp_replay_process_of(replay, stream);
    if (earlier == f->request->earlier_searches && !f->tally.thinner.has_thinned &&
        mp_listing_is_possible(replay, process))
        mp_listing_give(replay, process, send_listed, f);
    quit();
}

static void add_file(follower_state *f, const char *path)
{
    const uint64_t hash = mp_hash(path, strlen(path));
    if (mp_map_get(&f->paths, hash))
        return;
    require(mp_map_put(&f->paths, (mp_map_slot){hash, 1, 0}));
    f->files += hash;
    /* One that is still empty is opened again at each refresh. */
    require(mp_reader_follow_path(f->reader, path) != MP_NOMEM);
}

static void hear_keeper(follower_state *f)
{
    mp_follower_order order;
    ssize_t size;
    while ((size = recv(f->job->orders, &order, sizeof order, MSG_DONTWAIT)) > 0) {
        if (order.kind == MP_FOLLOW_FILE)
            add_file(f, order.path);
        else
            f->ordered_until = order.time;
        f->must_report |= order.kind == MP_FOLLOW_REPORT;
    }
    require(size < 0 && errno == EAGAIN);
}

/* It ends once a file has been deleted, replaced or cut. */
static void refresh(follower_state *f)
{
    const mp_settings *settings = f->job->settings;
    const mp_tally_options options = {
        .unbounded = settings->find_lost, .follows = true, .observe = observe, .context = f};
    if (!f->tally.replay)
        require(mp_reader_start(f->reader) == MP_OK &&
                mp_tally_begin(&f->tally, f->reader, &options) == MP_OK);
    require(mp_tally_refresh(&f->tally) == MP_OK);
    for (size_t i = 0; i < mp_reader_input_count(f->reader); i++) {
        const mp_input_report *input = mp_reader_input(f->reader, i);
        require(!input->rewrites && input->verdict.status != MP_IO);
    }
}

/* A lister is a fork of the follower. It runs ahead to a search's `begin`, whatever other processes
 * may have yet to write, which the follower must not do. */
static _Noreturn void be_lister(follower_state *f, const mp_listing_request *request, int answer)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(f->job->orders);
    close(f->job->requests);
    f->request = request;
    f->answer = answer;
    refresh(f);
    for (bool is_done = false; !is_done && poll(&(struct pollfd){answer, 0, 0}, 1, 0) == 0;)
        require(mp_tally_run(&f->tally, UINT64_MAX, SLICE_EVENTS, &is_done) == MP_OK &&
                !f->tally.thinner.has_thinned);
    quit();
}

static uint64_t most_memory(const follower_state *f)
{
    return mp_search_most_memory(mp_replay_journal(f->tally.replay)->rss_peak);
}

static uint64_t spare_memory(const follower_state *f)
{
    const uint64_t most = most_memory(f);
    return most - MP_LOWER(most, mp_tally_memory(&f->tally) + SEARCHER_MEMORY);
}

/* A searcher takes about as much for each block as a replay does. */
static bool leaves_room_for_search(const follower_state *f, const mp_listing_request *request)
{
    return request->forced || !f->tally.replay ||
           spare_memory(f) >= mp_replay_block_memory(f->tally.replay);
}

static void hear_searchers(follower_state *f)
{
    mp_listing_request request;
    for (int answer; (answer = mp_listing_hear(f->job->requests, &request)) >= 0; close(answer)) {
        if (f->tally.thinner.has_thinned)
            continue;
        if (!leaves_room_for_search(f, &request))
            mp_tally_unload(&f->tally);
        require(leaves_room_for_search(f, &request));
        hear_keeper(f);
        if (fork() == 0)
            be_lister(f, &request, answer);
    }
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

static void run_slice(follower_state *f)
{
    if (f->has_caught_up && f->until == f->ordered_until)
        return;
    if (f->has_caught_up) {
        f->until = f->ordered_until;
        refresh(f);
    }
    mp_tally *tally = &f->tally;
    require(mp_tally_run(tally, f->until, SLICE_EVENTS, &f->has_caught_up) == MP_OK &&
            !tally->is_out_of_order);
    atomic_store(&f->job->progress->spare, spare_memory(f));
    atomic_store(&f->job->progress->events, tally->thinner.has_thinned ? 0 : tally->events);
}

/* A followed file is not healed, so any fault leaves the figures to a reader of finished files. */
static void require_sound_files(const follower_state *f)
{
    for (size_t i = 0; i < mp_reader_input_count(f->reader); i++) {
        const mp_input_report *input = mp_reader_input(f->reader, i);
        require(input->verdict.status == MP_OK && !input->growing);
    }
}

static _Noreturn void report(follower_state *f)
{
    static mp_follower_report result;
    refresh(f);
    require(mp_tally_finish(&f->tally, &result.totals) == MP_OK && !f->tally.is_out_of_order);
    require_sound_files(f);
    result.files = f->files;
    mp_coverage *coverage = &result.totals.coverage;
    char *end = result.omissions;
    for (size_t i = 0; i < coverage->omission_count; i++) {
        require(strlen(coverage->omissions[i].text) < PATH_MAX);
        if (!coverage->omissions[i].noted)
            end = stpcpy(end, coverage->omissions[i].text) + 1;
    }
    coverage->omission_count = 0;
    coverage->texts = (mp_arena){0};
    send(f->job->orders, &result, (size_t)(end - (char *)&result), MSG_NOSIGNAL);
    quit();
}

/* The program has the first claim to memory. A tally keeps within its bounds, but for what each
 * stream takes, and a server may fork without end. */
static void check_memory(follower_state *f)
{
    const uint64_t now = mp_monotonic_now();
    if (now < f->next_memory_check || f->until == UINT64_MAX)
        return;
    f->next_memory_check = now + (uint64_t)MEMORY_PERIOD_MS * MILLISECOND;
    require(!mp_memory_is_getting_short());
    if (f->tally.replay && !f->tally.options.unbounded)
        require(mp_tally_memory(&f->tally) <= most_memory(f));
}

void mp_follower_run(const mp_follower_job *job)
{
    static follower_state f;
    f.job = job;
    f.has_caught_up = true;
    require(mp_reader_new(NULL, &f.reader) == MP_OK);
    for (;;) {
        struct pollfd sockets[] = {{job->orders, POLLIN, 0}, {job->requests, POLLIN, 0}};
        const bool is_idle = f.has_caught_up && f.until == f.ordered_until;
        /* Or a file that is deleted while the program is quiet would keep its space. */
        if (is_idle)
            mp_reader_close_paths(f.reader);
        poll(sockets, 2, is_idle ? MEMORY_PERIOD_MS : 0);
        check_memory(&f);
        hear_keeper(&f);
        hear_searchers(&f);
        if (f.must_report)
            report(&f);
        run_slice(&f);
    }
}
