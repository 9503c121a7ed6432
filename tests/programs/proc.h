/* What /proc says of a process, given as its number or "self". Nothing here allocates. */
#ifndef MP_TESTS_PROC_H
#define MP_TESTS_PROC_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static inline bool read_proc(const char *process, const char *file, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/%s", process, file);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    text[length > 0 ? length : 0] = 0;
    return length > 0;
}

/* The letter that ps shows for its main thread. It is 'Z' once that has ended, reaped or not. */
static inline int state_of(const char *process)
{
    char text[128];
    return read_proc(process, "stat", text, sizeof text) ? strrchr(text, ')')[2] : 'Z';
}

#endif
