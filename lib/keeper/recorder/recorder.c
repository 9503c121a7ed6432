#include "lib/keeper/recorder/recorder.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/edit/compact/compact.h"
#include "lib/keeper/recorder/edition.h"
#include "lib/keeper/recorder/place.h"
#include "lib/session/run.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <time.h>

/* In percent of the bound. The file in place and the next one share it. */
enum {
    FULL = 56,
    DUE = 48,        /* what lies between this and FULL takes the events of a compaction's time */
    AFTERWARDS = 36, /* the history and the newest events, in the next file */
    HISTORY = 30,
    LEAST_NEWEST = 6
};

enum {
    SLACK = 32 << 10, /* for the file system's rounding */
    LEAST_BOUND = 512 << 10,
    IDLE_NS = 250000000,
    /* With more than this in memory, the program is slowed to the pace of compaction. */
    EASY_EVENTS = 2 << 20,
    EASY_BYTES = 8 << 20,
    BRAKE_NS_PER_EVENT = 100
};

static const uint64_t NO_BOUND = UINT64_C(1) << 56, SHORTEST_PERIOD_NS = 500000000;

typedef struct {
    int input;
    mp_recorder_bounds bounds;
    mp_brake *brake;
    mp_sources sources;

    /* The compacting thread's own. */
    mp_place_of_file place;
    mp_compactor compactor;
    uint64_t bound; /* as far as the disk allows */
    uint64_t next_look_at_disk;
    uint64_t placed_history; /* the size of that of the file in place */

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t changed;
    mp_edition *edition;
    bool input_has_ended;
} recorder_state;

static uint64_t part(const recorder_state *r, unsigned percent)
{
    return r->bound / 100 * percent;
}

static void settle_bound(recorder_state *r)
{
    uint64_t now = mp_monotonic_now();
    if (now < r->next_look_at_disk)
        return;
    r->next_look_at_disk = now + IDLE_NS;
    uint64_t bound =
        MP_LOWER(r->bounds.size ? r->bounds.size : NO_BOUND, mp_place_capacity(&r->place));
    uint64_t limit = mp_file_size_limit();
    if (limit && limit < bound / 100 * FULL)
        bound = limit / FULL * 100;
    r->bound = MP_HIGHER(bound, LEAST_BOUND) - SLACK;
}

static bool is_too_long(const recorder_state *r)
{
    const mp_edition *edition = r->edition;
    uint64_t due = MP_HIGHER(part(r, DUE), edition->history_size + part(r, DUE - AFTERWARDS));
    return mp_spool_size(&edition->spool) > due;
}

/* Where the next history is to end, or 0 if none is due. Needs the lock. */
static uint64_t choose_end(const recorder_state *r)
{
    const mp_edition *edition = r->edition;
    if (!edition->records.count)
        return 0;
    uint64_t end = 0, kept = r->bounds.time;
    uint64_t span =
        edition->latest - MP_LOWER(edition->records.items[0].first_time, edition->latest);
    if (kept && !r->input_has_ended && span > kept + MP_HIGHER(kept / 2, SHORTEST_PERIOD_NS))
        end = edition->latest - kept;
    if (is_too_long(r) && (!r->input_has_ended || edition->spool.waiting.count)) {
        uint64_t history = MP_LOWER(edition->history_size * 5 / 4, part(r, HISTORY));
        uint64_t newest =
            edition->history_size ? part(r, AFTERWARDS) - history : part(r, LEAST_NEWEST);
        end = MP_HIGHER(end, mp_edition_time_for(edition, newest));
    }
    end = mp_edition_safe_end(edition, end, !r->input_has_ended);
    return end > edition->history_end ? end : 0;
}

