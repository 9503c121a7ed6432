/* mpmerge: joins captures by copying their records, or cuts a smaller capture out of them. */
#include "libreport/text.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/mpmerge/cut.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: mpmerge FILE... -o OUT [OPTIONS]\n"
    "\n"
    "Joins captures into one, on one timeline. A record that several inputs hold counts once.\n"
    "No FILE, or -, is standard input.\n"
    "\n"
    "  -o, --output=OUT    the capture to write; - is standard output\n"
    "  -f, --force         replace OUT if it exists\n"
    "      --compress=C    lz4, zlib (smaller) or none; by default, records are copied as they "
    "are\n"
    "      --from=T        keep only what happens from this time on, and the blocks live then\n"
    "      --to=T          keep only what happens before this time\n"
    "      --pid=N[,N...]  keep only these processes\n"
    "      --strict        exit with 1 if an input is unfinished or records a loss\n"
    "  -v, --verbose       say what was written\n"
    "  -h, --help          show this help\n"
    "  -V, --version       show the version\n"
    "\n"
    "T is 12.5, 250ms, 2m30s, 01:30, an ISO 8601 date and time, or the name of a mark.\n"
    "\n"
    "Exit status: 0 done; 1 see --strict; 2 usage or I/O error; 3 an input is corrupt, and all\n"
    "that is readable was written; 4 an input is not a capture that this version can read.\n"
    "\n"
    "Examples:\n"
    "  mpmerge worker*.bin -o all.bin\n"
    "  mpmerge all.bin --from=9m --to=10m --compress=zlib -o spike.bin\n";

typedef struct {
    output_request output;
    mp_writer_options writing;
    cut_request cut;
    bool strict, verbose;
} settings;

static bool parse_codec(const char *name, mp_codec *codec)
{
    *codec = strcmp(name, "lz4") == 0    ? MP_CODEC_LZ4
             : strcmp(name, "zlib") == 0 ? MP_CODEC_ZLIB
             : strcmp(name, "none") == 0 ? MP_CODEC_NONE
                                         : MP_CODEC_DEFAULT;
    return *codec != MP_CODEC_DEFAULT;
}

static int parse_arguments(int argc, char **argv, settings *wish)
{
    enum { COMPRESS = 256, FROM, TO, PID, STRICT };
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"compress", required_argument, NULL, COMPRESS},
                                            {"from", required_argument, NULL, FROM},
                                            {"to", required_argument, NULL, TO},
                                            {"pid", required_argument, NULL, PID},
                                            {"strict", no_argument, NULL, STRICT},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":o:fvhV", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            wish->output.path = optarg;
            break;
        case 'f':
            wish->output.force = true;
            break;
        case COMPRESS:
            if (!parse_codec(optarg, &wish->writing.codec))
                return cli_usage_error("--compress takes lz4, zlib or none, not '%s'", optarg);
            break;
        case FROM:
            wish->cut.from = optarg;
            break;
        case TO:
            wish->cut.to = optarg;
            break;
        case PID:
            if (!cut_add_pids(&wish->cut, optarg))
                return EXIT_USAGE;
            break;
        case STRICT:
            wish->strict = true;
            break;
        case 'v':
            wish->verbose = true;
            break;
        default:
            return cli_other_option(option, argv);
        }
    }
    wish->output.inputs = argv + optind;
    wish->output.input_count = (size_t)(argc - optind);
    return wish->output.path ? KEEP_GOING : cli_usage_error("name the output with -o");
}

static int write_output(mp_reader *reader, const settings *wish, size_t *streams)
{
    /* Only decoding finds the gaps that the writer itself recorded. */
    progress_begin("checking", NULL);
    if (wish->strict && mp_reader_verify(reader) != MP_OK)
        return inputs_failed(reader);
    progress_begin("merging", NULL);
    if (wish->cut.from || wish->cut.to || wish->cut.pid_count)
        return cut_write(reader, &wish->cut, &wish->writing, streams);
    *streams = mp_reader_stream_count(reader);
    return inputs_copy(reader, &wish->writing);
}

static int merge(const settings *wish)
{
    if (output_open(&wish->output) < 0)
        return EXIT_USAGE;
    mp_reader *reader;
    size_t streams = 0;
    int code = inputs_open(wish->output.inputs, wish->output.input_count, false, &reader);
    if (code == EXIT_DONE)
        code = write_output(reader, wish, &streams);
    if (code == EXIT_DONE && !output_commit())
        code = EXIT_USAGE;
    if (code == EXIT_DONE) {
        code = inputs_verdict(reader, wish->strict);
        size_t files = mp_reader_input_count(reader);
        if (wish->verbose)
            cli_say("%s: wrote %s: %s stream%s from %s file%s", output_name(),
                    text_bytes(output_size()).text, text_count(streams).text, text_plural(streams),
                    text_count(files).text, text_plural(files));
    }
    output_discard();
    mp_reader_free(reader);
    return code;
}

int main(int argc, char **argv)
{
    cli_start("mpmerge", usage);
    settings wish = {.output.binary = true, .writing.writer = "mpmerge " MP_VERSION};
    int code = parse_arguments(argc, argv, &wish);
    if (code == KEEP_GOING)
        code = cli_finish(merge(&wish));
    free(wish.cut.pids);
    return code;
}
