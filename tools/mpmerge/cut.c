#include "tools/mpmerge/cut.h"

#include "libreport/excerpt.h"
#include "libreport/times.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

bool cut_add_pids(cut_request *cut, const char *list)
{
    for (const char *next = list;;) {
        char *end;
        unsigned long long pid = strtoull(next, &end, 10);
        if (!isdigit((unsigned char)*next) || pid > UINT32_MAX || (*end && *end != ',')) {
            cli_usage_error("--pid takes process ids such as 812,813, not '%s'", list);
            return false;
        }
        uint32_t *pids = realloc(cut->pids, (cut->pid_count + 1) * sizeof *pids);
        if (!pids) {
            cli_out_of_memory();
            return false;
        }
        cut->pids = pids;
        pids[cut->pid_count++] = (uint32_t)pid;
        if (!*end)
            return true;
        next = end + 1;
    }
}

static int resolve_time(mp_reader *reader, const char *flag, const char *text, uint64_t *time)
{
    mp_status status = text ? mp_time_resolve(reader, text, time) : MP_OK;
    if (status == MP_END)
        return cli_usage_error("%s: '%s' is no time; try " MP_TIME_EXAMPLES, flag, text);
    return status == MP_OK ? EXIT_DONE : inputs_failed(reader);
}

static int choose_streams(const mp_reader *reader, const cut_request *cut, bool *wanted)
{
    for (size_t p = 0; p < cut->pid_count; p++) {
        bool found = false;
        for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
            if (mp_reader_stream(reader, i)->header.pid == cut->pids[p])
                wanted[i] = found = true;
        }
        if (!found) {
            cli_say("no process in the input has pid %" PRIu32 "; mpreport lists them",
                    cut->pids[p]);
            return EXIT_USAGE;
        }
    }
    return EXIT_DONE;
}

static int say_range_is_empty(const mp_reader *reader, const bool *wanted)
{
    uint64_t first = UINT64_MAX, last = 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        if (wanted && !wanted[i])
            continue;
        first = stream->first_time < first ? stream->first_time : first;
        last = stream->ending.time > last ? stream->ending.time : last;
    }
    if (first > last) {
        cli_say("the input holds no process, so there is nothing to cut");
        return EXIT_USAGE;
    }
    char from[MP_TIME_TEXT_SIZE], to[MP_TIME_TEXT_SIZE];
    mp_time_seconds(from, first, mp_reader_origin(reader), mp_time_decimals(reader));
    mp_time_seconds(to, last, mp_reader_origin(reader), mp_time_decimals(reader));
    cli_say("nothing ran in that range; choose one between %s and %s", from, to);
    return EXIT_USAGE;
}

static int write_excerpt(mp_reader *reader, const mp_excerpt_range *range,
                         const mp_writer_options *options, size_t *streams)
{
    mp_sink sink = output_sink();
    mp_writer *writer = NULL;
    mp_status status = mp_writer_new(options, &sink, &writer);
    if (status == MP_OK)
        status = mp_excerpt(reader, range, writer, streams);
    if (status == MP_OK && *streams)
        status = mp_writer_finish(writer);
    mp_status writing = writer ? mp_writer_error(writer).status : MP_OK;
    mp_writer_free(writer);

    if (status == MP_OK)
        return *streams ? EXIT_DONE : say_range_is_empty(reader, range->wanted);
    if (output_errno())
        return output_failed(output_errno());
    if (status == MP_NOMEM)
        return cli_out_of_memory();
    if (writing == MP_OK)
        return inputs_failed(reader);
    cli_say("the excerpt cannot be stored (%s); merge without cutting", mp_status_name(writing));
    return cli_exit_code(writing);
}

int cut_write(mp_reader *reader, const cut_request *cut, const mp_writer_options *options,
              size_t *streams)
{
    mp_excerpt_range range = {.to = UINT64_MAX};
    int code = resolve_time(reader, "--from", cut->from, &range.from);
    if (code == EXIT_DONE)
        code = resolve_time(reader, "--to", cut->to, &range.to);
    if (code != EXIT_DONE)
        return code;
    if (range.from >= range.to)
        return cli_usage_error("--from must be earlier than --to");

    bool *wanted = calloc(mp_reader_stream_count(reader) + 1, sizeof *wanted);
    if (!wanted)
        return cli_out_of_memory();
    range.wanted = cut->pid_count ? wanted : NULL;
    code = choose_streams(reader, cut, wanted);
    if (code == EXIT_DONE)
        code = write_excerpt(reader, &range, options, streams);
    free(wanted);
    return code;
}
