#include "libfmt/read/ahead.h"

#include "libfmt/event_encoder.h"

#include <pthread.h>
#include <signal.h>

enum {
    JOBS = 8,
    MOST_HELPERS = 3,
    FEWEST_EVENTS = 4096, /* smaller records take less time than waking a thread */
    MOST_HEADERS = 16,
    PATIENCE = 256, /* a guess that this many records have passed by was wrong */
    HELPER_STACK = 256 << 10
};

typedef enum { UNUSED, QUEUED, RUNNING, DECODED, FAILED } job_stage;

typedef struct {
    job_stage stage; /* under the lock; the rest is set by the reader's thread while it is UNUSED */
    const mp_input *input;
    uint64_t offset, queued_at;
    mp_record record;
    mp_buffer stored;
    mp_events events;
} job;

typedef struct {
    struct mp_ahead *ahead;
    pthread_t thread;
    mp_decompressor decompressor;
    mp_event_scratch scratch;
} helper;

struct mp_ahead {
    const mp_allocator *allocator;
    pthread_mutex_t lock;
    pthread_cond_t queued, finished;
    bool stopping;
    uint64_t takes;
    size_t helper_count;
    helper helpers[MOST_HELPERS];
    job jobs[JOBS];
};

static job *oldest_queued(struct mp_ahead *ahead)
{
    job *oldest = NULL;
    for (job *j = ahead->jobs; j < ahead->jobs + JOBS; j++)
        if (j->stage == QUEUED &&
            (!oldest || j->queued_at < oldest->queued_at ||
             (j->queued_at == oldest->queued_at && j->offset < oldest->offset)))
            oldest = j;
    return oldest;
}

/* Called with the lock, which it drops meanwhile. */
static void run_job(struct mp_ahead *ahead, job *j, mp_decompressor *decompressor,
                    mp_event_scratch *scratch)
{
    j->stage = RUNNING;
    pthread_mutex_unlock(&ahead->lock);
    mp_cursor raw;
    mp_rule broken = MP_RULE_NONE;
    mp_status status =
        mp_decompress(ahead->allocator, decompressor, &j->record, j->stored.items, &raw);
    if (status == MP_OK)
        status = mp_events_decode(ahead->allocator, scratch, &j->record, raw, &j->events, &broken);
    pthread_mutex_lock(&ahead->lock);
    j->stage = status == MP_OK && !broken ? DECODED : FAILED;
    pthread_cond_signal(&ahead->finished);
}

