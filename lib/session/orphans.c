#include "lib/session/orphans.h"

#include "lib/base/os.h"
#include "lib/session/tails.h"
#include "lib/tail/entry.h"
#include "lib/tail/owner.h"
#include "lib/tail/pointer.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PID_LIMIT = 1 << 22 };

/* Too large for a small thread stack. */
typedef struct {
    const mp_orphan_search *search;
    size_t capture_directory, tail_directory; /* the lengths of those parts of the paths */
    _Alignas(struct dirent64) char listing[8192];
    char text[PATH_MAX];
    mp_files files;
    mp_drain drain;
    mp_drain_scratch scratch;
} sweep;

static size_t copy_directory(char out[PATH_MAX], const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t size = slash ? (size_t)(slash + 1 - path) : 0;
    *(char *)mempcpy(out, path, size) = 0;
    return size;
}

/* False unless it is the name of a tail of this run. */
static bool name_files(sweep *s, const char *name)
{
    mp_files *files = &s->files;
    size_t stem;
    uint64_t pid = mp_tail_parse_name(name, &stem) - s->search->origin;
    size_t size = strlen(name);
    if (pid >= PID_LIMIT || s->capture_directory + size >= PATH_MAX ||
        s->tail_directory + size >= PATH_MAX)
        return false;
    stpcpy(files->private_path + s->tail_directory, name);
    *(char *)mempcpy(files->path + s->capture_directory, name + 1, stem) = 0;
    stpcpy(stpcpy(files->tail_path, files->path), MP_TAIL_SUFFIX);
    return true;
}

/* Anyone may put files in /tmp, and perhaps beside the captures. */
static int open_own_file(const char *path, int flags)
{
    struct stat status;
    int fd = mp_os_open(path, flags | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid())
        return fd;
    mp_os_close(fd);
    return -1;
}

/* The lock also keeps out others who look. It is free during an exec too, hence the rest. */
static bool lock_if_orphaned(int tail)
{
    mp_tail_constants constants;
    if (flock(tail, LOCK_EX | LOCK_NB) != 0 ||
        mp_os_read_at(tail, &constants, sizeof constants, 0) != sizeof constants ||
        !mp_tail_constants_sound(&constants))
        return false;
    mp_owner self = mp_owner_self();
    return constants.owner.start_ticks && self.start_ticks &&
           constants.owner.pid_namespace == self.pid_namespace && !mp_owner_alive(&constants.owner);
}

/* If not, the capture of that name may be another's. */
static bool is_pointed_to(sweep *s)
{
    int fd = open_own_file(s->files.tail_path, O_RDONLY);
    bool points = fd >= 0 && mp_pointer_read(fd, s->text);
    mp_os_close(fd);
    return points && strcmp(s->text, s->files.private_path) == 0;
}

static int write_to_capture(void *files, const uint8_t *data, size_t size, uint64_t offset)
{
    return mp_files_write(files, data, size, offset);
}

static void truncate_capture(void *files, uint64_t size)
{
    mp_files_truncate(files, size);
}

/* A zombie still shows its status. */
static mp_ending ending_of(const sweep *s)
{
    const mp_owner *owner = &s->drain.constants.owner;
    mp_ending expected = mp_tail_expected_ending(s->drain.tail);
    if (expected.reason > MP_END_SIGNAL)
        return expected;
    if (owner->pid == s->search->pid)
        return s->search->ending;
    char state;
    int status = (int)(mp_proc_stat_field(owner->pid, MP_STAT_EXIT_CODE, &state) & 0xffff);
    if (state == 'Z' && WIFSIGNALED(status) &&
        mp_proc_stat_field(owner->pid, MP_STAT_START, &state) == owner->start_ticks)
        return (mp_ending){MP_END_SIGNAL, (uint32_t)WTERMSIG(status), 0};
    return expected;
}

static void drain_to_end(sweep *s)
{
    mp_drain *drain = &s->drain;
    drain->party = MP_PARTY_OUTSIDE;
    drain->scratch = &s->scratch;
    drain->output =
        (mp_drain_output){write_to_capture, truncate_capture, &s->files, mp_file_size_limit()};
    if (!mp_files_attach_tail(&s->files, drain))
        return;
    /* The time of the end stays that of the last event, as in a repair. */
    mp_drain_goal goal = {.now = mp_instant_now(drain->tail),
                          .everything = true,
                          .end = true,
                          .seal = true,
                          .ending = ending_of(s)};
    if (mp_drain_run(drain, &goal) == MP_DRAIN_ENDED &&
        atomic_load(&drain->tail->written) >= drain->state.generation)
        mp_files_remove_tail(&s->files);
    mp_os_unmap(drain->tail, sizeof(mp_tail));
}

static void finish_if_orphaned(sweep *s)
{
    mp_files *files = &s->files;
    int tail = open_own_file(files->private_path, O_RDONLY);
    if (tail >= 0 && lock_if_orphaned(tail) && is_pointed_to(s)) {
        files->tail_fd = mp_files_reopen_tail(files, tail);
        files->fd = open_own_file(files->path, O_RDWR);
        mp_files_identify(files);
        if (files->fd >= 0)
            drain_to_end(s);
        mp_os_close(files->fd);
        mp_os_close(files->tail_fd);
    }
    mp_os_close(tail);
}

void mp_finish_orphans(const mp_files *own, const mp_orphan_search *search)
{
    sweep *s = own->private_path[0] ? mp_os_map(sizeof *s, -1) : NULL;
    if (!s)
        return;
    s->search = search;
    s->capture_directory = copy_directory(s->files.path, own->path);
    s->tail_directory = copy_directory(s->files.private_path, own->private_path);
    int directory = mp_os_open(s->files.private_path, O_RDONLY | O_DIRECTORY, 0);
    for (long size;
         (size = syscall(SYS_getdents64, directory, s->listing, sizeof s->listing)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(s->listing + at);
            if (name_files(s, entry->d_name))
                finish_if_orphaned(s);
            at += entry->d_reclen;
        }
    }
    mp_os_close(directory);
    mp_os_unmap(s, sizeof *s);
}
