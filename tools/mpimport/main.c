/* mpimport: converts a capture of memray or heaptrack. */
#include "lib/base/text.h"
#include "lib/diagnose/finding.h"
#include "lib/import/import.h"
#include "lib/symbols/resolver.h"
#include "libfmt/input_file.h"
#include "libfmt/recognise.h"
#include "libfmt/record.h"
#include "libfmt/times.h"
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/mpimport/binaries.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: mpimport [FILE] -o OUT [OPTIONS]\n"
    "\n"
    "Converts a capture of memray (1.12 to 1.20) or heaptrack into one that the other tools read.\n"
    "FILE may be compressed with zstd, LZ4 or gzip. No FILE, or -, is standard input.\n"
    "\n"
    "  -o, --output=OUT  the capture to write; - is standard output\n"
    "  -f, --force       replace OUT if it exists\n"
    "      --parity=N    spend N percent on parity, which heals damage; default 3, or 0 for none\n"
    "      --start=T     when a heaptrack capture began, which it does not record: an ISO 8601\n"
    "                    date and time, or a delay such as 2.5s after those that have none\n"
    "      --strict      exit with 1 if FILE is cut\n"
    "  -v, --verbose     say what was written\n"
    "  -h, --help        show this help\n"
    "  -V, --version     show the version\n"
    "\n"
    "Exit status: 0 done; 1 see --strict; 2 usage or I/O error; 3 FILE is damaged, and all that\n"
    "precedes the damage was written; 4 FILE is not of a kind that can be imported.\n"
    "\n"
    "Examples:\n"
    "  mpimport memray-server.812.bin -o server.bin\n"
    "  mpimport heaptrack.server.812.zst -o server.bin\n";

typedef struct {
    char *path;
    output_request output;
    uint64_t start, parity;
    bool has_start, strict, verbose;
} import_options;

typedef struct {
    const char *name;
    mp_file_pool files;
    mp_file file;
} input;

static int parse_arguments(int argc, char **argv, import_options *wish)
{
    enum { START = 256, PARITY, STRICT };
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"start", required_argument, NULL, START},
                                            {"strict", no_argument, NULL, STRICT},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {"parity", required_argument, NULL, PARITY},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":o:fvhV", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            wish->output.path = optarg;
            break;
        case 'f':
            wish->output.force = true;
            break;
        case START:
            wish->has_start = mp_time_parse(optarg, 0, &wish->start);
            if (!wish->has_start)
                return cli_usage_error(
                    "--start takes a time such as 2025-03-01T14:00:00Z or 2.5s, not '%s'", optarg);
            break;
        case PARITY:
            if (flags_parity(optarg, &wish->parity) != EXIT_DONE)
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
    if (argc - optind > 1)
        return cli_usage_error("import one file at a time, then join them with mpmerge");
    wish->output.inputs = argv + optind;
    wish->output.input_count = (size_t)(argc - optind);
    wish->path = optind < argc && strcmp(argv[optind], "-") != 0 ? argv[optind] : NULL;
    if (!wish->path && isatty(STDIN_FILENO))
        return cli_usage_error("name the file to import");
    return wish->output.path ? KEEP_GOING : cli_usage_error("name the output with -o");
}

static int read_input(void *context, void *buffer, size_t size, uint64_t offset)
{
    input *in = context;
    return mp_file_read(&in->files, &in->file, buffer, size, offset);
}

static int unreadable(const input *in, int error)
{
    if (error == ENOMEM)
        return cli_out_of_memory();
    if (error == ESTALE)
        cli_say("%s: it changed while it was read; try again, or work on a copy", in->name);
    else if (in->files.has_spool || in->file.wrapper)
        cli_say("%s: %s; it needs a temporary copy, so set TMPDIR to a place with room", in->name,
                strerror(error));
    else
        cli_say("%s: %s", in->name, strerror(error));
    return EXIT_USAGE;
}

