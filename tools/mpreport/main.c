/* mpreport replays captures and says where their memory went. */
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/common/follow.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/mpreport/options.h"
#include "tools/mpreport/screen.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { NARROWEST = 20, WIDEST = 10000 };

static int open_subject(mp_request *options, size_t first, size_t count)
{
    mp_reader *reader;
    int code = inputs_open(count ? options->inputs.items + first : NULL, count, false, &reader);
    if (code != EXIT_DONE)
        return code;
    return flags_outcome(mp_request_add_subject(options, reader), &options->complaint, reader);
}

static int prepare(mp_request *options)
{
    mp_query *query = &options->query;
    mp_status status = mp_request_load_suppressions(options);
    if (status != MP_OK) {
        cli_say("%s", status == MP_NOMEM ? "out of memory" : options->complaint.text);
        return EXIT_USAGE;
    }
    size_t first = options->first_run_inputs;
    int code = first ? open_subject(options, 0, first) : EXIT_DONE;
    if (code == EXIT_DONE && !options->follow)
        code = open_subject(options, first, options->inputs.count - first);
    options->names.resolver.warn = cli_warn;
    if (code == EXIT_DONE && mp_names_new(&options->names, &query->names) != MP_OK)
        code = cli_out_of_memory();
    return code;
}

static int explain(mp_request *options, mp_status status)
{
    const mp_query *query = &options->query;
    for (size_t i = 0; i < query->subject_count; i++)
        if (mp_reader_error(query->subjects[i].reader, NULL).status == status)
            return inputs_failed(query->subjects[i].reader);
    if (status == MP_LIMIT)
        return flags_outcome(mp_request_refuse_interval(options), &options->complaint, NULL);
    return cli_out_of_memory();
}

static mp_style style_for(const mp_request *options, int fd)
{
    const char *columns = getenv("COLUMNS"), *no_colour = getenv("NO_COLOR"),
               *term = getenv("TERM");
    struct winsize window = {0};
    bool terminal = isatty(fd);
    long width = columns ? strtol(columns, NULL, 10) : 0;
    if (width <= 0 && terminal)
        width = ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    setlocale(LC_CTYPE, "");
    return (mp_style){
        .width = width > 0 ? (unsigned)MP_HIGHER(NARROWEST, MP_LOWER(width, WIDEST)) : 0,
        .colour = terminal && !(no_colour && *no_colour) && !(term && strcmp(term, "dumb") == 0),
        .unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
        .inverted = options->query.inverted,
        .whole_stacks = options->query.whole_stacks};
}

/* Standard output is checked at the end, by cli_finish. */
static int write_report(const mp_request *options, const mp_report *report, int fd)
{
    mp_style style = style_for(options, fd);
    if (strcmp(options->output, "-") == 0)
        return options->format->write(stdout, report, &style) ? EXIT_DONE : cli_out_of_memory();
    int copy = dup(fd);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    bool written = out && options->format->write(out, report, &style);
    int cause = !out || fflush(out) != 0 || ferror(out) ? errno : 0;
    if (out ? fclose(out) != 0 : copy >= 0 && close(copy) != 0)
        cause = cause ? cause : errno;
    if (!cause)
        return written ? EXIT_DONE : cli_out_of_memory();
    cli_say("%s: cannot write: %s", options->output, strerror(cause));
    return EXIT_USAGE;
}

static int conclude(const mp_request *options, const mp_report *report)
{
    char quality[MP_QUALITY_TEXT_SIZE];
    mp_quality_text(quality, report);
    fflush(stdout);
    if (!options->format->holds_notices && strcmp(quality, "complete") != 0)
        cli_say("capture: %s", quality);
    for (size_t i = 0; !options->format->holds_notices && i < report->notices.count; i++)
        cli_say("%s", report->notices.items[i]);
    for (size_t i = 0; i < report->overruns.count; i++)
        cli_say("%s", report->overruns.items[i]);
    const mp_query *query = &options->query;
    bool refused = query->strict && !query->allow_partial && report->quality[MP_QUALITY_PARTIAL];
    if (refused)
        cli_say("--strict: the capture is partial; --allow-partial accepts that");
    int code = report->overruns.count || refused ? EXIT_INCOMPLETE : EXIT_DONE;
    for (size_t i = 0; i < query->subject_count; i++) {
        int verdict = inputs_verdict(query->subjects[i].reader, query->strict);
        code = MP_HIGHER(code, verdict);
    }
    return code;
}

