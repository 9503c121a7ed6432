#include "capture/session/stream.h"

#include "capture/base/descriptors.h"
#include "capture/base/output.h"
#include "capture/record/caveats.h"
#include "capture/record/lanes.h"
#include "capture/record/search.h"
#include "capture/session/header.h"
#include "capture/stacks/definitions.h"
#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"
#include "lib/session/numbering.h"
#include "lib/session/presence.h"
#include "lib/session/tails.h"
#include "lib/tail/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

/* With less, a new capture would only take the last of the disk from the host. */
enum { LEAST_FREE_SPACE = 64 << 10 };

static mp_files *const files = &mp_output_files;
static mp_drain *const drain = &mp_output_drain;

static unsigned next_attempt;
static bool is_watched;
static char directory[PATH_MAX]; /* of the capture; empty if that is streamed */
static mp_file_identity directory_identity;

/* What an adopted file has come to. */
static mp_segment adopted_segment;
static uint64_t adopted_file_id;

static mp_name_facts name_facts(void)
{
    return (mp_name_facts){mp_process.run.origin, mp_host.pid, mp_process.rank_plus_one};
}

static mp_file_identity identify_directory(void)
{
    struct stat status;
    return stat(directory, &status) == 0 ? (mp_file_identity){status.st_dev, status.st_ino}
                                         : (mp_file_identity){0};
}

static void unmap_tail(void)
{
    mp_os_unmap(drain->tail, sizeof(mp_tail));
    drain->tail = mp_output_tail = NULL;
}

static void close_capture(void)
{
    if (mp_file_is(files->fd, files->identity))
        mp_os_close(files->fd);
    mp_files_clear(files);
}

static bool is_own_tail(int fd)
{
    mp_tail_constants constants;
    if (mp_os_read_at(fd, &constants, sizeof constants, 0) != sizeof constants ||
        constants.owner.pid != mp_host.pid)
        return false;
    mp_owner self = mp_owner_self();
    return memcmp(&constants.owner, &self, sizeof self) == 0;
}

static bool attach_named_tail(void)
{
    int fd = mp_files_find_tail(files);
    files->tail_fd = fd >= 0 && is_own_tail(fd) ? mp_files_reopen_tail(files, fd) : -1;
    mp_os_close(fd);
    if (files->tail_fd >= 0 && mp_files_attach_tail(files, drain)) {
        if (mp_tail_expected_ending(drain->tail).reason == MP_END_EXEC)
            files->fd = mp_descriptor_hide(mp_os_open(files->path, O_RDWR | O_NONBLOCK, 0));
        if (files->fd < 0)
            unmap_tail();
        mp_files_identify(files);
    }
    mp_os_close(files->tail_fd);
    files->tail_fd = -1;
    return drain->tail;
}

/* Such a run's old files get pruned. For others it is not worth reading the directory at each exec.
 */
static bool expects_numbered_files(void)
{
    const mp_settings *settings = &mp_process.settings;
    return mp_settings_rotate(settings) || settings->paused || settings->toggle_signal;
}

static bool attach_tail_of(unsigned attempt)
{
    mp_name_facts facts = name_facts();
    if (!mp_files_name(files, mp_process.output, &facts, attempt) || !attach_named_tail())
        return false;
    next_attempt = attempt;
    return true;
}

/* Tries the names that the previous program would have tried. */
static bool find_own_tail(void)
{
    mp_name_facts facts = name_facts();
    bool found = attach_tail_of(0) || attach_tail_of(1);
    if (expects_numbered_files()) {
        for (unsigned attempt = UINT_MAX;
             !found && (attempt = mp_last_attempt_with_tail(mp_process.output, &facts, attempt));)
            found = attach_tail_of(attempt);
    } else {
        for (unsigned attempt = 2; !found && (attempt == 2 || access(files->path, F_OK) == 0);)
            found = attach_tail_of(attempt++);
    }
    if (!found)
        mp_files_clear(files);
    return found;
}

