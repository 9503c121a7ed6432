/* mprepair: writes a valid capture from all that is intact or heals in a damaged one and its tail.
 */
#include "lib/base/text.h"
#include "lib/diagnose/contents.h"
#include "lib/diagnose/healing.h"
#include "lib/diagnose/refusal.h"
#include "lib/diagnose/tail_search.h"
#include "libfmt/evidence.h"
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"
#include "tools/common/print.h"
#include "tools/common/progress.h"
#include "tools/mprepair/head_start.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: mprepair FILE -o OUT [OPTIONS]\n"
    "\n"
    "Writes a valid capture with every record of FILE that is intact or can be healed, and a gap\n"
    "for what is lost. If the process was killed, adds the events that it left in FILE.tail.\n"
    "Neither file is changed. No FILE, or -, is standard input.\n"
    "\n"
    "  -o, --output=OUT  the capture to write; - is standard output\n"
    "  -f, --force       replace OUT if it exists\n"
    "      --parity=N    spend N percent of OUT on parity; default 3, or 0 for none\n"
    "      --truncate    heal nothing, and keep only what comes before the first damage\n"
    "      --strict      exit with 1 if anything was lost\n"
    "  -q, --quiet       do not say what was kept and lost\n"
    "  -h, --help        show this help\n"
    "  -V, --version     show the version\n"
    "\n"
    "Exit status: 0 OUT was written; 1 see --strict; 2 usage or I/O error; 3 nothing to salvage;\n"
    "4 FILE is not a capture that this version can read.\n"
    "\n"
    "Example:\n"
    "  mprepair worker.bin -o fixed.bin\n";

typedef struct {
    char *input;
    output_request output;
    uint64_t parity;
    bool truncate, strict, quiet;
} repair_options;

typedef struct {
    const repair_options *wish;
    mp_reader *reader;
    mp_found_tail tail;
    mp_buffer folded;
    bool tail_is_past_damage;
    mp_contents kept;
    mp_writer_options writing;
    head_start early;
} repair;

static int parse_arguments(int argc, char **argv, repair_options *wish)
{
    enum { TRUNCATE = 256, PARITY, STRICT };
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"truncate", no_argument, NULL, TRUNCATE},
                                            {"strict", no_argument, NULL, STRICT},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {"parity", required_argument, NULL, PARITY},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":o:fqhV", options, NULL)) != -1;) {
        if (option == 'o')
            wish->output.path = optarg;
        else if (option == 'f')
            wish->output.force = true;
        else if (option == TRUNCATE)
            wish->truncate = true;
        else if (option == STRICT)
            wish->strict = true;
        else if (option == 'q')
            wish->quiet = true;
        else if (option != PARITY)
            return cli_other_option(option, argv);
        else if (flags_parity(optarg, &wish->parity) != EXIT_DONE)
            return EXIT_USAGE;
    }
    if (!wish->output.path)
        return cli_usage_error("name the output with -o");
    size_t count = (size_t)(argc - optind);
    for (size_t i = 0; i < count; i++) {
        if (!inputs_wanted(argv + optind, count, i))
            continue;
        if (wish->input && strcmp(wish->input, argv[optind + (int)i]) != 0)
            return cli_usage_error("repair one capture at a time; mpmerge joins several");
        wish->input = argv[optind + (int)i];
    }
    wish->input = wish->input ? wish->input : "-";
    return inputs_is_keyboard(wish->input) ? EXIT_USAGE : KEEP_GOING;
}

static int recover_tail(repair *job)
{
    mp_tail_assess(job->reader, 0, &job->tail);
    if (job->tail.state != TAIL_ORPHANED)
        return EXIT_DONE;
    job->tail_is_past_damage =
        job->wish->truncate && mp_reader_input(job->reader, 0)->verdict.status == MP_CORRUPT;
    if (job->tail_is_past_damage)
        return EXIT_DONE;
    mp_error error = mp_tail_load(&job->tail, &job->folded);
    if (error.status == MP_NOMEM)
        return cli_out_of_memory();
    if (error.status == MP_IO) {
        cli_say("%s: cannot read: %s", job->tail.path, strerror(error.sys_errno));
        return EXIT_USAGE;
    }
    if (error.status != MP_OK || !job->folded.count) {
        job->tail.state = TAIL_UNUSABLE;
        return EXIT_DONE;
    }
    mp_status status =
        mp_reader_add_records(job->reader, job->folded.items, job->folded.count, job->tail.path);
    return status == MP_OK ? EXIT_DONE : inputs_failed(job->reader);
}

static int say_nothing_to_salvage(const repair *job)
{
    const mp_input_report *input = mp_reader_input(job->reader, 0);
    mp_check_finding found;
    if (mp_refusal_explain_text_mode(job->reader, 0, &found))
        cli_say("%s: nothing to salvage: %s; %s", input->name, found.message, found.advice);
    else if (job->wish->truncate && input->streams)
        cli_say("%s: nothing to salvage before the damage at offset %" PRIu64
                "; without --truncate, %s can be kept",
                input->name, input->verdict.offset, mp_contents_events(input->events).text);
    else
        cli_say("%s: nothing to salvage: %s", input->name,
                input->size ? "no record in it is intact" : "it is empty");
    return EXIT_CORRUPT;
}

