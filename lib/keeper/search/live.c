#include "lib/keeper/search/live.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/heap/replay/replay.h"

#include <string.h>

enum { PAGE = 4096, CLOCK_SLACK_NS = 2000000, FIRST_WAIT_NS = 2000000, LAST_WAIT_NS = 2000000000 };

typedef struct {
    mp_live_set *live;
    const mp_search_job *job;
    mp_marker *marker;
    mp_replay *replay;
    size_t stream, process;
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

static mp_status tag_site(void *context, mp_site *site, const mp_event *first)
{
    const live_replay *r = context;
    site->tag =
        r->live->python && first->kind >= MP_CALL_PY_MALLOC && first->kind <= MP_CALL_PY_REALLOC;
    return MP_OK;
}

static mp_status take_block(void *context, uint32_t site_index, const mp_event *held)
{
    live_replay *r = context;
    const mp_site *site = &mp_replay_ledger(r->replay)->sites.items[site_index];
    unsigned traits = site->tag ? MP_TRAIT_HEADED : 0;
    if (r->live->trust_inherited && site->process != r->process)
        traits |= MP_TRAIT_ROOT;
    mp_marker_add_block(r->marker, held->address, held->size, traits);
    uint64_t page = held->address / PAGE * PAGE;
    bool noted = !held->weight || mp_ranges_add(&r->live->sampled, page, page + PAGE);
    return noted && !r->marker->failed ? MP_OK : MP_NOMEM;
}

static mp_status take_mapping(void *context, uint32_t site, const mp_event *held)
{
    (void)site;
    live_replay *r = context;
    return mp_ranges_add(&r->live->mappings, held->address, held->address + held->size) ? MP_OK
                                                                                        : MP_NOMEM;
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
    r->process = mp_replay_process_of(r->replay, stream);
    const mp_process *process = mp_replay_process(r->replay, r->process);
    /* A block whose free is missing would pass for lost. */
    if (process->lost_events || mp_replay_journal(r->replay)->missed_blocks.count)
        return MP_END;
    r->live->incomplete |= process->blind;
    mp_status status =
        mp_replay_each_block(r->replay, r->process, MP_MEMORY_HEAP, 0, take_block, r);
    if (status == MP_OK)
        status = mp_replay_each_mapping(r->replay, r->process, 0, take_mapping, r);
    mp_ranges_sort(&r->live->mappings);
    r->verdict = status == MP_OK ? 0 : MP_SKIPPED_NO_MEMORY;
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
        status = mp_replay_new(reader,
                               &(mp_replay_options){.read = read,
                                                    .ignore_stacks = true,
                                                    .by_call = r->live->python,
                                                    .context = r,
                                                    .new_site = tag_site,
                                                    .observe = observe},
                               &r->replay);
    }
    if (status == MP_OK)
        status = mp_replay_run(r->replay, UINT64_MAX);
    mp_replay_free(r->replay);
    mp_reader_free(reader);
    free(read);
    return status;
}

/* Another process writes the file of --keep, and may be a moment behind. */
unsigned mp_live_set_replay(mp_live_set *live, const mp_search_job *job, mp_marker *marker)
{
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
