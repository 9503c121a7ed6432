/* mpcheck: says whether captures are whole and, if not, what happened to them. */
#include "lib/base/text.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/progress.h"
#include "tools/mpcheck/verdict.h"

#include <getopt.h>
#include <string.h>

static const char usage[] =
    "Usage: mpcheck [OPTIONS] FILE...\n"
    "\n"
    "Decodes each capture. Says whether it is whole and, if not, how much is good, the likely\n"
    "cause and what to do. No FILE, or -, is standard input.\n"
    "\n"
    "      --json     print one JSON object for each file, a line each\n"
    "      --quick    check only the hashes and the order of records\n"
    "      --heap     also replay the heap, to find an address live twice, a free of nothing or\n"
    "                 an undefined stack\n"
    "      --strict   exit with 1 also for gaps, a size cap or a write error\n"
    "  -q, --quiet    print nothing for a file that passes\n"
    "  -h, --help     show this help\n"
    "  -V, --version  show the version\n"
    "\n"
    "Exit status, of the worst file: 0 valid; 1 unfinished; 2 usage or I/O error; 3 corrupt, or\n"
    "failed --heap; 4 not a capture, unsupported, or past a limit.\n"
    "\n"
    "Example:\n"
    "  mpcheck worker*.bin\n";

typedef struct {
    mp_checkup_depth depth;
    bool json, strict, quiet;
} check_options;

static int parse_arguments(int argc, char **argv, check_options *wish)
{
    enum { JSON = 256, QUICK, HEAP, STRICT };
    static const struct option options[] = {
        {"json", no_argument, NULL, JSON},   {"quick", no_argument, NULL, QUICK},
        {"heap", no_argument, NULL, HEAP},   {"strict", no_argument, NULL, STRICT},
        {"quiet", no_argument, NULL, 'q'},   {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'}, {0}};
    for (int option; (option = getopt_long(argc, argv, ":qhV", options, NULL)) != -1;) {
        if (option == JSON)
            wish->json = true;
        else if (option == QUICK)
            wish->depth.quick = true;
        else if (option == HEAP)
            wish->depth.heap = true;
        else if (option == STRICT)
            wish->strict = true;
        else if (option == 'q')
            wish->quiet = true;
        else
            return cli_other_option(option, argv);
    }
    if (wish->depth.quick && wish->depth.heap)
        return cli_usage_error("--heap decodes every event, so it cannot be --quick");
    return KEEP_GOING;
}

static int exit_code_of(const mp_checkup *check, bool strict)
{
    int code = cli_exit_code(check->verdict.status);
    if (!check->input)
        return code;
    if (check->heap.listed_count)
        return EXIT_CORRUPT;
    return code == EXIT_DONE && strict && !check->input->complete ? EXIT_INCOMPLETE : code;
}

/* Returns the exit code, and counts the file under that of its verdict. */
static int check_file(const char *name, const check_options *wish, uint64_t tally[])
{
    static mp_checkup check;
    mp_reader *reader = NULL;
    if (inputs_new_reader(false, &reader) == MP_OK) {
        mp_reader_check_on_add(reader, wish->depth.quick ? MP_CHECK_HASHES : MP_CHECK_ALL);
        inputs_add(reader, name);
    }
    mp_checkup_run(&check, reader, strcmp(name, "-") == 0 ? STANDARD_INPUT_NAME : name, wish->depth,
                   progress_begin);
    int code = exit_code_of(&check, wish->strict);
    tally[cli_exit_code(check.verdict.status)]++;
    if (code == EXIT_USAGE) {
        const mp_check_finding *found = &check.findings[0];
        cli_say("%s: cannot read: %s%s%s", check.name, found->message, found->advice[0] ? "; " : "",
                found->advice);
    }
    if (code != EXIT_DONE || !wish->quiet) {
        if (wish->json)
            print_json(&check);
        else if (code != EXIT_USAGE)
            print_text(&check);
    }
    fflush(stdout);
    mp_reader_free(check.reader);
    return code;
}

static void print_tally(const uint64_t tally[])
{
    static const struct {
        int code;
        const char *name;
    } kinds[] = {{EXIT_DONE, "valid"},
                 {EXIT_INCOMPLETE, "unfinished"},
                 {EXIT_CORRUPT, "corrupt"},
                 {EXIT_UNSUPPORTED, "refused"},
                 {EXIT_USAGE, "not read"}};
    uint64_t total = 0;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        total += tally[kinds[i].code];
    /* Among a few files, or only good ones, nothing can be overlooked. */
    if (total < 4 || total == tally[EXIT_DONE])
        return;
    printf("%s files", mp_text_count(total).text);
    const char *separator = ": ";
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (!tally[kinds[i].code])
            continue;
        printf("%s%s %s", separator, mp_text_count(tally[kinds[i].code]).text, kinds[i].name);
        separator = ", ";
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    cli_start("mpcheck", usage);
    check_options wish = {0};
    int worst = parse_arguments(argc, argv, &wish);
    if (worst != KEEP_GOING)
        return worst;
    char *const *names = optind < argc ? argv + optind : (char *const[]){"-"};
    size_t count = optind < argc ? (size_t)(argc - optind) : 1;
    uint64_t tally[EXIT_UNSUPPORTED + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        if (!inputs_wanted(names, count, i))
            continue;
        int code = inputs_is_keyboard(names[i]) ? EXIT_USAGE : check_file(names[i], &wish, tally);
        worst = MP_HIGHER(worst, code);
    }
    if (!wish.json)
        print_tally(tally);
    return cli_finish(worst);
}
