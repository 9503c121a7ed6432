/* Preloaded into a tool, fails its Nth allocation, read or write.
 *
 * FAULT_KIND is "allocation", "read" or "write", and FAULT_AT is N. With FAULT_LASTS, every later
 * one fails too. With FAULT_SIGNAL, that signal is raised instead. A fault that fires creates the
 * file FAULT_MARK. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *failing_kind;
static long countdown;

/* The dynamic loader and the sanitizers have started by now, so only the tool's calls count. */
__attribute__((constructor)) static void arm(void)
{
    const char *at = getenv("FAULT_AT");
    countdown = at ? strtol(at, NULL, 10) : 0;
    failing_kind = getenv("FAULT_KIND");
}

static bool fails(const char *kind, int error)
{
    if (!failing_kind || strcmp(kind, failing_kind) != 0 || --countdown > 0)
        return false;
    if (!getenv("FAULT_LASTS"))
        failing_kind = NULL;
    const char *mark = getenv("FAULT_MARK"), *number = getenv("FAULT_SIGNAL");
    if (mark)
        close(open(mark, O_WRONLY | O_CREAT, 0600));
    if (number) {
        raise((int)strtol(number, NULL, 10));
        return false;
    }
    errno = error;
    return true;
}

#define FORWARD(name, ...)                                  \
    static __typeof__(name) *next;                          \
    if (!next)                                              \
        next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name); \
    return next(__VA_ARGS__)

void *malloc(size_t size)
{
    if (fails("allocation", ENOMEM))
        return NULL;
    FORWARD(malloc, size);
}

void *calloc(size_t count, size_t size)
{
    if (fails("allocation", ENOMEM))
        return NULL;
    FORWARD(calloc, count, size);
}

void *realloc(void *block, size_t size)
{
    if (size && fails("allocation", ENOMEM))
        return NULL;
    FORWARD(realloc, block, size);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    if (fails("read", EIO))
        return -1;
    FORWARD(read, fd, buffer, size);
}

ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset)
{
    if (fails("read", EIO))
        return -1;
    FORWARD(pread64, fd, buffer, size, offset);
}

ssize_t write(int fd, const void *data, size_t size)
{
    if (fd != STDERR_FILENO && fails("write", ENOSPC))
        return -1;
    FORWARD(write, fd, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    if (fails("write", ENOSPC))
        return -1;
    FORWARD(pwrite64, fd, data, size, offset);
}

int fsync(int fd)
{
    if (fails("write", ENOSPC))
        return -1;
    FORWARD(fsync, fd);
}