static void take_record(recorder_state *r, mp_decompressor *decompressor, const mp_record *record,
                        const uint8_t *bytes)
{
    mp_cursor payload;
    bool is_readable =
        (record->type == MP_RECORD_STREAM || record->type == MP_RECORD_DEFINITIONS) &&
        mp_decompress(NULL, decompressor, record, bytes + MP_HEADER_SIZE, &payload) == MP_OK;
    pthread_mutex_lock(&r->lock);
    mp_edition *edition = r->edition;
    mp_recorded *source = mp_sources_find(&r->sources, record->stream);
    if (is_readable && record->type == MP_RECORD_STREAM && !source)
        mp_sources_add(&r->sources, record, payload);
    if (is_readable && record->type == MP_RECORD_DEFINITIONS && source &&
        !mp_sources_define(&r->sources, source, payload))
        mp_output_fail(&edition->rewriter.output, MP_NOMEM, ENOMEM);
    mp_edition_add(edition, record->stream, record, bytes, 0);
    uint64_t bytes_waiting = MP_LOWER(edition->spool.waiting.count,
                                      mp_spool_size(&edition->spool) - edition->history_size);
    uint64_t excess = MP_HIGHER(edition->events_waiting / EASY_EVENTS, bytes_waiting / EASY_BYTES);
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->lock);
    atomic_store(&r->brake->ns_per_event,
                 (uint32_t)MP_LOWER(excess * BRAKE_NS_PER_EVENT, MP_LONGEST_BRAKE_NS));
}

/* A pipe of packets drops what a read leaves of one. */
static bool read_at_least(int fd, mp_buffer *buffer, size_t size)
{
    while (buffer->count < size) {
        if (!MP_RESERVE(NULL, *buffer, size + PIPE_BUF))
            return false;
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer->items + buffer->count, PIPE_BUF));
        if (count <= 0)
            return false;
        buffer->count += (size_t)count;
    }
    return true;
}

