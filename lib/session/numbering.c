#include "lib/session/numbering.h"

#include "lib/base/os.h"
#include "lib/tail/pointer.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

/* Too large for a small thread stack. */
static char second[PATH_MAX], third[PATH_MAX];
static _Alignas(struct dirent64) char entries[16 << 10];

/* 0 unless the name is `before`, a number, `after` and the tail's suffix. */
static uint64_t number_in(const char *name, const char *before, const char *after)
{
    const char *rest;
    if (strncmp(name, before, strlen(before)) != 0)
        return 0;
    uint64_t number = mp_parse_decimal(name + strlen(before), &rest);
    bool fits = strncmp(rest, after, strlen(after)) == 0 &&
                strcmp(rest + strlen(after), MP_TAIL_SUFFIX) == 0;
    return fits ? number : 0;
}

unsigned mp_last_attempt_with_tail(const char *pinned, const mp_name_facts *facts, unsigned limit)
{
    if (!mp_capture_name(second, pinned, facts, 2) || !mp_capture_name(third, pinned, facts, 3))
        return 0;
    /* The two names differ only in the number. */
    size_t at = 0;
    while (second[at] == third[at])
        at++;
    second[at] = 0;
    const char *before = strrchr(second, '/') + 1, *after = second + at + 1;
    third[before - second] = 0;

    unsigned last = 0;
    int fd = mp_os_open(third, O_RDONLY | O_DIRECTORY, 0);
    for (long size; fd >= 0 && (size = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0;) {
        for (long offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(entries + offset);
            uint64_t number = number_in(entry->d_name, before, after);
            if (number >= 2 && number > last && number < limit)
                last = (unsigned)number;
            offset += entry->d_reclen;
        }
    }
    mp_os_close(fd);
    return last;
}