static int refuse_stranger(input *in)
{
    uint8_t start[MP_RECOGNISED_BYTES] = {0};
    size_t size = (size_t)MP_LOWER(sizeof start, in->file.size);
    int error = read_input(in, start, size, 0);
    if (error)
        return unreadable(in, error);
    mp_foreign format = mp_recognise_foreign(start, size);
    if (memcmp(start, MP_SIGNATURE, sizeof MP_SIGNATURE - 1) == 0)
        cli_say("%s: it needs no import; read it with mpreport", in->name);
    else if (in->file.wrapper_status != MP_OK && !size)
        cli_say("%s: it is cut or damaged before anything can be unpacked; copy it again",
                in->name);
    else if (format)
        cli_say("%s: it is a file of another kind (%s); name a capture of memray or heaptrack",
                in->name, mp_foreign_name(format));
    else
        cli_say("%s: it is %s; name a capture of memray or heaptrack", in->name,
                size ? "of no known kind" : "empty");
    return EXIT_UNSUPPORTED;
}

static int refuse(input *in, mp_status status, const mp_import_report *report)
{
    if (status == MP_NOMEM)
        return cli_out_of_memory();
    if (status == MP_IO)
        return output_errno() ? output_failed(output_errno()) : unreadable(in, report->sys_errno);
    if (status == MP_NOT_CAPTURE)
        return refuse_stranger(in);
    cli_say("%s: %s; %s", in->name, *report->cause ? report->cause : mp_status_name(status),
            report->advice ? report->advice : "nothing was written");
    return cli_exit_code(status);
}

static int conclude(const input *in, const import_options *wish, mp_status status,
                    const mp_import_report *report)
{
    if (status != MP_OK)
        cli_say("%s: %s%s; imported its first %s event%s (%s) as a cut stream", in->name,
                in->file.wrapper ? "unpacked, " : "", report->cause,
                mp_text_count(report->events).text, mp_text_plural(report->events),
                mp_text_duration(report->duration).text);
    if (report->left_open)
        cli_say("%s: memray never closed it, as after os._exit or a kill; all that it holds is "
                "imported, but if the process still runs, import it again later",
                in->name);
    if (wish->has_start && report->has_own_start)
        cli_say("%s: it records its own start, so --start was not used", in->name);
    if (wish->verbose)
        cli_say("%s: wrote %s: %s event%s over %s, from %s", output_name(),
                mp_text_bytes(output_size()).text, mp_text_count(report->events).text,
                mp_text_plural(report->events), mp_text_duration(report->duration).text,
                report->source);
    if (in->file.wrapper_status == MP_TRUNCATED && status == MP_OK)
        cli_say("%s: its compression is cut after the last event; nothing is lost", in->name);
    if (status == MP_CORRUPT)
        return EXIT_CORRUPT;
    return wish->strict && status != MP_OK ? EXIT_INCOMPLETE : EXIT_DONE;
}

static int convert(input *in, const import_options *wish)
{
    mp_resolver *resolver;
    if (mp_resolver_new(NULL, &resolver) != MP_OK)
        return cli_out_of_memory();
    mp_import_options options = {.writer = "mpimport " MP_VERSION,
                                 .start = wish->start,
                                 .parity = wish->parity,
                                 .damaged_wrapper = in->file.wrapper_status == MP_CORRUPT,
                                 .identify = binaries_identify,
                                 .name_function = binaries_name_function,
                                 .is_system_module = binaries_is_system_module,
                                 .progress = progress_update,
                                 .context = resolver};
    mp_source source = {read_input, in, in->file.size};
    mp_sink sink = output_sink();
    mp_import_report report;
    progress_begin("importing", in->name);
    mp_status status = mp_import(&source, &options, &sink, &report);
    progress_end();
    mp_resolver_free(resolver);
    if (!report.written)
        return refuse(in, status, &report);
    return output_commit() ? conclude(in, wish, status, &report) : EXIT_USAGE;
}

static int import(const import_options *wish)
{
    if (output_open(&wish->output) < 0)
        return EXIT_USAGE;
    static const mp_allocator allocator;
    input in = {.name = wish->path ? wish->path : STANDARD_INPUT_NAME,
                .files = {.allocator = &allocator, .takes_foreign = true}};
    int error = wish->path ? mp_file_open_path(&in.files, &in.file, wish->path)
                           : mp_file_open_fd(&in.files, &in.file, STDIN_FILENO);
    int code = error ? unreadable(&in, error) : convert(&in, wish);
    mp_file_pool_close(&in.files);
    output_discard();
    return code;
}

int main(int argc, char **argv)
{
    cli_start("mpimport", usage);
    import_options wish = {.output.binary = true, .parity = MP_PARITY_DEFAULT};
    int code = parse_arguments(argc, argv, &wish);
    return code == KEEP_GOING ? cli_finish(import(&wish)) : code;
}
