#include "tools/common/flags.h"

#include "tools/common/cli.h"
#include "tools/common/inputs.h"

int flags_outcome(mp_status status, const mp_complaint *complaint, const mp_reader *reader)
{
    if (status == MP_OK)
        return EXIT_DONE;
    if (status == MP_MISUSE)
        return cli_usage_error("%s", complaint->text);
    return status == MP_NOMEM ? cli_out_of_memory() : inputs_failed(reader);
}

int flags_ids(const char *flag, char *list, mp_ids *ids)
{
    mp_complaint complaint;
    return flags_outcome(mp_argument_ids(&complaint, flag, list, ids), &complaint, NULL);
}

int flags_events(char *list, bool types[MP_EVENT_TYPES])
{
    mp_complaint complaint;
    return flags_outcome(mp_argument_events(&complaint, list, types), &complaint, NULL);
}

int flags_size(const char *flag, const char *text, uint64_t *size)
{
    mp_complaint complaint;
    return flags_outcome(mp_argument_size(&complaint, flag, text, size), &complaint, NULL);
}

int flags_parity(const char *text, uint64_t *percent)
{
    if (mp_parse_parity(text, percent))
        return EXIT_DONE;
    return cli_usage_error("--parity: '%s' is not " MP_PARITY_EXPECTED, text);
}

int flags_directory(const char *flag, const char *path)
{
    mp_complaint complaint;
    return flags_outcome(mp_argument_directory(&complaint, flag, path), &complaint, NULL);
}

int flags_time(mp_reader *reader, const char *flag, const char *text, uint64_t *time)
{
    mp_complaint complaint;
    return flags_outcome(mp_argument_time(&complaint, reader, flag, text, time), &complaint,
                         reader);
}

int flags_range(mp_reader *reader, const char *from_text, const char *to_text, uint64_t *from,
                uint64_t *to)
{
    mp_complaint complaint;
    return flags_outcome(mp_argument_range(&complaint, reader, from_text, to_text, from, to),
                         &complaint, reader);
}
