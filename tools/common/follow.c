#include "tools/common/follow.h"

#include "lib/base/clock.h"
#include "lib/diagnose/tail_search.h"
#include "lib/tail/entry.h"
#include "lib/tail/owner.h"
#include "libfmt/evidence.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/siblings.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A round reads everything again, so the rest after it grows with its cost. */
enum { SHORTEST_REST_MS = 200, REST_PER_WORK = 3 };

static void add_file(void *context, const char *path)
{
    follower *f = context;
    for (size_t i = 0; i < f->files.count; i++)
        if (strcmp(f->files.items[i].path, path) == 0)
            return;
    followed_file file = {.path = strdup(path)};
    if (!file.path || !MP_PUSH(NULL, f->files, file)) {
        free(file.path);
        f->out_of_memory = true;
    }
}

int follow_begin(follower *f, char *const *names, size_t count)
{
    if (!count)
        return cli_usage_error("--follow needs the name of a capture");
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        bool exists = stat(names[i], &status) == 0;
        if (strcmp(names[i], "-") == 0 || (exists && !S_ISREG(status.st_mode)))
            return cli_usage_error("%s: --follow reads files; save a stream to one", names[i]);
        if (!exists)
            cli_say("%s: %s; waiting for it", names[i], strerror(errno));
        if (inputs_wanted(names, count, i))
            add_file(f, names[i]);
    }
    for (size_t i = 0; i < f->files.count; i++)
        f->files.items[i].named = true;
    f->running = true;
    return f->out_of_memory ? cli_out_of_memory() : EXIT_DONE;
}

static bool is_of_a_named_run(const follower *f, uint64_t origin)
{
    for (size_t i = 0; i < f->files.count && f->files.items[i].named; i++)
        if (f->files.items[i].origin == origin)
            return true;
    return false;
}

static bool is_read(const followed_file *file)
{
    return file->size && (file->named || (file->origin && !file->foreign));
}

/* True if a file has appeared, grown or gone. */
static bool survey(follower *f)
{
    bool changed = false;
    for (size_t i = 0; i < f->files.count; i++) {
        followed_file *file = &f->files.items[i];
        struct stat status;
        uint64_t size = stat(file->path, &status) == 0 ? (uint64_t)status.st_size : 0;
        bool was_read = is_read(file);
        if (size != file->size && !file->origin) {
            file->origin = siblings_origin(file->path);
            file->foreign = file->origin && !is_of_a_named_run(f, file->origin);
        }
        bool resized = size != file->size;
        file->size = size;
        changed |= resized && (was_read || is_read(file));
        if (file->named && file->origin)
            siblings_visit(file->path, add_file, f);
    }
    return changed;
}

static bool is_alive(uint32_t pid)
{
    char state;
    mp_proc_stat_field(pid, 1, &state);
    return state && state != 'Z';
}

/* Between two windows or two rotated files, only the process itself shows that more will come. */
static bool may_resume(const mp_stream *stream, const mp_owner *self)
{
    return (stream->ending.reason == MP_END_STOP || stream->ending.reason == MP_END_ROTATION) &&
           stream->header.pid && strcmp(stream->header.boot_id, self->boot_id) == 0 &&
           is_alive(stream->header.pid);
}

/* A writer's death changes no file's size. */
static bool writers_changed(const follower *f)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < f->files.count; i++) {
        const followed_file *file = &f->files.items[i];
        if (!file->unsealed)
            continue;
        tail_locate(file->path, path);
        if (mp_tail_inspect(path).condition != file->tail)
            return true;
    }
    return f->resting_pid && !is_alive(f->resting_pid);
}

static int open_round(follower *f, mp_reader **reader)
{
    if (mp_reader_new(NULL, reader) != MP_OK)
        return cli_out_of_memory();
    f->running = false;
    f->latest = f->resting_pid = 0;
    for (size_t i = 0; i < f->files.count; i++) {
        followed_file *file = &f->files.items[i];
        file->unsealed = false;
        f->running |= file->named && !file->size && !file->origin;
        if (!is_read(file))
            continue;
        size_t input = mp_reader_input_count(*reader);
        if (mp_reader_follow_path(*reader, file->path) != MP_OK)
            return inputs_failed(*reader);
        const mp_input_report *report = mp_reader_input(*reader, input);
        f->latest = MP_HIGHER(f->latest, report->last_time);
        tail_file tail;
        tail_assess(*reader, input, &tail);
        file->unsealed = report->growing;
        file->tail = tail.facts.condition;
        /* With no tail it may be a copy in progress, so it is waited for as tail -f would. */
        if (file->unsealed && tail.state != TAIL_ORPHANED)
            f->running = true;
        else
            mp_reader_unfollow(*reader, input);
    }
    if (mp_reader_start(*reader) != MP_OK || mp_reader_refresh(*reader) != MP_OK)
        return inputs_failed(*reader);
    mp_owner self = mp_owner_self();
    for (size_t i = 0; !f->running && i < mp_reader_stream_count(*reader); i++) {
        const mp_stream *stream = mp_reader_stream(*reader, i);
        f->running = may_resume(stream, &self);
        f->resting_pid = f->running ? stream->header.pid : 0;
    }
    return EXIT_DONE;
}

/* False if nobody reads the output any more. */
static bool rest(uint64_t milliseconds)
{
    return poll(&(struct pollfd){STDOUT_FILENO, 0, 0}, 1, (int)MP_LOWER(milliseconds, 60000)) <= 0;
}

int follow_next(follower *f, mp_reader **reader)
{
    for (;;) {
        *reader = NULL;
        uint64_t work_ms = (mp_monotonic_now() - f->round_began) / 1000000;
        if (f->round_began && !rest(MP_HIGHER(SHORTEST_REST_MS, REST_PER_WORK * work_ms)))
            return EXIT_DONE;
        bool first = !f->round_began;
        f->round_began = mp_monotonic_now();
        bool changed = survey(f) || f->unread;
        if (!first && !changed && !f->out_of_memory && !writers_changed(f))
            continue;
        int code = f->out_of_memory ? cli_out_of_memory() : open_round(f, reader);
        /* A file may have been added between the survey and the end of its parent. */
        f->unread = code == EXIT_DONE && !f->running && survey(f);
        if (f->unread)
            changed = f->running = true;
        if (code == EXIT_DONE && (!f->running || (changed && mp_reader_stream_count(*reader))))
            return EXIT_DONE;
        mp_reader_free(*reader);
        *reader = NULL;
        if (code != EXIT_DONE)
            return code;
    }
}

void follow_end(follower *f)
{
    for (size_t i = 0; i < f->files.count; i++)
        free(f->files.items[i].path);
    MP_CLEAR(NULL, f->files);
}
