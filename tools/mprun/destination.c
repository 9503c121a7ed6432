#include "tools/mprun/destination.h"

#include "libfmt/tail/recover.h"
#include "libreport/memory_file.h"
#include "libreport/text.h"
#include "tools/common/cli.h"
#include "tools/common/siblings.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *destination_short_path(const char *path)
{
    static char here[PATH_MAX];
    if (!here[0] && !getcwd(here, sizeof here))
        return path;
    size_t length = strlen(here);
    bool is_below = strncmp(path, here, length) == 0 && path[length] == '/';
    return is_below && path[length + 1] != '-' ? path + length + 1 : path;
}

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
            cli_say("%s: %s; choose another output", destination_short_path(path), strerror(errno));
            return false;
        }
        close(opened);
    }
    if (*fd >= 0 && (options->settings.rotate_size || options->settings.rotate_time)) {
        cli_say("--rotate needs files, and this output is a stream; leave one of them out");
        return false;
    }
    return *fd < 0 || check_descriptor(*fd);
}

/* False if it is still being written. */
static bool remove_capture(const char *path)
{
    char tail[PATH_MAX + sizeof MP_TAIL_SUFFIX];
    snprintf(tail, sizeof tail, "%s%s", path, MP_TAIL_SUFFIX);
    mp_tail_condition condition = mp_tail_inspect(tail).condition;
    if (condition == MP_TAIL_LIVE)
        return false;
    /* The first release's may be a link to a tail on a local file system. */
    char named[PATH_MAX];
    mp_pointer_follow(tail, named);
    char *target = condition == MP_TAIL_ORPHANED ? realpath(named, NULL) : NULL;
    if (target)
        unlink(target);
    free(target);
    unlink(tail);
    unlink(path);
    return true;
}

/* Left alone, the earlier run's workers would be merged with this one's by the same glob. */
static void remove_if_of_run(void *origin, const char *sibling)
{
    if (siblings_origin(sibling) == *(uint64_t *)origin)
        remove_capture(sibling);
}

static bool replace(const char *path)
{
    uint64_t origin = siblings_origin(path);
    if (!remove_capture(path)) {
        cli_say("%s: a running program is still writing it; choose another name",
                destination_short_path(path));
        return false;
    }
    if (origin)
        siblings_visit(path, remove_if_of_run, &origin);
    return true;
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

bool destination_clear(const char *path, bool force)
{
    if (is_standard_output(path)) {
        cli_say("%s: the program's own output goes there; choose another name, or use --output-fd",
                destination_short_path(path));
        return false;
    }
    if (force && !replace(path))
        return false;
    const char *shown = destination_short_path(path);
    char tail[PATH_MAX + sizeof MP_TAIL_SUFFIX];
    snprintf(tail, sizeof tail, "%s%s", path, MP_TAIL_SUFFIX);
    struct stat status;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int error = errno;
    if (fd >= 0) {
        close(fd);
        unlink(path);
        if (lstat(tail, &status) != 0)
            return true;
        cli_say("%s%s is left from an earlier run; add -f to replace it", shown, MP_TAIL_SUFFIX);
    } else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        cli_say("%s: is a directory; name a file in it", shown);
    } else if (error == EEXIST && !force) {
        cli_say("%s: already exists; add -f to replace it, or choose another name with -o", shown);
    } else {
        cli_say("%s: cannot write: %s; choose another place with -o", shown,
                strerror(error == EEXIST ? EACCES : error));
    }
    return false;
}

/* Whether run*.bin would also match such a file as run2.bin. */
static bool has_namesakes(const char *pinned)
{
    const char *extension = mp_extension(pinned);
    int stem = (int)(extension - pinned);
    char pattern[PATH_MAX + 1];
    snprintf(pattern, sizeof pattern, "%.*s[!.]*%s", stem, pinned, extension);
    glob_t matches = {0};
    bool found = *extension && glob(pattern, GLOB_NOSORT, NULL, &matches) == 0;
    globfree(&matches);
    return found;
}

char *destination_glob(const char *pinned)
{
    mp_buffer text = {0};
    FILE *out = mp_memory_file_open(&text);
    if (!out)
        return NULL;
    pinned = destination_short_path(pinned);
    /* run.*bin is exact, but less familiar. */
    const char *extension = mp_extension(pinned) + has_namesakes(pinned);
    char literal[PATH_MAX];
    size_t length = 0;
    bool starred = false;
    for (const char *at = pinned;; at++) {
        bool varies = at[0] == '%' && at[1] != '%';
        if (varies || at == extension || !*at) {
            literal[length] = 0;
            if (length)
                text_write(out, TEXT_SHELL, literal);
            if ((varies || at == extension) && (length || !starred))
                starred = fputc('*', out) != EOF;
            length = 0;
        }
        if (!*at)
            break;
        at += *at == '%';
        if (!varies)
            literal[length++] = *at;
    }
    fputc('\0', out);
    if (mp_memory_file_close(out))
        return (char *)text.items;
    free(text.items);
    return NULL;
}
