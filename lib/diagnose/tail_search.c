#include "lib/diagnose/tail_search.h"

#include "lib/diagnose/finding.h"
#include "libfmt/evidence.h"
#include "libfmt/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The length of `name` without the suffix, or 0 if it has another. */
static size_t stem_length(const char *name, const char *suffix)
{
    size_t length = strlen(name), cut = strlen(suffix);
    return length > cut && strcmp(name + length - cut, suffix) == 0 ? length - cut : 0;
}

static bool exists_beside(const char *capture, size_t length, char path[PATH_MAX])
{
    return length && length < PATH_MAX &&
           snprintf(path, PATH_MAX, "%.*s" MP_TAIL_SUFFIX, (int)length, capture) < PATH_MAX &&
           access(path, F_OK) == 0;
}

void mp_tail_locate(const char *capture, char path[PATH_MAX])
{
    char target[PATH_MAX];
    bool found = strcmp(capture, STANDARD_INPUT_NAME) != 0 &&
                 (exists_beside(capture, strlen(capture), path) ||
                  exists_beside(capture, stem_length(capture, ".gz"), path) ||
                  exists_beside(capture, stem_length(capture, ".lz4"), path) ||
                  exists_beside(capture, stem_length(capture, ".zst"), path) ||
                  (realpath(capture, target) && exists_beside(target, strlen(target), path)));
    if (!found)
        path[0] = '\0';
}

void mp_tail_assess(const mp_reader *reader, size_t input, mp_found_tail *tail)
{
    mp_tail_locate(mp_reader_input(reader, input)->name, tail->path);
    mp_tail_find(tail->path, tail->target);
    mp_tail_facts facts = tail->facts = mp_tail_inspect(tail->path);
    uint64_t file_id = mp_reader_evidence(reader, input)->file_id;
    if (facts.condition == MP_TAIL_ABSENT)
        tail->state = TAIL_NONE;
    else if (facts.condition == MP_TAIL_UNUSABLE)
        tail->state = TAIL_UNUSABLE;
    else if (!(file_id && file_id == facts.file_id) &&
             !mp_reader_has_stream(reader, facts.stream_id))
        tail->state = TAIL_FOREIGN;
    else if (mp_reader_has_own_end(reader, facts.stream_id))
        tail->state = TAIL_STALE;
    else
        tail->state = facts.condition == MP_TAIL_LIVE ? TAIL_LIVE : TAIL_ORPHANED;
}

const char *mp_tail_objection(const mp_found_tail *tail)
{
    switch (tail->state) {
    case TAIL_FOREIGN:
        return "belongs to another capture";
    case TAIL_STALE:
        return "is stale: the capture already has all its events";
    case TAIL_LIVE:
        return "is in use by a process that is still running";
    default:
        if (access(tail->target, F_OK) != 0 && errno == ENOENT)
            return "points to a hidden file, .NAME.*.tail, that is gone or was not copied with it";
        return access(tail->target, R_OK) != 0
                   ? "may not be read by this user"
                   : "is damaged, or from another version of mp or another kind of machine";
    }
}

mp_error mp_tail_load(const mp_found_tail *tail, mp_buffer *records)
{
    mp_sink sink = mp_memory_sink(records);
    mp_error error = mp_tail_recover(tail->path, &sink);
    if (error.sys_errno == ENOMEM)
        error.status = MP_NOMEM;
    return error;
}

typedef struct {
    uint64_t known, news;
} event_tally;

static int count_beyond(void *context, const mp_record *record, const uint8_t *bytes)
{
    (void)bytes;
    event_tally *events = context;
    if (record->first_event >= events->known)
        events->news += record->event_count;
    return 0;
}

mp_error mp_tail_count_new_events(const mp_reader *reader, const mp_found_tail *tail,
                                  uint64_t *events)
{
    event_tally count = {0};
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        if (stream->header.id == tail->facts.stream_id)
            count.known = stream->folded ? UINT64_MAX : stream->events + stream->lost_events;
    }
    mp_buffer records = {0};
    mp_error error = mp_tail_load(tail, &records);
    if (records.count)
        mp_chunk_stream_records(records.items, records.count, count_beyond, &count);
    free(records.items);
    *events = count.news;
    return error;
}

static bool starts_with(const char *name, const char signature[MP_SIGNATURE_SIZE])
{
    /* Opening a named pipe would take its writer away from the real read. */
    struct stat file;
    int fd =
        stat(name, &file) == 0 && S_ISREG(file.st_mode) ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    char start[MP_SIGNATURE_SIZE];
    bool whole = read(fd, start, sizeof start) == (ssize_t)sizeof start;
    close(fd);
    return whole && memcmp(start, signature, sizeof start) == 0;
}

bool mp_name_is_tail(char *const *names, size_t count, size_t index)
{
    const char *name = names[index];
    size_t stem = stem_length(name, MP_TAIL_SUFFIX);
    if (!stem)
        return false;
    if (starts_with(name, MP_TAIL_SIGNATURE))
        return true;
    /* It may be half made, or gone since the glob saw it. Then its capture vouches for it. */
    for (size_t i = 0; i < count; i++) {
        if (strlen(names[i]) == stem && strncmp(names[i], name, stem) == 0)
            return !starts_with(name, MP_SIGNATURE);
    }
    return false;
}
