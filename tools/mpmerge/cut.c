#include "tools/mpmerge/cut.h"

#include "lib/edit/excerpt.h"
#include "libfmt/times.h"
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/mpmerge/writing.h"

#include <inttypes.h>

static int choose_streams(const mp_reader *reader, const cut_request *cut, bool *wanted)
{
    for (size_t p = 0; p < cut->pids.count; p++) {
        bool found = false;
        for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
            if (mp_reader_stream(reader, i)->header.pid == cut->pids.items[p])
                wanted[i] = found = true;
        }
        if (!found) {
            cli_say("no process in the input has pid %" PRIu32 "; mpreport lists them",
                    cut->pids.items[p]);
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
                         const mp_writer_options *options, const mp_sink *sink, size_t *streams)
{
    mp_writer *writer = NULL;
    mp_status status = mp_writer_new(options, sink, &writer);
    if (status == MP_OK)
        status = mp_excerpt(reader, range, writer, streams);
    if (status != MP_OK || *streams)
        return writing_end(writer, reader, status);
    mp_writer_free(writer);
    return say_range_is_empty(reader, range->wanted);
}

int cut_write(mp_reader *reader, const cut_request *cut, const mp_writer_options *options,
              const mp_sink *sink, size_t *streams)
{
    mp_excerpt_range range = {.only_new = cut->only_new};
    int code = flags_range(reader, cut->from, cut->to, &range.from, &range.to);
    if (code != EXIT_DONE)
        return code;
    if (range.from == range.to)
        return cli_usage_error("--from must be earlier than --to");

    bool *wanted = calloc(mp_reader_stream_count(reader) + 1, sizeof *wanted);
    if (!wanted)
        return cli_out_of_memory();
    range.wanted = cut->pids.count ? wanted : NULL;
    code = choose_streams(reader, cut, wanted);
    if (code == EXIT_DONE)
        code = write_excerpt(reader, &range, options, sink, streams);
    free(wanted);
    return code;
}