static void *take_input(void *context)
{
    recorder_state *r = context;
    mp_buffer buffer = {0};
    mp_decompressor decompressor = {0};
    mp_record record;
    for (size_t size = MP_SIGNATURE_SIZE; read_at_least(r->input, &buffer, size);) {
        memmove(buffer.items, buffer.items + size, buffer.count -= size);
        if (!read_at_least(r->input, &buffer, MP_HEADER_SIZE) ||
            !mp_record_decode(buffer.items, &record) || record.stored_size > MP_MAX_PAYLOAD ||
            !read_at_least(r->input, &buffer, size = MP_HEADER_SIZE + record.stored_size))
            break;
        if (record.stream && record.raw_size <= MP_MAX_PAYLOAD && record.codec < MP_CODEC_COUNT &&
            record.event_count <= MP_MAX_EVENTS)
            take_record(r, &decompressor, &record, buffer.items);
    }
    free(buffer.items);
    mp_decompressor_clear(NULL, &decompressor);
    pthread_mutex_lock(&r->lock);
    r->input_has_ended = true;
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

static int read_edition(void *context, void *buffer, size_t size, uint64_t offset)
{
    recorder_state *r = context;
    pthread_mutex_lock(&r->lock);
    int error = mp_spool_read(&r->edition->spool, buffer, size, offset);
    pthread_mutex_unlock(&r->lock);
    return error;
}

static int errno_of(mp_status status)
{
    return status == MP_OK ? 0 : status == MP_NOMEM ? ENOMEM : status == MP_IO ? ERANGE : EBADMSG;
}

/* Begins the next edition with the history of the first `size` bytes of this one. */
static int write_history(recorder_state *r, uint64_t size, uint64_t end, mp_edition *next)
{
    mp_compaction_input input = {.sources = &r->sources,
                                 .shift = r->edition->rewriter.shift,
                                 .until = end,
                                 .budget = part(r, HISTORY)};
    mp_status status = mp_reader_new(NULL, &input.reader);
    if (status == MP_OK)
        status = mp_reader_add_source(input.reader, &(mp_source){read_edition, r, size}, "capture");
    if (status == MP_OK)
        status = mp_reader_start(input.reader);
    if (status == MP_OK)
        status = mp_compact(&r->compactor, &input, mp_random_id(), &next->rewriter,
                            &next->spool.waiting);
    mp_reader_free(input.reader);
    next->rewriter.output.sink = mp_spool_sink(&next->spool);
    next->history_size = next->spool.waiting.count;
    next->latest = next->history_end = end;
    return errno_of(status);
}

/* Copies what the history lacks, with all that comes meanwhile. Returns with the lock. */
static int catch_up(recorder_state *r, uint64_t compacted, mp_edition *next)
{
    const mp_edition *old = r->edition;
    uint64_t at = old->history_size ? old->history_size : MP_SIGNATURE_SIZE;
    uint8_t *bytes = malloc(MP_HEADER_SIZE + MP_MAX_PAYLOAD);
    int error = bytes ? 0 : ENOMEM;
    pthread_mutex_lock(&r->lock);
    for (mp_record record; !error && at < mp_spool_size(&old->spool);
         at += MP_HEADER_SIZE + record.stored_size) {
        error = mp_spool_read(&old->spool, bytes, MP_HEADER_SIZE, at);
        if (error || !mp_record_decode(bytes, &record) || record.stored_size > MP_MAX_PAYLOAD) {
            error = ERANGE;
            break;
        }
        uint64_t from = at < compacted ? next->history_end : 0;
        bool is_wanted = record.stream && record.last_time >= from;
        if (is_wanted)
            error = mp_spool_read(&old->spool, bytes, MP_HEADER_SIZE + record.stored_size, at);
        pthread_mutex_unlock(&r->lock);
        if (is_wanted && !error)
            mp_edition_add(next, record.stream - old->rewriter.shift, &record, bytes, from);
        pthread_mutex_lock(&r->lock);
    }
    for (size_t i = 0; !error && i < next->rewriter.streams.count; i++)
        mp_rewriter_catch_up(&next->rewriter, next->rewriter.streams.items[i]);
    mp_rewriter_flush(&next->rewriter);
    free(bytes);
    return error ? error : errno_of(mp_rewriter_status(&next->rewriter));
}

static void set_room(recorder_state *r, uint64_t room)
{
    pthread_mutex_lock(&r->lock);
    r->edition->spool.room = room;
    mp_spool_store(&r->edition->spool);
    pthread_mutex_unlock(&r->lock);
}

static bool holds_history(recorder_state *r)
{
    pthread_mutex_lock(&r->lock);
    bool holds = r->edition->spool.stored >= r->edition->history_size;
    pthread_mutex_unlock(&r->lock);
    return holds;
}

static uint64_t room_beside(const recorder_state *r, uint64_t bytes)
{
    return r->bound - MP_LOWER(bytes, r->bound);
}

/* Whether the disk would take the rest of the current history, if the file in place had only so
 * many bytes. */
static bool history_would_fit(recorder_state *r, uint64_t kept)
{
    pthread_mutex_lock(&r->lock);
    uint64_t size = r->edition->history_size,
             lacking = size - MP_LOWER(r->edition->spool.stored, size);
    pthread_mutex_unlock(&r->lock);
    return kept + size <= r->bound && kept + lacking <= mp_place_capacity(&r->place);
}

/* Gives the current edition the name, if its file has the history. If not, the file in place gives
 * up its newest events, provided that this makes the room. Otherwise it stays for now. */
static int publish(recorder_state *r)
{
    const mp_edition *edition = r->edition;
    if (edition->spool.fd < 0 || edition->spool.fd == r->place.fd)
        return 0;
    if (!holds_history(r) && r->placed_history && history_would_fit(r, r->placed_history) &&
        mp_place_is_named(&r->place) && mp_os_truncate(r->place.fd, r->placed_history) == 0)
        set_room(r, room_beside(r, r->placed_history));
    int error = holds_history(r) ? mp_place_publish(&r->place, edition->spool.fd) : ENOSPC;
    if (!error) {
        r->placed_history = edition->history_size;
        set_room(r, MP_HIGHER(part(r, FULL), edition->history_size));
    }
    return error == EEXIST ? error : 0;
}

static void retire(recorder_state *r, mp_edition *old, const mp_edition *next)
{
    for (size_t i = 0; i < old->rewriter.streams.count; i++) {
        mp_recorded *source = old->rewriter.streams.items[i]->source;
        if (!mp_rewriter_stream(&next->rewriter, source->header.id))
            mp_sources_remove(&r->sources, source);
    }
}

/* Called with the lock, and returns without. */
static int compact(recorder_state *r, uint64_t end)
{
    mp_edition *old = r->edition, *next = calloc(1, sizeof *next);
    uint64_t size = mp_spool_size(&old->spool);
    bool is_placed = old->spool.fd == r->place.fd;
    /* The file in place may grow to its room meanwhile. Any other has not got a name, and must go.
     */
    uint64_t taken = is_placed ? MP_HIGHER(old->spool.room, old->spool.stored)
                               : (uint64_t)lseek(r->place.fd, 0, SEEK_END) + old->spool.stored;
    old->spool.room = is_placed ? old->spool.room : 0;
    pthread_mutex_unlock(&r->lock);
    if (!next)
        return ENOMEM;
    next->spool.fd = -1;
    int error = write_history(r, size, end, next);
    if (!error) {
        next->spool.fd = mp_place_create_next(&r->place);
        next->spool.room = room_beside(r, taken);
        mp_spool_store(&next->spool);
        if (!(error = catch_up(r, size, next))) {
            retire(r, old, next);
            r->edition = next;
        }
        pthread_mutex_unlock(&r->lock);
    }
    mp_edition *gone = error ? next : old;
    if (gone->spool.fd != r->place.fd)
        mp_os_close(gone->spool.fd);
    mp_edition_free(gone);
    error = error ? error : publish(r);
    malloc_trim(0);
    return error;
}

static int keep_within_bounds(recorder_state *r)
{
    for (int error = 0;;) {
        settle_bound(r);
        pthread_mutex_lock(&r->lock);
        mp_spool *spool = &r->edition->spool;
        if (spool->fd == r->place.fd)
            spool->room = MP_HIGHER(part(r, FULL), r->edition->history_size);
        mp_spool_store(spool);
        error = error ? error : errno_of(mp_rewriter_status(&r->edition->rewriter));
        uint64_t end = error ? 0 : choose_end(r);
        if (end) {
            error = compact(r, end);
            continue;
        }
        bool is_over = error || r->input_has_ended;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += (until.tv_nsec += IDLE_NS) / 1000000000;
        until.tv_nsec %= 1000000000;
        if (!is_over)
            pthread_cond_clockwait(&r->changed, &r->lock, CLOCK_MONOTONIC, &until);
        pthread_mutex_unlock(&r->lock);
        if (is_over || (error = publish(r)))
            return error;
    }
}

/* The last resort, where the two files have no room side by side. */
static int displace(recorder_state *r)
{
    mp_spool *spool = &r->edition->spool;
    if (!history_would_fit(r, 0))
        return spool->error ? spool->error : EMSGSIZE;
    if (spool->fd >= 0)
        return mp_place_publish(&r->place, spool->fd);
    if (!mp_place_is_named(&r->place))
        return ENOENT;
    spool->fd = r->place.fd;
    return mp_os_truncate(spool->fd, 0) == 0 ? 0 : errno;
}

/* No file follows this one, so it may take all of the bound, and the space of the one in place. */
static int finish(recorder_state *r)
{
    mp_spool *spool = &r->edition->spool;
    mp_rewriter_seal(&r->edition->rewriter);
    int error = errno_of(mp_rewriter_status(&r->edition->rewriter));
    error = error ? error : publish(r);
    if (!error && spool->fd != r->place.fd)
        error = displace(r);
    if (spool->fd == r->place.fd)
        set_room(r, r->bound);
    return error || !spool->waiting.count ? error : spool->error ? spool->error : EMSGSIZE;
}

mp_recorder_result mp_recorder_run(int input, const mp_files *files, mp_recorder_bounds bounds,
                                   mp_brake *brake)
{
    static recorder_state r = {.sources.lock = PTHREAD_MUTEX_INITIALIZER,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    r.input = input;
    r.bounds = bounds;
    r.brake = brake;
    r.compactor = (mp_compactor){.codec = bounds.codec, .serial = 1};
    if (!mp_place_open(&r.place, files) || !(r.edition = calloc(1, sizeof *r.edition)))
        return (mp_recorder_result){files->identity, errno};
    settle_bound(&r);
    r.edition->spool = (mp_spool){.fd = r.place.fd, .room = part(&r, FULL)};
    mp_sink sink = mp_spool_sink(&r.edition->spool);
    mp_rewriter_open(&r.edition->rewriter, &r.sources, r.compactor.serial, 0, bounds.codec, &sink);
    /* An arena for each thread would take 64 MiB of an address space that may be capped. */
    mallopt(M_ARENA_MAX, 1);
    /* Else the large tables of a compaction end up in the heap, where they leave holes. */
    mallopt(M_MMAP_THRESHOLD, MP_MAX_PAYLOAD);
    pthread_t intake;
    int error = pthread_create(&intake, NULL, take_input, &r);
    error = error ? error : pthread_detach(intake);
    error = error ? error : keep_within_bounds(&r);
    error = error ? error : finish(&r);
    mp_place_withdraw(&r.place);
    return (mp_recorder_result){mp_file_identity_of(r.place.fd), error};
}
