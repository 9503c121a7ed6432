#include "tools/mprun/replace.h"

#include "lib/base/os.h"
#include "lib/diagnose/siblings.h"
#include "lib/session/naming.h"
#include "lib/tail/recover.h"
#include "tools/common/cli.h"
#include "tools/mprun/provenance.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

typedef struct {
    char path[PATH_MAX + NAME_MAX + sizeof MP_TAIL_SUFFIX + 1];
} tail_name;

static tail_name tail_of(const char *capture)
{
    tail_name tail;
    snprintf(tail.path, sizeof tail.path, "%s%s", capture, MP_TAIL_SUFFIX);
    return tail;
}

/* The file of --keep has no tail, and is locked instead. */
static bool is_being_written(const char *capture)
{
    int fd = mp_os_open(capture, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY, 0);
    bool is_locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    mp_os_close(fd);
    return is_locked || mp_tail_inspect(tail_of(capture).path).condition == MP_TAIL_LIVE;
}

/* One that a kill caught early is still empty or zeroed. The first release's may be a link. */
static bool is_tail_or_absent(const char *path)
{
    struct stat status;
    char start[PATH_MAX] = "";
    if (lstat(path, &status) != 0)
        return true;
    if (S_ISLNK(status.st_mode))
        return readlink(path, start, sizeof start - 1) > 0 &&
               fnmatch("/*/mp-[0-9]*" MP_TAIL_SUFFIX, start, 0) == 0;
    static const char zeros[sizeof MP_TAIL_SIGNATURE - 1];
    int fd = S_ISREG(status.st_mode) ? mp_os_open(path, O_RDONLY | O_NONBLOCK, 0) : -1;
    if (fd < 0)
        return false;
    mp_os_read_at(fd, start, sizeof zeros, 0);
    mp_os_close(fd);
    return memcmp(start, MP_TAIL_SIGNATURE, sizeof zeros) == 0 ||
           memcmp(start, zeros, sizeof zeros) == 0;
}

typedef struct {
    const char *path;
    provenance first;
    bool goes_on;
} earlier_run;

/* A worker's name holds its own pid, and maybe a number from 2 up. A dated copy's does not. */
static bool is_own_name(const earlier_run *run, const char *sibling, uint32_t pid)
{
    const char *rest = sibling + (mp_extension(run->path) - run->path) + 1;
    if (*rest == '0' || mp_parse_decimal(rest, &rest) != pid)
        return false;
    if (*rest == '-' && (rest[1] == '0' || mp_parse_decimal(rest + 1, &rest) < 2))
        return false;
    return strcmp(rest, mp_extension(run->path)) == 0;
}

/* The pid of the run's process that wrote the sibling, or 0. */
static uint32_t writer_of(const earlier_run *run, const char *sibling)
{
    provenance file = provenance_of(sibling);
    return file.origin && file.origin == run->first.origin && is_own_name(run, sibling, file.pid)
               ? file.pid
               : 0;
}

static void note_if_first_process_goes_on(void *context, const char *sibling)
{
    earlier_run *run = context;
    run->goes_on |= is_being_written(sibling) && writer_of(run, sibling) == run->first.pid;
}

static bool first_process_goes_on(earlier_run *run)
{
    if (run->first.pid)
        mp_siblings_visit(run->path, note_if_first_process_goes_on, run);
    return run->goes_on || is_being_written(run->path);
}

/* Returns 0 or the errno that unlink would give. */
static int check_right_to_remove(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *parent = dirname(copy);
    struct stat directory, file;
    if (lstat(path, &file) != 0)
        return 0;
    if (faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) != 0 || stat(parent, &directory) != 0)
        return errno;
    uid_t user = geteuid();
    bool owns = user == 0 || user == file.st_uid || user == directory.st_uid;
    return directory.st_mode & S_ISVTX && !owns ? EPERM : 0;
}

bool replace_check(const char *path)
{
    earlier_run run = {path, provenance_of(path), false};
    const char *shown = cli_short_path(path);
    int error = check_right_to_remove(path);
    if (run.first.kind == FILE_FOREIGN || run.first.kind == FILE_DERIVED)
        cli_say("%s: already exists and %s, which mprun never replaces; choose another name with "
                "-o, or remove it",
                shown,
                run.first.kind == FILE_FOREIGN ? "is no capture"
                                               : "is a merge or another tool's output");
    else if (first_process_goes_on(&run))
        cli_say("%s: a running program is still writing it; choose another name", shown);
    else if (!is_tail_or_absent(tail_of(path).path))
        cli_say("%s%s: is not a capture's tail; choose another name with -o, or move it", shown,
                MP_TAIL_SUFFIX);
    else if (error)
        cli_say("%s: cannot replace: %s; choose another place with -o", shown, strerror(error));
    else
        return true;
    return false;
}

static void remove_tail(const char *path)
{
    /* The first release's may be a link to a tail on a local file system. */
    char named[PATH_MAX];
    mp_tail_find(path, named);
    bool orphaned = mp_tail_inspect(named).condition == MP_TAIL_ORPHANED;
    char *target = orphaned ? realpath(named, NULL) : NULL;
    if (target)
        unlink(target);
    free(target);
    unlink(path);
}

static void remove_capture(const char *path)
{
    tail_name tail = tail_of(path);
    if (is_tail_or_absent(tail.path))
        remove_tail(tail.path);
    if (unlink(path) != 0 && errno != ENOENT)
        cli_say("%s: is left from the earlier run: %s", cli_short_path(path), strerror(errno));
}

/* Left alone, the earlier run's workers would be merged with this one's by the same glob. */
static void remove_if_of_run(void *run, const char *sibling)
{
    if (writer_of(run, sibling) && !is_being_written(sibling))
        remove_capture(sibling);
}

void replace_earlier_run(const char *path, uint64_t own_origin)
{
    earlier_run run = {path, provenance_of(path), false};
    if (run.first.kind == FILE_FOREIGN || run.first.kind == FILE_DERIVED ||
        run.first.origin == own_origin || is_being_written(path))
        return;
    remove_capture(path);
    if (run.first.origin)
        mp_siblings_visit(path, remove_if_of_run, &run);
}
