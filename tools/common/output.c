/* The bytes go to a hidden file beside the output, which gets its name once it is synced. What is
 * not a regular file (standard output, a device, a named pipe) is written directly. */
#include "tools/common/output.h"

#include "lib/base/memory.h"
#include "tools/common/cli.h"
#include "tools/common/permissions.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mp/writer.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGXCPU};

static struct {
    const char *name; /* for messages */
    char path[PATH_MAX], temporary[PATH_MAX];
    volatile sig_atomic_t has_temporary;
    bool force, is_stdout;
    int fd, write_errno;
    uint64_t size, started;
    size_t gathered; /* of the size, and not yet written */
} output = {.fd = -1};

static void remove_and_end(int number)
{
    if (output.has_temporary)
        unlink(output.temporary);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_ending_signals(sigset_t *caught)
{
    sigemptyset(caught);
    for (size_t i = 0; i < sizeof ending_signals / sizeof *ending_signals; i++) {
        struct sigaction action;
        /* A signal that was ignored, as under nohup, stays so. */
        if (sigaction(ending_signals[i], NULL, &action) != 0 || action.sa_handler == SIG_IGN)
            continue;
        action = (struct sigaction){.sa_handler = remove_and_end};
        sigaction(ending_signals[i], &action, NULL);
        sigaddset(caught, ending_signals[i]);
    }
}

static const char *input_name(const output_request *request, size_t index)
{
    return request->input_count ? request->inputs[index] : "-";
}

static bool names_file(const char *name, const struct stat *file)
{
    struct stat named;
    int failed = strcmp(name, "-") == 0 ? fstat(STDIN_FILENO, &named) : stat(name, &named);
    return !failed && named.st_dev == file->st_dev && named.st_ino == file->st_ino;
}

static bool is_input(const output_request *request, const struct stat *file)
{
    if (!S_ISREG(file->st_mode))
        return false;
    for (size_t i = 0; i < MP_HIGHER(request->input_count, 1); i++)
        if (names_file(input_name(request, i), file))
            return true;
    return request->tail &&
           (names_file(request->tail, file) || names_file(request->tail_pointer, file));
}

/* Without the memory for this, the file stays private. */
static void set_permissions(const output_request *request, int fd)
{
    size_t count = 1 + MP_HIGHER(request->input_count, 1);
    const char **sources = calloc(count, sizeof *sources);
    if (!sources)
        return;
    sources[0] = output.path;
    for (size_t i = 1; i < count; i++)
        sources[i] = input_name(request, i - 1);
    permissions_inherit(fd, output.temporary, sources, count);
    free(sources);
}

static int directory_length(void)
{
    const char *slash = strrchr(output.path, '/');
    return slash ? (int)(slash + 1 - output.path) : 0;
}

static int create_temporary(const output_request *request, bool replaces)
{
    const char *path = request->path;
    /* Replace the file that a symbolic link names, and keep the link. */
    if (replaces && !realpath(path, output.path))
        return -1;
    if ((!replaces && snprintf(output.path, PATH_MAX, "%s", path) >= PATH_MAX) ||
        snprintf(output.temporary, PATH_MAX, "%.*s.mp-XXXXXX", directory_length(), output.path) >=
            PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    sigset_t caught, before;
    catch_ending_signals(&caught);
    sigprocmask(SIG_BLOCK, &caught, &before);
    int fd = mkostemp(output.temporary, O_CLOEXEC);
    output.has_temporary = fd >= 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (fd >= 0)
        set_permissions(request, fd);
    return fd;
}

static void say_it_exists(void)
{
    cli_say("%s: already exists; add -f to replace it", output.name);
}

int output_failed(int sys_errno)
{
    const char *advice = "";
    if (sys_errno == ENOSPC || sys_errno == EDQUOT)
        advice = "; free some space, or write to another disk";
    else if (sys_errno == EFBIG)
        advice = "; raise `ulimit -f`, or write to another disk";
    cli_say("%s: cannot write: %s%s", output.name, strerror(sys_errno), advice);
    return EXIT_USAGE;
}

int output_open(const output_request *request)
{
    bool standard = strcmp(request->path, "-") == 0 || strcmp(request->path, "/dev/stdout") == 0;
    output.name = standard ? "standard output" : request->path;
    output.is_stdout = standard;
    output.force = request->force;
    struct stat file;
    bool exists = (standard ? fstat(STDOUT_FILENO, &file) : stat(request->path, &file)) == 0;
    if (!exists && (errno != ENOENT || !*request->path)) {
        output_failed(errno);
        return -1;
    }
    if (exists && is_input(request, &file)) {
        cli_say("%s: is also an input; choose another output", output.name);
        return -1;
    }
    if (exists && !standard && S_ISREG(file.st_mode) && !request->force) {
        say_it_exists();
        return -1;
    }
    if (standard)
        output.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (exists && !S_ISREG(file.st_mode))
        output.fd = open(request->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    else
        output.fd = create_temporary(request, exists);
    if (output.fd < 0) {
        output_failed(errno);
    } else if (request->binary && isatty(output.fd)) {
        cli_say("%s: is a terminal, and the output is binary; name a file with -o", output.name);
        output_discard();
    }
    return output.fd;
}

const char *output_name(void)
{
    return output.name;
}

bool output_is_stdout(void)
{
    return output.is_stdout;
}

/* The disk then works while we do, and leaves less for fsync, which reports any failure. Only the
 * latest part stays cached: reusing its pages is quicker than finding new ones. */
static void start_writeback(void)
{
    enum { STEP = 8 << 20, CACHED = 128 << 20 };
    for (; output.has_temporary && output.size - output.started >= STEP; output.started += STEP) {
        (void)sync_file_range(output.fd, (off_t)output.started, STEP, SYNC_FILE_RANGE_WRITE);
        if (output.started >= CACHED)
            (void)posix_fadvise(output.fd, (off_t)output.started - CACHED, STEP,
                                POSIX_FADV_DONTNEED);
    }
}

static void write_now(const void *data, size_t size)
{
    mp_sink file = mp_fd_sink(&output.fd);
    if (!output.write_errno)
        output.write_errno = file.write(file.context, data, size);
}

/* Large, aligned writes let the kernel cache a file in large pages, at a third of the cost. */
static uint8_t block[1 << 20];

bool output_flush(void)
{
    write_now(block, output.gathered);
    output.gathered = 0;
    start_writeback();
    return !output.write_errno;
}

static int write_counted(void *context, const void *data, size_t size)
{
    (void)context;
    if (!output.has_temporary) {
        output.size += size;
        write_now(data, size);
        return output.write_errno;
    }
    for (size_t done = 0, part; done < size; done += part) {
        part = MP_LOWER(size - done, sizeof block - output.gathered);
        memcpy(block + output.gathered, (const uint8_t *)data + done, part);
        output.size += part;
        if ((output.gathered += part) == sizeof block)
            output_flush();
    }
    return output.write_errno;
}

mp_sink output_sink(void)
{
    return (mp_sink){.write = write_counted};
}

uint64_t output_size(void)
{
    return output.size;
}

int output_errno(void)
{
    return output.write_errno;
}

bool output_can_be_redone(void)
{
    return output.has_temporary;
}

void output_take_over(bool accept)
{
    off_t size = accept || ftruncate(output.fd, 0) == 0 ? lseek(output.fd, 0, SEEK_END) : -1;
    output.write_errno = size < 0 ? errno : 0;
    output.size = output.started = size < 0 ? 0 : (uint64_t)size;
}

static bool move_into_place(void)
{
    if (output.force)
        return rename(output.temporary, output.path) == 0;
    if (renameat2(AT_FDCWD, output.temporary, AT_FDCWD, output.path, RENAME_NOREPLACE) == 0)
        return true;
    /* Network file systems lack that flag, and some lack hard links too. */
    if (errno != EEXIST && link(output.temporary, output.path) == 0) {
        unlink(output.temporary);
        return true;
    }
    return errno != EEXIST && rename(output.temporary, output.path) == 0;
}

/* Makes the new name last. The file is whole either way, so a failure is not reported. */
static void sync_directory(void)
{
    output.path[directory_length()] = '\0';
    int fd = open(*output.path ? output.path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

bool output_commit(void)
{
    bool done = output_flush();
    errno = output.write_errno;
    done = done && (!output.has_temporary || fsync(output.fd) == 0 || errno == EINVAL);
    if (done) {
        done = close(output.fd) == 0;
        output.fd = -1;
    }
    if (done && output.has_temporary && (done = move_into_place())) {
        output.has_temporary = false;
        sync_directory();
    }
    if (!done && errno == EEXIST)
        say_it_exists();
    else if (!done)
        output_failed(errno);
    output_discard();
    return done;
}

void output_discard(void)
{
    if (output.fd >= 0)
        close(output.fd);
    output.fd = -1;
    if (output.has_temporary)
        unlink(output.temporary);
    output.has_temporary = false;
}