/* Whether the next program's find_own_tail would get as far as this stream's file. */
static bool can_be_found(void)
{
    char earlier[PATH_MAX];
    mp_name_facts facts = name_facts();
    for (unsigned attempt = 2; !expects_numbered_files() && attempt + 1 < next_attempt; attempt++)
        if (!mp_capture_name(earlier, mp_process.output, &facts, attempt) ||
            access(earlier, F_OK) != 0)
            return false;
    struct stat named;
    return stat(files->path, &named) == 0 && named.st_ino == files->identity.inode &&
           access(files->tail_path, F_OK) == 0 && access(files->private_path, R_OK) == 0;
}

bool mp_stream_adopt(void)
{
    if (mp_process.run.streamed || !find_own_tail())
        return false;
    bool goes_on = mp_process.selected && mp_output_prepare();
    bool finished = mp_output_prepare() && mp_output_end(MP_END_EXEC, 0, !goes_on);
    goes_on = finished && !(drain->state.flags & MP_STATE_SEALED);
    mp_process.link = MP_LINK_EXEC;
    mp_process.linked_stream = drain->constants.stream_id;
    if (finished)
        mp_files_remove_tail(files);
    if (goes_on) {
        adopted_segment = drain->state.segment;
        adopted_file_id = drain->constants.file_id;
        files->private_path[0] = 0;
    } else {
        close_capture();
    }
    unmap_tail();
    return goes_on;
}

static int create_files(size_t tail_size)
{
    mp_name_facts facts = name_facts();
    int error = 0;
    if (mp_process.run.keeper_makes_files && !mp_process.run.streamed)
        error = EACCES;
    else if (!mp_process.run.streamed && !adopted_file_id)
        error = mp_files_create_capture(files, mp_process.output, &facts,
                                        mp_run_file_mode(&mp_process.run), &next_attempt);
    /* By this, whoever wants the process searched finds its keeper. */
    if (mp_process.run.streamed)
        files->tail_id = mp_process.run.address;
    if (!error)
        mp_files_create_tail(files, tail_size);
    else if (mp_ask_for_files(&mp_process.run, facts.rank_plus_one, next_attempt, files))
        error = 0;
    return error;
}

/* Without a file the tail is private memory: all is recorded, but a kill loses the last of it. */
static mp_tail *map_tail(void)
{
    mp_tail *tail = mp_tail_map(files->tail_fd);
    if (tail) {
        syscall(SYS_madvise, tail, sizeof *tail, MADV_DONTFORK);
        syscall(SYS_madvise, tail, sizeof *tail, MADV_DONTDUMP);
    }
    return tail;
}

static int open_files(uint64_t lost_since)
{
    mp_instant base = mp_header_first_instant();
    int error = create_files(mp_tail_file_size(mp_process.settings.minimum_lifetime));
    /* Only the keeper writes to a stream, and it cannot see private memory. */
    if (!error && mp_process.run.streamed && files->tail_fd < 0)
        error = mp_file_size_limit() ? EFBIG : errno ? errno : ENOMEM;
    if (!error && !(drain->tail = map_tail()))
        error = errno;
    if (error)
        return error;
    uint64_t start = lost_since ? lost_since : mp_monotonic_now();
    if (lost_since)
        atomic_store(&drain->tail->dropped, MP_DROPPED_UNCOUNTED);
    mp_header_fill(drain->tail, adopted_file_id, base, start);
    mp_drain_start(drain, adopted_file_id ? &adopted_segment : NULL, start);
    mp_search_prepare(drain->tail);
    bool told = mp_tell_keeper(&mp_process.run, MP_MESSAGE_WATCH, mp_process.link, files);
    is_watched = told && files->tail_fd >= 0;
    if (!told && mp_process.run.attached)
        return ECONNREFUSED;
    if (!told && !mp_process.run.streamed)
        mp_presence_note_unwatched();
    return mp_process.run.streamed && !is_watched ? errno : 0;
}