static void *help(void *self)
{
    helper *me = self;
    struct mp_ahead *ahead = me->ahead;
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->stopping) {
        job *j = oldest_queued(ahead);
        if (j)
            run_job(ahead, j, &me->decompressor, &me->scratch);
        else
            pthread_cond_wait(&ahead->queued, &ahead->lock);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

static void start_helpers(struct mp_ahead *ahead, size_t wanted)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, HELPER_STACK);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; ahead->helper_count < MP_LOWER(wanted, MOST_HELPERS); ahead->helper_count++) {
        helper *next = &ahead->helpers[ahead->helper_count];
        next->ahead = ahead;
        if (pthread_create(&next->thread, &attributes, help, next) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

/* False if there are to be no helpers. */
static bool start(mp_reader *reader)
{
    if (!reader->ahead && reader->threads > 1) {
        reader->ahead = mp_resize(reader->allocator, NULL, sizeof *reader->ahead);
        if (!reader->ahead)
            return false;
        *reader->ahead = (struct mp_ahead){.allocator = reader->allocator,
                                           .lock = PTHREAD_MUTEX_INITIALIZER,
                                           .queued = PTHREAD_COND_INITIALIZER,
                                           .finished = PTHREAD_COND_INITIALIZER};
        start_helpers(reader->ahead, reader->threads - 1);
    }
    return reader->ahead && reader->ahead->helper_count;
}

void mp_ahead_stop(mp_reader *reader)
{
    struct mp_ahead *ahead = reader->ahead;
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->stopping = true;
    pthread_cond_broadcast(&ahead->queued);
    pthread_mutex_unlock(&ahead->lock);
    for (helper *h = ahead->helpers; h < ahead->helpers + ahead->helper_count; h++) {
        pthread_join(h->thread, NULL);
        mp_decompressor_clear(ahead->allocator, &h->decompressor);
        MP_CLEAR(ahead->allocator, h->scratch);
    }
    for (job *j = ahead->jobs; j < ahead->jobs + JOBS; j++) {
        MP_CLEAR(ahead->allocator, j->stored);
        mp_events_clear(ahead->allocator, &j->events);
    }
    mp_release(reader->allocator, ahead);
    reader->ahead = NULL;
}

static job *job_at(struct mp_ahead *ahead, const mp_input *input, uint64_t offset)
{
    for (job *j = ahead->jobs; j < ahead->jobs + JOBS; j++)
        if (j->input == input && j->offset == offset)
            return j;
    return NULL;
}

/* Makes a job the calling thread's own, or gives NULL. */
static job *spare_job(struct mp_ahead *ahead)
{
    job *j = ahead->jobs, *end = j + JOBS;
    pthread_mutex_lock(&ahead->lock);
    while (j < end && j->stage != UNUSED &&
           (j->stage == RUNNING || ahead->takes - j->queued_at < PATIENCE))
        j++;
    if (j < end) {
        j->stage = UNUSED;
        j->input = NULL;
    }
    pthread_mutex_unlock(&ahead->lock);
    return j < end ? j : NULL;
}

static bool queue(mp_reader *reader, const mp_input *input, uint64_t offset,
                  const mp_record *record, bool only_checks)
{
    struct mp_ahead *ahead = reader->ahead;
    job *j = spare_job(ahead);
    if (!j || !MP_RESERVE(reader->allocator, j->stored, (size_t)record->stored_size + 1) ||
        mp_file_read(&reader->files, &input->file, j->stored.items, record->stored_size,
                     offset + MP_HEADER_SIZE) != 0)
        return false;
    pthread_mutex_lock(&ahead->lock);
    j->input = input;
    j->offset = offset;
    j->queued_at = ahead->takes;
    j->record = *record;
    j->events.only_checks = only_checks;
    j->stage = QUEUED;
    pthread_mutex_unlock(&ahead->lock);
    pthread_cond_signal(&ahead->queued);
    return true;
}

static bool read_header(mp_reader *reader, const mp_input *input, uint64_t offset,
                        mp_record *record)
{
    uint8_t bytes[MP_HEADER_SIZE];
    return mp_file_read(&reader->files, &input->file, bytes, sizeof bytes, offset) == 0 &&
           mp_record_decode(bytes, record) && !mp_header_refusal(record) &&
           mp_header_fits_type(record);
}

/* Our writers make no larger records, and a job keeps its buffers at the largest that it has met.
 */
static bool is_worth_a_job(const mp_record *record)
{
    return record->event_count >= FEWEST_EVENTS &&
           MP_HIGHER(record->raw_size, record->stored_size) <= MP_EVENTS_PAYLOAD_MAX;
}

/* Streams that are read side by side share the jobs. */
static void queue_successors(mp_reader *reader, const mp_input *input, uint64_t offset,
                             mp_record record, bool only_checks)
{
    const uint64_t stream = record.stream;
    size_t wanted = MP_LOWER(2 * reader->ahead->helper_count + 1, JOBS - 1);
    if (reader->timeline)
        wanted = MP_LOWER(wanted, (JOBS - 1) / (reader->ranked.count + 1) + 1);
    for (size_t headers = 0; wanted && headers < MOST_HEADERS; headers++) {
        offset += mp_record_size(&record);
        const job *known = job_at(reader->ahead, input, offset);
        if (known)
            record = known->record;
        else if (!read_header(reader, input, offset, &record))
            return;
        if (record.stream != stream || !is_worth_a_job(&record))
            continue;
        if (!known && (record.first_time >= reader->to ||
                       !queue(reader, input, offset, &record, only_checks)))
            return;
        wanted--;
    }
}

/* Works on other jobs rather than wait. True if the job was decoded. */
static bool finish(mp_reader *reader, job *j)
{
    struct mp_ahead *ahead = reader->ahead;
    pthread_mutex_lock(&ahead->lock);
    while (j->stage == QUEUED || j->stage == RUNNING) {
        job *next = j->stage == QUEUED ? j : oldest_queued(ahead);
        if (next)
            run_job(ahead, next, &reader->decompressor, &reader->scratch);
        else
            pthread_cond_wait(&ahead->finished, &ahead->lock);
    }
    bool decoded = j->stage == DECODED;
    j->stage = UNUSED;
    j->input = NULL;
    pthread_mutex_unlock(&ahead->lock);
    return decoded;
}

bool mp_ahead_take(mp_reader *reader, const mp_input *input, uint64_t offset,
                   const mp_record *record, const uint8_t *stored, mp_events *events)
{
    if (record->type != MP_RECORD_EVENTS || !is_worth_a_job(record) || !start(reader))
        return false;
    reader->ahead->takes++;
    queue_successors(reader, input, offset, *record, events->only_checks);
    job *j = job_at(reader->ahead, input, offset);
    if (!j || !finish(reader, j) || j->events.only_checks != events->only_checks ||
        j->record.header_hash != record->header_hash ||
        j->record.stored_size != record->stored_size ||
        memcmp(j->stored.items, stored, record->stored_size) != 0)
        return false;
    mp_events spent = *events;
    *events = j->events;
    j->events = spent;
    return true;
}
