#include "tools/common/flags.h"

#include "lib/base/quantities.h"
#include "libfmt/times.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

int flags_ids(const char *flag, char *list, mp_ids *ids)
{
    for (const char *text; (text = strsep(&list, ","));) {
        char *end;
        unsigned long long id = strtoull(text, &end, 10);
        if (*text < '0' || *text > '9' || *end || id > UINT32_MAX)
            return cli_usage_error("%s: '%s' is not an id, such as 4242", flag, text);
        if (!MP_APPEND(*ids))
            return cli_out_of_memory();
        ids->items[ids->count - 1] = (uint32_t)id;
    }
    return EXIT_DONE;
}

int flags_size(const char *flag, const char *text, uint64_t *size)
{
    if (mp_parse_size(text, size))
        return EXIT_DONE;
    return cli_usage_error("%s: '%s' is not a size, such as 4096, 512K or 1.5GiB", flag, text);
}

int flags_parity(const char *text, uint64_t *percent)
{
    if (mp_parse_parity(text, percent))
        return EXIT_DONE;
    return cli_usage_error("--parity: '%s' is not " MP_PARITY_EXPECTED, text);
}

int flags_directory(const char *flag, const char *path)
{
    struct stat file;
    int cause = stat(path, &file) != 0 ? errno : S_ISDIR(file.st_mode) ? 0 : ENOTDIR;
    return cause ? cli_usage_error("%s: %s: %s", flag, path, strerror(cause)) : EXIT_DONE;
}

int flags_time(mp_reader *reader, const char *flag, const char *text, uint64_t *time)
{
    mp_status status = text ? mp_time_resolve(reader, text, time) : MP_OK;
    if (status == MP_END)
        return cli_usage_error("%s: '%s' is no time or mark; try " MP_TIME_EXAMPLES, flag, text);
    return status == MP_OK ? EXIT_DONE : inputs_failed(reader);
}

int flags_range(mp_reader *reader, const char *from_text, const char *to_text, uint64_t *from,
                uint64_t *to)
{
    *from = 0;
    *to = UINT64_MAX;
    int code = flags_time(reader, "--from", from_text, from);
    if (code == EXIT_DONE)
        code = flags_time(reader, "--to", to_text, to);
    if (code == EXIT_DONE && *from > *to)
        return cli_usage_error("--from %s is later than --to %s", from_text, to_text);
    return code;
}