static int run(mp_request *options)
{
    output_request request = {.path = options->output,
                              .force = options->force,
                              .binary = options->format->binary,
                              .inputs = options->inputs.items,
                              .input_count = options->inputs.count};
    int fd = output_open(&request);
    if (fd < 0)
        return EXIT_USAGE;
    mp_report report;
    progress_begin("replaying", NULL);
    mp_status status = mp_view_report(options->view, &options->query, &report);
    if (status == MP_OK && options->format->holds_notices)
        status = mp_view_add_all(options->view, &options->query, &report);
    if (status == MP_OK && options->format->needs_history)
        status = mp_history_add(&options->query, &report);
    if (status == MP_OK && options->format->holds_addresses)
        status = mp_modules_add(&options->query, &report);
    progress_end();
    if (status == MP_OK)
        mp_format_add_notice(options->format, &report);
    if (status == MP_OK && report.failed)
        status = MP_NOMEM;
    int code = EXIT_USAGE;
    if (status == MP_MISUSE && report.notices.count)
        cli_say("%s", report.notices.items[report.notices.count - 1]);
    else
        code = status == MP_OK ? write_report(options, &report, fd) : explain(options, status);
    if (code == EXIT_DONE)
        code = output_commit() ? conclude(options, &report) : EXIT_USAGE;
    else
        output_discard();
    mp_report_free(&report);
    return code;
}

/* Once the run is over nothing is live, so the last word is what was left. */
static int show_round(mp_request *options, follower *files, mp_pass **kept)
{
    mp_query *query = &options->query;
    mp_subject *subject = &query->subjects[0];
    const mp_view *view = options->view;
    bool resumes = files->waits && files->running;
    uint64_t now = resumes ? files->settled : files->latest;
    /* Looking for a mark would take the reader from the replay. */
    int code =
        *kept ? EXIT_DONE
              : flags_range(subject->reader, options->from, NULL, &subject->from, &subject->to);
    if (code != EXIT_DONE || subject->from > now ||
        (resumes && now < mp_reader_stream(subject->reader, 0)->first_time))
        return code;
    subject->at_count = 0;
    if (files->running)
        subject->to = now + MP_HIGHER(1, mp_reader_stream(subject->reader, 0)->header.tick);
    if (query->measure == MP_MEASURE_LIVE && files->running) {
        subject->at[subject->at_count++] = now;
    } else if (query->measure == MP_MEASURE_LIVE) {
        query->measure = MP_MEASURE_LEAKED;
        view = view->any_measure ? view : mp_view_named("leaks");
    }
    bool on_screen = options->format->for_people && isatty(STDOUT_FILENO);
    if (on_screen && options->fills_screen)
        query->top = screen_rows_for_table();
    mp_report report;
    mp_status status =
        resumes ? mp_view_resume(view, query, kept, &report) : mp_view_report(view, query, &report);
    /* One line for each site, or a screen would hold only two or three. */
    bool terse = status == MP_OK && on_screen && options->fills_screen && !query->whole_stacks;
    for (size_t i = 0; terse && i < report.grid_count; i++) {
        report.grids[i].callers = false;
        for (size_t row = 0; row < report.grids[i].rows.count; row++)
            report.grids[i].rows.items[row].source = NULL;
    }
    mp_style style = style_for(options, STDOUT_FILENO);
    if (status == MP_END)
        files->must_restart = true;
    else if (status != MP_OK)
        code = explain(options, status);
    else if (on_screen ? !screen_show(options->format, &report, &style, files)
                       : !options->format->write(stdout, &report, &style))
        code = cli_out_of_memory();
    else if (!files->running)
        code = conclude(options, &report);
    mp_report_free(&report);
    return code;
}

static void forget_reader(mp_query *query, mp_pass **kept)
{
    mp_view_forget(*kept);
    *kept = NULL;
    if (query->subjects[0].reader)
        mp_names_release(query->names, query->subjects[0].reader, SIZE_MAX);
    query->subjects[0].reader = NULL;
}

/* The last report comes from a reader and a replay of its own, so it is that of the finished files
 * in whatever order their events came. */
static int follow(mp_request *options)
{
    mp_query *query = &options->query;
    follower files = {.waits = mp_view_can_resume(options->view, query)};
    mp_pass *kept = NULL;
    query->subject_count = 1;
    int code = follow_begin(&files, options->inputs.items, options->inputs.count);
    for (mp_reader *reader; code == EXIT_DONE && fflush(stdout) == 0 &&
                            (code = follow_next(&files, &reader)) == EXIT_DONE && reader;) {
        query->subjects[0].reader = reader;
        bool usable = files.fresh || (files.running && !files.must_restart);
        if (usable)
            code = show_round(options, &files, &kept);
        if (usable && !files.running)
            break;
        if (!usable || files.must_restart || !files.waits) {
            forget_reader(query, &kept);
            follow_restart(&files, files.waits);
        }
    }
    forget_reader(query, &kept);
    follow_end(&files);
    return code;
}

int main(int argc, char **argv)
{
    mp_request options;
    int code;
    if (report_options_parse(argc, argv, &options, &code) &&
        (code = prepare(&options)) == EXIT_DONE)
        code = options.follow ? follow(&options) : run(&options);
    mp_names_free(options.query.names);
    for (size_t i = 0; i < options.query.subject_count; i++)
        mp_reader_free(options.query.subjects[i].reader);
    report_options_free(&options);
    return cli_finish(code);
}
