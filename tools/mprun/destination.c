#include "tools/mprun/destination.h"

#include "lib/tail/recover.h"
#include "tools/common/cli.h"
#include "tools/mprun/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool check_descriptor(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        cli_say("descriptor %d is not open for writing; open it first, as in %d>FILE", fd, fd);
    else if (isatty(fd))
        cli_say("descriptor %d is a terminal, and a capture is binary; redirect it", fd);
    else if (fd <= STDERR_FILENO)
        cli_say("descriptor %d is the program's own; use another, as in 3>&%d", fd, fd);
    else
        return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
    return false;
}

bool destination_open_stream(const run_options *options, const mp_name_facts *facts, int *fd)
{
    char pinned[PATH_MAX];
    char path[PATH_MAX];
    struct stat status;
    *fd = options->output_fd;
    if (*fd < 0 && options->settings.output &&
        mp_template_pin(pinned, options->settings.output, options->command[0], 0) &&
        mp_capture_name(path, pinned, facts, 0) && stat(path, &status) == 0 &&
        (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))) {
        int opened = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        *fd = opened < 0 ? opened : fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (*fd < 0) {
            cli_say("%s: %s; choose another output", cli_short_path(path), strerror(errno));
            return false;
        }
        close(opened);
    }
    if (*fd >= 0 &&
        (mp_settings_rotate(&options->settings) || mp_settings_keep(&options->settings))) {
        cli_say("%s, and this output is a stream; leave one of them out",
                mp_settings_keep(&options->settings) ? "--keep needs a file"
                                                     : "--rotate needs files");
        return false;
    }
    return *fd < 0 || check_descriptor(*fd);
}

/* Such as /dev/stdout, which -f must not remove. */
static bool is_standard_output(const char *path)
{
    struct stat named, opened;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (stat(path, &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
            named.st_ino == opened.st_ino)
            return true;
    return false;
}

static bool can_create(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        cli_say("%s: cannot write: %s; choose another place with -o", cli_short_path(path),
                strerror(errno));
        return false;
    }
    close(fd);
    unlink(path);
    return true;
}

bool destination_check(const char *path, bool force)
{
    const char *shown = cli_short_path(path);
    char tail[PATH_MAX + sizeof MP_TAIL_SUFFIX];
    snprintf(tail, sizeof tail, "%s%s", path, MP_TAIL_SUFFIX);
    struct stat status;
    bool taken = lstat(path, &status) == 0, has_tail = lstat(tail, &status) == 0;
    if (is_standard_output(path)) {
        cli_say("%s: the program's own output goes there; choose another name, or use --output-fd",
                shown);
        return false;
    }
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        cli_say("%s: is a directory; name a file in it", shown);
        return false;
    }
    if (!taken && !has_tail)
        return can_create(path);
    if (!replace_check(path))
        return false;
    if (!force && taken)
        cli_say("%s: already exists; add -f to replace it, or choose another name with -o", shown);
    else if (!force)
        cli_say("%s%s is left from an earlier run; add -f to replace it", shown, MP_TAIL_SUFFIX);
    return force && (taken || can_create(path));
}
