#include "lib/tail/time_namespace.h"

#include "lib/base/os.h"

#include <string.h>
#include <sys/stat.h>

/* A line is a clock's name, signed seconds and nanoseconds. Returns where it ends. */
static const char *parse_line(const char *text, int64_t *offset)
{
    text += strcspn(text, " ");
    text += strspn(text, " ");
    bool negative = *text == '-';
    int64_t seconds = (int64_t)mp_parse_decimal(text + negative, &text);
    int64_t nanoseconds = (int64_t)mp_parse_decimal(text + strspn(text, " "), &text);
    *offset = (negative ? -seconds : seconds) * 1000000000 + nanoseconds;
    return text;
}

/* The file is about the namespace that children will get, which unshare makes another one. */
static bool children_share_namespace(void)
{
    struct stat own, children;
    return stat("/proc/self/ns/time", &own) == 0 &&
           stat("/proc/self/ns/time_for_children", &children) == 0 && own.st_ino == children.st_ino;
}

bool mp_time_offsets_read(mp_time_offsets *offsets)
{
    char text[128];
    mp_time_offsets listed;
    *offsets = (mp_time_offsets){0};
    if (!mp_os_read_text("/proc/self/timens_offsets", text, sizeof text))
        return false;
    parse_line(parse_line(text, &listed.monotonic), &listed.boot);
    if ((listed.monotonic || listed.boot) && !children_share_namespace())
        return false;
    *offsets = listed;
    return true;
}
