#include "lib/diagnose/arguments.h"

#include "lib/base/quantities.h"
#include "libfmt/times.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

mp_status mp_argument_ids(mp_complaint *complaint, const char *flag, char *list, mp_ids *ids)
{
    for (const char *text; (text = strsep(&list, ","));) {
        char *end;
        unsigned long long id = strtoull(text, &end, 10);
        if (*text < '0' || *text > '9' || *end || id > UINT32_MAX)
            return mp_complain(complaint, "%s: '%s' is not an id, such as 4242", flag, text);
        if (!MP_APPEND(*ids))
            return MP_NOMEM;
        ids->items[ids->count - 1] = (uint32_t)id;
    }
    return MP_OK;
}

mp_status mp_argument_events(mp_complaint *complaint, char *list, bool types[MP_EVENT_TYPES])
{
    for (const char *name; (name = strsep(&list, ","));) {
        bool known = false, all = strcmp(name, "all") == 0;
        for (unsigned type = 0; type < MP_EVENT_TYPES; type++)
            if (mp_event_type_name(type) && (all || strcmp(name, mp_event_type_name(type)) == 0))
                known = types[type] = true;
        if (!known)
            return mp_complain(complaint, "--events: no event is called '%s'", name);
    }
    return MP_OK;
}

void mp_argument_default_events(bool types[MP_EVENT_TYPES])
{
    types[MP_EVENT_ALLOC] = types[MP_EVENT_FREE] = types[MP_EVENT_MAP] = types[MP_EVENT_UNMAP] =
        types[MP_EVENT_GAP] = true;
}

mp_status mp_argument_size(mp_complaint *complaint, const char *flag, const char *text,
                           uint64_t *size)
{
    if (mp_parse_size(text, size))
        return MP_OK;
    return mp_complain(complaint, "%s: '%s' is not a size, such as 4096, 512K or 1.5GiB", flag,
                       text);
}

mp_status mp_argument_directory(mp_complaint *complaint, const char *flag, const char *path)
{
    struct stat file;
    int cause = stat(path, &file) != 0 ? errno : S_ISDIR(file.st_mode) ? 0 : ENOTDIR;
    return cause ? mp_complain(complaint, "%s: %s: %s", flag, path, strerror(cause)) : MP_OK;
}

mp_status mp_argument_time(mp_complaint *complaint, mp_reader *reader, const char *flag,
                           const char *text, uint64_t *time)
{
    mp_status status = text ? mp_time_resolve(reader, text, time) : MP_OK;
    if (status != MP_END)
        return status;
    return mp_complain(complaint, "%s: '%s' is no time or mark; try " MP_TIME_EXAMPLES, flag, text);
}

mp_status mp_argument_range(mp_complaint *complaint, mp_reader *reader, const char *from_text,
                            const char *to_text, uint64_t *from, uint64_t *to)
{
    *from = 0;
    *to = UINT64_MAX;
    mp_status status = mp_argument_time(complaint, reader, "--from", from_text, from);
    if (status == MP_OK)
        status = mp_argument_time(complaint, reader, "--to", to_text, to);
    if (status == MP_OK && *from > *to)
        return mp_complain(complaint, "--from %s is later than --to %s", from_text, to_text);
    return status;
}
