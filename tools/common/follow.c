#include "tools/common/follow.h"

#include "lib/base/clock.h"
#include "lib/diagnose/siblings.h"
#include "lib/diagnose/tail_search.h"
#include "lib/tail/entry.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/writers.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The rest after a round grows with its cost, so that following takes a quarter of a core at most.
 */
enum { SHORTEST_REST_MS = 200, REST_PER_WORK = 3 };

/* An event reaches its file within half a second. This allows for a busy machine. */
enum { SETTLING_NS = 750000000 };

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
    f->running = f->due = true;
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
            file->origin = mp_siblings_origin(file->path);
            file->foreign = file->origin && !is_of_a_named_run(f, file->origin);
        }
        bool resized = size != file->size;
        file->size = size;
        changed |= resized && (was_read || is_read(file));
        if (file->named && file->origin)
            mp_siblings_visit(file->path, add_file, f);
    }
    return changed;
}

/* A writer's death changes no file's size. */
static bool writers_changed(const follower *f)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < f->files.count; i++) {
        const followed_file *file = &f->files.items[i];
        if (!file->unsealed)
            continue;
        mp_tail_locate(file->path, path);
        if (mp_tail_inspect(path).condition != file->tail)
            return true;
    }
    return f->resting_pid && !writers_is_running(f->resting_pid);
}

static int add_new_files(follower *f)
{
    for (size_t i = 0; i < f->files.count; i++) {
        followed_file *file = &f->files.items[i];
        if (file->input_plus_one || !is_read(file))
            continue;
        file->input_plus_one = mp_reader_input_count(f->reader) + 1;
        /* An old file of a rotating run may be deleted at any time. */
        if (mp_reader_follow_path(f->reader, file->path) != MP_OK &&
            mp_reader_error(f->reader, NULL).sys_errno != ENOENT)
            return inputs_failed(f->reader);
    }
    return EXIT_DONE;
}

/* True if it has stopped following the file, whose writer has left it unfinished. */
static bool assess_file(follower *f, followed_file *file)
{
    file->unsealed = false;
    f->running |= file->named && !file->size && !file->origin;
    if (!file->input_plus_one)
        return false;
    size_t input = file->input_plus_one - 1;
    const mp_input_report *report = mp_reader_input(f->reader, input);
    f->latest = MP_HIGHER(f->latest, report->last_time);
    f->must_restart |= report->rewrites != 0;
    if (!report->growing)
        return false;
    mp_found_tail tail;
    mp_tail_assess(f->reader, input, &tail);
    file->tail = tail.facts.condition;
    /* With no tail it may be a copy in progress, so it is waited for as tail -f would. */
    file->unsealed = tail.state == TAIL_LIVE ||
                     (tail.state != TAIL_ORPHANED && report->verdict.status != MP_CORRUPT);
    f->running |= file->unsealed;
    return !file->unsealed && mp_reader_unfollow(f->reader, input) == MP_OK;
}

static int read_round(follower *f)
{
    uint64_t now = mp_clock_read(CLOCK_REALTIME);
    bool started = f->reader;
    if (!started && mp_reader_new(NULL, &f->reader) != MP_OK)
        return cli_out_of_memory();
    int code = add_new_files(f);
    if (code != EXIT_DONE)
        return code;
    if (!started && mp_reader_start(f->reader) != MP_OK)
        return inputs_failed(f->reader);
    for (bool again = true; again;) {
        if (mp_reader_refresh(f->reader) != MP_OK)
            return inputs_failed(f->reader);
        again = f->running = false;
        f->latest = 0;
        for (size_t i = 0; i < f->files.count; i++)
            again |= assess_file(f, &f->files.items[i]);
    }
    f->resting_pid = f->running ? 0 : writers_find_resting(f->reader);
    f->running |= f->resting_pid != 0;
    uint64_t spent = mp_monotonic_now() - f->round_began;
    if (f->latest > now + spent + f->clock_lead)
        f->clock_lead = f->latest - now - spent;
    f->settled = MP_LOWER(f->latest, now + f->clock_lead - SETTLING_NS);
    return EXIT_DONE;
}

/* False if nobody reads the output any more. */
static bool rest(uint64_t milliseconds)
{
    return poll(&(struct pollfd){STDOUT_FILENO, 0, 0}, 1, (int)MP_LOWER(milliseconds, 60000)) <= 0;
}

int follow_next(follower *f, mp_reader **reader)
{
    *reader = NULL;
    f->fresh = !f->reader;
    for (;;) {
        uint64_t work_ms = (mp_monotonic_now() - f->round_began) / 1000000;
        if (!f->due && !rest(MP_HIGHER(SHORTEST_REST_MS, REST_PER_WORK * work_ms)))
            return EXIT_DONE;
        f->round_began = mp_monotonic_now();
        bool changed = survey(f) || f->unread || f->due || (f->waits && f->settled < f->latest);
        f->due = false;
        if (f->out_of_memory)
            return cli_out_of_memory();
        if (!changed && !writers_changed(f))
            continue;
        int code = read_round(f);
        if (code != EXIT_DONE)
            return code;
        /* A file may have been added between the survey and the end of its parent. */
        f->unread = !f->running && survey(f);
        if (f->unread)
            changed = f->running = true;
        if (!f->running || (changed && mp_reader_stream_count(f->reader))) {
            *reader = f->reader;
            return EXIT_DONE;
        }
        if (f->fresh)
            follow_restart(f, false);
    }
}

void follow_restart(follower *f, bool at_once)
{
    mp_reader_free(f->reader);
    f->reader = NULL;
    f->must_restart = false;
    f->due = at_once;
    for (size_t i = 0; i < f->files.count; i++)
        f->files.items[i].input_plus_one = 0;
}

void follow_end(follower *f)
{
    mp_reader_free(f->reader);
    for (size_t i = 0; i < f->files.count; i++)
        free(f->files.items[i].path);
    MP_CLEAR(NULL, f->files);
}
