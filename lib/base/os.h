/* System calls for code that may run inside malloc. They bypass the C library's wrappers, which
 * are cancellation points and which the preload library and others interpose. Failure is -1 or
 * NULL with errno set, unless stated. */
#ifndef MP_BASE_OS_H
#define MP_BASE_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Programs are profiled only on these processors. Elsewhere just the tools run this, and calls that
 * take an offset differ from one processor to the next. */
#if defined __LP64__ && (defined __x86_64__ || defined __aarch64__)
#define MP_RAW_OFFSETS 1
#else
#define MP_RAW_OFFSETS 0
#endif

enum { MP_PROC_PATH_MAX = 64, MP_DECIMAL_MAX = 21 };

/* The descriptor closes on exec. */
int mp_os_open(const char *path, int flags, unsigned mode);
void mp_os_close(int fd);

/* Reads until the buffer is full or the file ends, and returns how much that was. */
size_t mp_os_read_at(int fd, void *buffer, size_t size, uint64_t offset);

/* As pwrite, ftruncate, and fallocate with FALLOC_FL_KEEP_SIZE. */
long mp_os_pwrite(int fd, const void *data, size_t size, uint64_t offset);
int mp_os_truncate(int fd, uint64_t size);
int mp_os_reserve(int fd, uint64_t offset, size_t size);

/* Reads at most size - 1 bytes, ends them with a 0, and returns their count. */
size_t mp_os_read_text(const char *path, char *text, size_t size);

/* Shared memory of a file, or zeroed private memory if fd is -1. */
void *mp_os_map(size_t size, int fd);
void mp_os_unmap(void *address, size_t size);

/* The preload library sets these before it maps anything. Elsewhere they are NULL. */
typedef struct {
    /* Takes the place of mmap, to keep memory out of the host's mlockall. */
    void *(*map)(size_t size, int flags, int fd);
    /* Is told after each mapping is made, and with size 0 before one is removed. */
    void (*note)(const void *start, size_t size);
} mp_os_mapping_hooks;

extern __attribute__((visibility("hidden"))) mp_os_mapping_hooks mp_os_mappings;

#if MP_RAW_OFFSETS
/* As mmap, for reading and writing from offset 0. */
static inline void *mp_os_mmap(size_t size, int flags, int fd)
{
    if (mp_os_mappings.map)
        return mp_os_mappings.map(size, flags, fd);
    return (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0L);
}
#endif

static inline void mp_os_note_mapping(const void *start, size_t size)
{
    if (mp_os_mappings.note)
        mp_os_mappings.note(start, size);
}

/* No process has this directory in /proc. */
#define MP_NOT_IN_PROC UINT32_MAX

/* The number under which /proc shows the process or thread that has this id here, or
 * MP_NOT_IN_PROC. The two differ where /proc belongs to an outer pid namespace, as under "unshare
 * --pid". */
uint32_t mp_proc_id(uint32_t pid);

/* "/proc/ID/NAME", or "/proc/self/NAME" for id 0. Returns `path`. */
char *mp_proc_path(char path[MP_PROC_PATH_MAX], uint32_t proc_id, const char *name);

/* Writes the digits and a 0, and returns the place of that 0. */
char *mp_put_decimal(char *out, uint64_t value);

/* Reads digits, and sets *end to the first other character if `end` is not NULL. */
uint64_t mp_parse_decimal(const char *text, const char **end);

#endif
