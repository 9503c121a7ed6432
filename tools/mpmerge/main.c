/* mpmerge: joins captures by copying their records, or cuts a smaller capture out of them. */
#include "lib/base/text.h"
#include "libfmt/codecs.h"
#include "libfmt/rules.h"
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/mpmerge/cut.h"
#include "tools/mpmerge/naming.h"
#include "tools/mpmerge/writing.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: mpmerge FILE... -o OUT [OPTIONS]\n"
    "\n"
    "Joins captures into one, on one timeline. A record that several inputs hold counts once,\n"
    "and damaged copies of one capture heal each other. No FILE, or -, is standard input.\n"
    "\n"
    "It checks every hash, which finds all damage, but decodes no events: a record that was\n"
    "written wrong is copied as it is. --strict and --compress decode, and leave it out.\n"
    "\n"
    "  -o, --output=OUT    the capture to write; - is standard output\n"
    "  -f, --force         replace OUT if it exists\n"
    "      --compress=C    lz4, zstd (smallest), zlib or none; by default, records stay as they "
    "are\n"
    "      --parity=N      spend N percent on parity, which heals damage; default 3, or 0 for "
    "none\n"
    "      --from=T        keep only what happens from this time on, and the blocks live then\n"
    "      --only-new      with --from, leave those blocks out, as if recording began then\n"
    "      --to=T          keep only what happens before this time\n"
    "      --pid=N[,N...]  keep only these processes\n"
    "      --embed-symbols store the names of native frames, so that OUT needs no binaries\n"
    "      --redact        replace every name, path and command line, for a public report\n"
    "      --debug-dir=DIR look for debug files in DIR too; may be repeated\n"
    "      --sysroot=DIR   look for the profiled machine's files under DIR\n"
    "      --strict        exit with 1 if an input is unfinished or records a loss\n"
    "  -v, --verbose       say what was written\n"
    "  -h, --help          show this help\n"
    "  -V, --version       show the version\n"
    "\n"
    "T is 12.5, 250ms, 2m30s, 01:30, an ISO 8601 date and time, or the name of a mark.\n"
    "\n"
    "Exit status: 0 done; 1 see --strict; 2 usage or I/O error; 3 an input is corrupt beyond\n"
    "healing, and all that is readable was written; 4 an input is not a capture that this version\n"
    "can read.\n"
    "\n"
    "Examples:\n"
    "  mpmerge worker*.bin -o all.bin\n"
    "  mpmerge all.bin --from=9m --to=10m --compress=zstd -o spike.bin\n"
    "  mpmerge all.bin --redact -o public.bin\n";

typedef struct {
    output_request output;
    mp_writer_options writing;
    cut_request cut;
    mp_resolver_options search;
    MP_VECTOR(const char *) debug_dirs;
    bool embed, redact, strict, verbose;
} merge_options;

static bool parse_codec(const char *name, mp_codec *codec)
{
    *codec = mp_codec_named(name);
    return *codec != MP_CODEC_DEFAULT;
}

enum { COMPRESS = 256, PARITY, FROM, ONLY_NEW, TO, PID, EMBED, REDACT, DEBUG_DIR, SYSROOT, STRICT };

/* False if the option is not one of this tool's own. */
static bool set_switch(merge_options *wish, int option)
{
    bool *flag = option == 'f'        ? &wish->output.force
                 : option == 'v'      ? &wish->verbose
                 : option == ONLY_NEW ? &wish->cut.only_new
                 : option == EMBED    ? &wish->embed
                 : option == REDACT   ? &wish->redact
                 : option == STRICT   ? &wish->strict
                                      : NULL;
    if (flag)
        *flag = true;
    return flag != NULL;
}

static int set_value(merge_options *wish, int option, char *value)
{
    switch (option) {
    case COMPRESS:
        if (!parse_codec(value, &wish->writing.codec))
            return cli_usage_error("--compress takes lz4, zstd, zlib or none, not '%s'", value);
        return EXIT_DONE;
    case PARITY:
        return flags_parity(value, &wish->writing.parity);
    case FROM:
        wish->cut.from = value;
        return EXIT_DONE;
    case TO:
        wish->cut.to = value;
        return EXIT_DONE;
    case PID:
        return flags_ids("--pid", value, &wish->cut.pids);
    case DEBUG_DIR:
        if (!MP_APPEND(wish->debug_dirs))
            return cli_out_of_memory();
        wish->debug_dirs.items[wish->search.debug_dir_count++] = value;
        wish->search.debug_dirs = wish->debug_dirs.items;
        return flags_directory("--debug-dir", value);
    case SYSROOT:
        wish->search.sysroot = value;
        return flags_directory("--sysroot", value);
    default:
        wish->output.path = value;
        return EXIT_DONE;
    }
}

