#include "lib/keeper/search/live.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/search/listing.h"

#include <string.h>

enum { PAGE = 4096, CLOCK_SLACK_NS = 2000000, FIRST_WAIT_NS = 2000000, LAST_WAIT_NS = 2000000000 };

typedef struct {
    mp_live_set *live;
    const mp_search_job *job;
    mp_marker *marker;
    mp_replay *replay;
    size_t stream;
    uint32_t searches;
    bool has_begun; /* the search's own event has come */
    unsigned verdict;
} live_replay;

static void sleep_for(uint64_t nanoseconds)
{
    enum { SECOND = 1000000000 };
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left) != 0)
        continue;
}

void mp_live_set_await_own_time(mp_live_set *live, const mp_search_job *job)
{
    const mp_tail_constants *stream = &job->constants;
    if (!job->kept_path || !job->earlier_searches)
        return;
    uint64_t slack = stream->tick + CLOCK_SLACK_NS;
    live->not_before = stream->origin + (mp_monotonic_now() - stream->monotonic_origin) + slack;
    sleep_for(2 * slack);
}

static bool take(void *context, mp_listed item)
{
    const live_replay *r = context;
    mp_live_set *live = r->live;
    if (item.flags & MP_LISTED_END) {
        live->incomplete |= (item.flags & MP_LISTED_BLIND) != 0;
        live->cost = item.address;
        mp_ranges_sort(&live->mappings);
        return true;
    }
    if (item.flags & MP_LISTED_MAPPING)
        return mp_ranges_add(&live->mappings, item.address, item.address + item.size);
    unsigned traits = live->python && item.flags & MP_LISTED_OBJECT ? MP_TRAIT_HEADED : 0;
    if (live->trust_inherited && item.flags & MP_LISTED_INHERITED)
        traits |= MP_TRAIT_ROOT;
    mp_marker_add_block(r->marker, item.address, item.size, traits);
    uint64_t page = item.address / PAGE * PAGE;
    return !r->marker->failed &&
           (!(item.flags & MP_LISTED_SAMPLE) || mp_ranges_add(&live->sampled, page, page + PAGE));
}

/* Ends the replay at the search's own event. */
static mp_status observe(void *context, size_t stream, const mp_event *event)
{
    live_replay *r = context;
    /* A history may hold Python's samples as totals, which do not tell what lies among them. */
    r->live->incomplete |= event->type == MP_EVENT_GAP && r->live->python;
    if (stream != r->stream || event->type != MP_EVENT_SEARCH || event->kind != MP_SEARCH_BEGIN ||
        (r->job->kept_path ? event->time < r->live->not_before
                           : r->searches++ < r->job->earlier_searches))
        return MP_OK;
    r->has_begun = true;
    const size_t process = mp_replay_process_of(r->replay, stream);
    if (mp_listing_is_possible(r->replay, process))
        r->verdict = mp_listing_give(r->replay, process, take, r) ? 0 : MP_SKIPPED_NO_MEMORY;
    return MP_END;
}

/* The file of --keep raises all ids by one amount. It shows in the process's open stream. */
static uint64_t shift_of_ids(const mp_search_job *job, const mp_reader *reader)
{
    uint64_t shift = 0;
    size_t candidates = 0;
    for (size_t i = 0; job->kept_path && i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        if (stream->open && stream->header.pid == job->constants.owner.pid) {
            shift = stream->header.id - job->lineage[0].stream_id;
            candidates++;
        }
    }
    return candidates == 1 ? shift : 0;
}

/* A file also has the streams of the programs that its process ran before. */
static void choose_streams(live_replay *r, const mp_reader *reader, bool *read)
{
    const uint64_t shift = shift_of_ids(r->job, reader);
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream_header *header = &mp_reader_stream(reader, i)->header;
        for (size_t age = 0; age < r->job->generations; age++)
            read[i] |= header->id - shift == r->job->lineage[age].stream_id;
        if (header->id - shift == r->job->lineage[0].stream_id)
            r->stream = i;
        r->live->incomplete |= read[i] && header->sample_interval;
    }
}

/* As followed files, since a stream that has no end yet has lost nothing. */
static mp_status add_captures(mp_reader *reader, const mp_search_job *job)
{
    if (job->kept_path)
        return mp_reader_follow_path(reader, job->kept_path);
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < job->generations; i++) {
        char path[MP_PROC_PATH_MAX], name[MP_PROC_PATH_MAX];
        mp_put_decimal(stpcpy(name, "fd/"), (uint64_t)job->lineage[i].fd);
        if (!i || job->lineage[i].fd != job->lineage[i - 1].fd)
            status = mp_reader_follow_path(reader, mp_proc_path(path, 0, name));
    }
    return status;
}

static mp_status replay(live_replay *r)
{
    mp_reader *reader = NULL;
    bool *read = NULL;
    mp_status status = mp_reader_new(NULL, &reader);
    if (status == MP_OK)
        status = add_captures(reader, r->job);
    if (status == MP_OK)
        status = mp_reader_start(reader);
    if (status == MP_OK && !(read = calloc(mp_reader_stream_count(reader) + 1, sizeof *read)))
        status = MP_NOMEM;
    if (status == MP_OK) {
        choose_streams(r, reader, read);
        status = mp_replay_new(
            reader,
            &(mp_replay_options){
                .read = read, .ignore_stacks = true, .context = r, .observe = observe},
            &r->replay);
    }
    if (status == MP_OK)
        status = mp_replay_run(r->replay, UINT64_MAX);
    mp_replay_free(r->replay);
    mp_reader_free(reader);
    free(read);
    return status;
}

static bool ask_follower(mp_live_set *live, const mp_search_job *job, mp_marker *marker)
{
    const mp_listing_request request = {job->lineage[0].stream_id, job->earlier_searches,
                                        job->forced};
    live_replay r = {live, job, .marker = marker};
    if (mp_listing_fetch(job->requests, &request, take, &r)) {
        live->incomplete |= job->constants.sample_interval != 0;
        return true;
    }
    mp_live_set_free(live);
    mp_marker_forget_blocks(marker);
    return false;
}

unsigned mp_live_set_learn(mp_live_set *live, const mp_search_job *job, mp_marker *marker)
{
    if (job->requests >= 0 && ask_follower(live, job, marker))
        return 0;
    if (!job->may_replay)
        return MP_SKIPPED_TOO_COSTLY;
    /* Another process writes the file of --keep, and may be a moment behind. */
    for (uint64_t wait = FIRST_WAIT_NS;; wait *= 4) {
        live_replay r = {live, job, marker, .stream = SIZE_MAX,
                         .verdict = MP_SKIPPED_UNKNOWN_BLOCKS};
        if (job->kept_path)
            sleep_for(wait);
        if (replay(&r) == MP_NOMEM)
            return MP_SKIPPED_NO_MEMORY;
        if (r.has_begun || !job->kept_path || wait >= LAST_WAIT_NS)
            return r.verdict;
    }
}

void mp_live_set_free(mp_live_set *live)
{
    MP_CLEAR(NULL, live->mappings);
    MP_CLEAR(NULL, live->sampled);
}