/* Returns the errno if the stream's first bytes could not be written, and that ends it. */
static int check_first_write(void)
{
    int error = (int)atomic_load(&drain->tail->write_errno);
    if (!mp_settings_rotate(&mp_process.settings)) {
        /* A keeper that has the tail learns of a failure there. */
        if (error && !is_watched)
            mp_files_remove_tail(files);
        return is_watched ? 0 : error;
    }
    if (!error || drain->state.chunk_offset)
        return 0;
    /* The next try takes the same name. */
    mp_files_remove_tail(files);
    unlink(files->path);
    mp_stream_discard();
    return error;
}

int mp_stream_open(uint64_t lost_since)
{
    if (!mp_output_prepare())
        return ENOMEM;
    mp_descriptors_lock();
    int error = open_files(lost_since);
    mp_os_close(files->tail_fd);
    files->tail_fd = -1;
    if (error) {
        mp_files_remove_tail(files);
        if (files->fd >= 0 && !adopted_file_id)
            unlink(files->path);
        close_capture();
        unmap_tail();
    }
    files->fd = mp_descriptor_hide(files->fd);
    adopted_file_id = 0;
    mp_descriptors_unlock();
    if (error)
        return error;

    const char *slash = strrchr(files->path, '/');
    *(char *)mempcpy(directory, files->path, slash ? (size_t)(slash + 1 - files->path) : 0) = 0;
    directory_identity = identify_directory();
    mp_definitions_reset();
    mp_lanes_reset();
    mp_output_use_tail(is_watched);
    /* The gap is written with the header. */
    if (lost_since)
        mp_output_drain_all();
    else
        mp_output_write_first();
    error = check_first_write();
    /* Later files get numbered names. */
    if (!error)
        next_attempt = next_attempt < 2 ? 2 : next_attempt + 1;
    return error;
}

bool mp_stream_disk_has_space(void)
{
    struct statfs disk;
    if (statfs(directory, &disk) != 0 || !disk.f_blocks)
        return true;
    uint64_t blocks = geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
    return blocks * (uint64_t)disk.f_bsize >= LEAST_FREE_SPACE;
}

void mp_stream_close(mp_end_reason reason, uint32_t code)
{
    bool complete = mp_output_end(reason, code, true);
    /* A capture that was deleted or truncated has no use for its tail. */
    uint32_t error = atomic_load(&drain->tail->write_errno);
    if (complete || error == ENOENT || error == ERANGE)
        mp_files_remove_tail(files);
    if (is_watched)
        mp_wake_keeper();
}

void mp_stream_discard(void)
{
    if (!drain->tail)
        return;
    if (drain->state.flags & MP_STATE_SEALED &&
        atomic_load(&drain->tail->written) >= drain->state.generation)
        mp_files_remove_tail(files);
    unmap_tail();
    mp_descriptors_lock();
    close_capture();
    mp_descriptors_unlock();
}

void mp_stream_after_fork(void)
{
    mp_os_note_mapping(drain->tail, 0);
    drain->tail = mp_output_tail = NULL;
    close_capture();
    next_attempt = 0;
    adopted_file_id = 0;
}

/* EPERM comes from filters that do not know the call. */
static bool directory_is_writable(void)
{
    return faccessat(AT_FDCWD, directory, W_OK | X_OK, AT_EACCESS) == 0 || errno == EPERM;
}

bool mp_stream_may_create_files(void)
{
    /* A sandbox may have a directory of its own there, which nobody else will ever see. */
    mp_file_identity now = identify_directory();
    return !mp_process.run.streamed &&
           (!directory[0] ||
            (memcmp(&now, &directory_identity, sizeof now) == 0 && directory_is_writable()));
}

bool mp_stream_check_rights(mp_lane *lane)
{
    bool allowed = !directory[0] || directory_is_writable() || mp_wake_keeper();
    if (!allowed)
        mp_caveats_publish_one(lane, MP_CAVEAT_NO_MORE_FILES);
    return allowed;
}

bool mp_stream_survives_exec(char *const *environment)
{
    if (is_watched)
        return !mp_process.run.attached;
    const char *preloads = mp_find_variable(environment, "LD_PRELOAD");
    return preloads && *preloads && mp_find_variable(environment, MP_RUN_VARIABLE) &&
           can_be_found();
}