static int gather(repair *job)
{
    if (inputs_new_reader(false, &job->reader) != MP_OK)
        return cli_out_of_memory();
    bool writes_early = !job->wish->truncate && head_start_pays(job->wish->input);
    mp_reader_check_on_add(job->reader, writes_early ? MP_CHECK_HASHES : MP_CHECK_ALL);
    mp_reader_stop_at_damage(job->reader, job->wish->truncate);
    if (inputs_add(job->reader, job->wish->input) != MP_OK)
        return inputs_failed(job->reader);
    mp_reader_stop_at_damage(job->reader, false);
    int code = recover_tail(job);
    if (code != EXIT_DONE)
        return code;
    if (mp_reader_start(job->reader) != MP_OK)
        return inputs_failed(job->reader);
    if (writes_early) {
        job->early = head_start_begin(job->reader, &job->writing);
        code = inputs_verify(job->reader);
    }
    if (code != EXIT_DONE)
        return code;
    if (mp_contents_survey(job->reader, true, progress_begin, &job->kept) != MP_OK)
        return inputs_failed(job->reader);
    /* A header alone is a true history, in which nothing has happened yet. */
    const mp_input_report *input = mp_reader_input(job->reader, 0);
    bool ruined = !input->records || input->after_healing.status == MP_CORRUPT;
    return ruined && !mp_reader_stream_count(job->reader) ? say_nothing_to_salvage(job) : EXIT_DONE;
}

static void report_tail(FILE *out, const repair *job)
{
    uint64_t own = mp_reader_input(job->reader, 0)->events;
    uint64_t added = job->kept.events - MP_LOWER(own, job->kept.events);
    if (job->tail_is_past_damage)
        print_line(out, "tail:", "%s was not used: it comes after the damage", job->tail.path);
    else if (job->tail.state == TAIL_ORPHANED && strcmp(job->tail.path, job->tail.target) != 0)
        print_line(out, "tail:", "%s gave %s of those; it and %s are no longer needed",
                   job->tail.path, mp_text_count(added).text, job->tail.target);
    else if (job->tail.state == TAIL_ORPHANED)
        print_line(out, "tail:", "%s gave %s of those; it is no longer needed", job->tail.path,
                   mp_text_count(added).text);
    else if (job->tail.state != TAIL_NONE)
        print_line(out, "tail:", "%s was not used: it %s", job->tail.path,
                   mp_tail_objection(&job->tail));
}

static void report(FILE *out, const repair *job)
{
    const mp_input_report *input = mp_reader_input(job->reader, 0);
    mp_text_write(out, MP_TEXT_TERMINAL, output_name());
    fprintf(out, ": wrote a valid capture of %s from ", mp_text_bytes(output_size()).text);
    mp_text_write(out, MP_TEXT_TERMINAL, input->name);
    fprintf(out, ", which %s %s\n", input->verdict.status == MP_OK ? "was already" : "is",
            mp_status_name(input->verdict.status));
    print_healing(out, job->reader);
    print_label(out, "kept:");
    print_amount(out, &job->kept);
    fputc('\n', out);
    report_tail(out, job);
    print_losses(out, job->reader, &job->kept);
    if (!mp_contents_lack_something(&job->kept))
        print_line(out, "lost:", "%s",
                   mp_damage_is_left(job->reader, 0) ? "no events, but perhaps some function names"
                                                     : "nothing");
    if (job->wish->truncate && input->events > job->kept.events)
        print_line(out, "note:", "--truncate left out %s intact events after offset %" PRIu64,
                   mp_text_count(input->events - job->kept.events).text,
                   mp_reader_evidence(job->reader, 0)->good_bytes);
    mp_check_finding found;
    if (input->verdict.status == MP_CORRUPT && mp_refusal_explain_text_mode(job->reader, 0, &found))
        print_line(out, "note:", "%s; %s", found.message, found.advice);
}

static int run(const repair_options *wish)
{
    char tail_path[PATH_MAX], target[PATH_MAX];
    mp_tail_locate(wish->input, tail_path);
    mp_tail_find(tail_path, target);
    output_request request = wish->output;
    request.inputs = &wish->input;
    request.input_count = 1;
    request.tail = target;
    request.tail_pointer = tail_path;
    if (output_open(&request) < 0)
        return EXIT_USAGE;
    FILE *out = output_is_stdout() ? stderr : stdout;

    repair job = {.wish = wish,
                  .writing = {.writer = "mprepair " MP_VERSION, .parity = wish->parity}};
    int code = gather(&job);
    progress_begin("writing", output_name());
    bool written = head_start_end(&job.early, code == EXIT_DONE ? job.reader : NULL);
    if (code == EXIT_DONE && !written)
        code = inputs_copy(job.reader, &job.writing);
    progress_end();
    if (code == EXIT_DONE && !output_commit())
        code = EXIT_USAGE;
    if (code == EXIT_DONE && !wish->quiet)
        report(out, &job);
    if (code == EXIT_DONE && wish->strict &&
        (mp_contents_lack_something(&job.kept) || mp_damage_is_left(job.reader, 0)))
        code = EXIT_INCOMPLETE;
    output_discard();
    mp_reader_free(job.reader);
    free(job.folded.items);
    return code;
}

int main(int argc, char **argv)
{
    cli_start("mprepair", usage);
    repair_options wish = {.output.binary = true, .parity = MP_PARITY_DEFAULT};
    int code = parse_arguments(argc, argv, &wish);
    return code == KEEP_GOING ? cli_finish(run(&wish)) : code;
}