static int parse_arguments(int argc, char **argv, merge_options *wish)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"compress", required_argument, NULL, COMPRESS},
                                            {"parity", required_argument, NULL, PARITY},
                                            {"from", required_argument, NULL, FROM},
                                            {"only-new", no_argument, NULL, ONLY_NEW},
                                            {"to", required_argument, NULL, TO},
                                            {"pid", required_argument, NULL, PID},
                                            {"embed-symbols", no_argument, NULL, EMBED},
                                            {"redact", no_argument, NULL, REDACT},
                                            {"debug-dir", required_argument, NULL, DEBUG_DIR},
                                            {"sysroot", required_argument, NULL, SYSROOT},
                                            {"strict", no_argument, NULL, STRICT},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":o:fvhV", options, NULL)) != -1;) {
        if (set_switch(wish, option))
            continue;
        if (option < COMPRESS && option != 'o')
            return cli_other_option(option, argv);
        int code = set_value(wish, option, optarg);
        if (code != EXIT_DONE)
            return code;
    }
    if ((wish->search.sysroot || wish->search.debug_dir_count) && !wish->embed && !wish->redact)
        return cli_usage_error("--debug-dir and --sysroot are for --embed-symbols and --redact");
    if (wish->cut.only_new && !wish->cut.from)
        return cli_usage_error("--only-new needs --from");
    wish->output.inputs = argv + optind;
    wish->output.input_count = (size_t)(argc - optind);
    return wish->output.path ? KEEP_GOING : cli_usage_error("name the output with -o");
}

/* Redacting embeds the aliases of all names, so it takes the place of embedding. */
static int write_whole(mp_reader *reader, const merge_options *wish)
{
    if (wish->redact)
        return naming_redact(reader, &wish->search, &wish->writing);
    if (wish->embed)
        return naming_embed(reader, &wish->search, &wish->writing);
    return inputs_copy(reader, &wish->writing);
}

static int write_cut_with_names(mp_reader *reader, const merge_options *wish, size_t *streams)
{
    int fd = -1, code = writing_open_scratch(&fd);
    mp_sink sink = mp_fd_sink(&fd);
    mp_reader *cut = NULL;
    mp_writer_options plainly = wish->writing;
    plainly.parity = 0;
    if (code == EXIT_DONE)
        code = cut_write(reader, &wish->cut, &plainly, &sink, streams);
    if (code == EXIT_DONE)
        code = writing_read_scratch(fd, &cut);
    if (code == EXIT_DONE)
        code = write_whole(cut, wish);
    mp_reader_free(cut);
    if (fd >= 0)
        close(fd);
    return code;
}

static int write_output(mp_reader *reader, const merge_options *wish, size_t *streams)
{
    /* Only decoding finds the gaps that the writer itself recorded. */
    bool decodes = wish->strict || wish->writing.codec != MP_CODEC_DEFAULT;
    int code = decodes ? inputs_verify(reader) : EXIT_DONE;
    if (code != EXIT_DONE)
        return code;
    progress_begin("merging", NULL);
    if (!wish->cut.from && !wish->cut.to && !wish->cut.pids.count) {
        *streams = mp_reader_stream_count(reader);
        return write_whole(reader, wish);
    }
    if (wish->embed || wish->redact)
        return write_cut_with_names(reader, wish, streams);
    mp_sink sink = output_sink();
    return cut_write(reader, &wish->cut, &wish->writing, &sink, streams);
}

static int merge(const merge_options *wish)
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
                    mp_text_bytes(output_size()).text, mp_text_count(streams).text,
                    mp_text_plural(streams), mp_text_count(files).text, mp_text_plural(files));
    }
    output_discard();
    mp_reader_free(reader);
    return code;
}

int main(int argc, char **argv)
{
    cli_start("mpmerge", usage);
    merge_options wish = {.output.binary = true,
                          .writing = {.writer = "mpmerge " MP_VERSION, .parity = MP_PARITY_DEFAULT},
                          .search.warn = cli_warn};
    int code = parse_arguments(argc, argv, &wish);
    if (code == KEEP_GOING)
        code = cli_finish(merge(&wish));
    free(wish.cut.pids.items);
    free(wish.debug_dirs.items);
    return code;
}
