#include "lib/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

mp_os_mapping_hooks mp_os_mappings;

int mp_os_open(const char *path, int flags, unsigned mode)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY | O_LARGEFILE,
                        mode);
}

void mp_os_close(int fd)
{
    int error = errno;
    if (fd >= 0)
        syscall(SYS_close, fd);
    errno = error;
}

size_t mp_os_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
#if MP_RAW_OFFSETS
        long count = syscall(SYS_pread64, fd, (char *)buffer + done, size - done, offset + done);
#else
        long count = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));
#endif
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            break;
    }
    return done;
}

long mp_os_pwrite(int fd, const void *data, size_t size, uint64_t offset)
{
#if MP_RAW_OFFSETS
    return syscall(SYS_pwrite64, fd, data, size, offset);
#else
    return pwrite(fd, data, size, (off_t)offset);
#endif
}

int mp_os_truncate(int fd, uint64_t size)
{
#if MP_RAW_OFFSETS
    return (int)syscall(SYS_ftruncate, fd, size);
#else
    return ftruncate(fd, (off_t)size);
#endif
}

int mp_os_reserve(int fd, uint64_t offset, size_t size)
{
#if MP_RAW_OFFSETS
    return (int)syscall(SYS_fallocate, fd, FALLOC_FL_KEEP_SIZE, offset, size);
#else
    return fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
#endif
}

size_t mp_os_read_text(const char *path, char *text, size_t size)
{
    int fd = mp_os_open(path, O_RDONLY, 0);
    size_t count = fd < 0 ? 0 : mp_os_read_at(fd, text, size - 1, 0);
    mp_os_close(fd);
    text[count] = 0;
    return count;
}

void *mp_os_map(size_t size, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
#if MP_RAW_OFFSETS && !defined __SANITIZE_THREAD__
    void *address = mp_os_mmap(size, flags, fd);
#else
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
#endif
    if (address == MAP_FAILED)
        return NULL;
    mp_os_note_mapping(address, size);
    return address;
}

void mp_os_unmap(void *address, size_t size)
{
    if (!address)
        return;
    mp_os_note_mapping(address, 0);
    syscall(SYS_munmap, address, size);
}

/* A pidfd, of Linux 5.3 or for a thread 6.9, tells its number to whichever /proc is asked. */
static uint32_t outer_id(uint32_t pid)
{
    enum { OF_THREAD = O_EXCL };
    static const char label[] = "\nPid:\t";
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0 && (fd = (int)syscall(SYS_pidfd_open, pid, OF_THREAD)) < 0)
        return 0;
    char path[MP_PROC_PATH_MAX], text[256];
    mp_put_decimal(stpcpy(path, "/proc/thread-self/fdinfo/"), (uint64_t)fd);
    mp_os_read_text(path, text, sizeof text);
    mp_os_close(fd);
    const char *line = strstr(text, label);
    return line ? (uint32_t)mp_parse_decimal(line + strlen(label), NULL) : 0;
}

uint32_t mp_proc_id(uint32_t pid)
{
    char self[MP_DECIMAL_MAX] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0)
        return MP_NOT_IN_PROC;
    uint32_t own_id = (uint32_t)mp_parse_decimal(self, NULL), own_pid = (uint32_t)getpid();
    uint32_t id = own_id == own_pid ? pid : pid == own_pid ? own_id : outer_id(pid);
    return id ? id : MP_NOT_IN_PROC;
}

char *mp_proc_path(char path[MP_PROC_PATH_MAX], uint32_t proc_id, const char *name)
{
    char *end = stpcpy(path, "/proc/");
    end = proc_id ? mp_put_decimal(end, proc_id) : stpcpy(end, "self");
    stpcpy(stpcpy(end, "/"), name);
    return path;
}

char *mp_put_decimal(char *out, uint64_t value)
{
    char *end = out + 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        end++;
    *end = 0;
    for (char *digit = end; digit > out; value /= 10)
        *--digit = (char)('0' + value % 10);
    return end;
}

uint64_t mp_parse_decimal(const char *text, const char **end)
{
    uint64_t value = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        value = value * 10 + (uint64_t)(*text - '0');
    if (end)
        *end = text;
    return value;
}
