#include "tools/mpreport/options.h"

#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/mpreport/usage.h"
#include "tools/mpreport/wording.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

enum { OPERAND = 1, FIRST_FLAG = 256 };

#define LONG_OPTION(code, name, has_value) \
    {name, (has_value) ? required_argument : no_argument, NULL, FIRST_FLAG + MP_FLAG_##code},
static const struct option long_options[] = {
    MP_REQUEST_FLAGS(LONG_OPTION){"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0}};

static mp_status add_operand(mp_request *request, char *text)
{
    /* After the first operand, a file of that name comes before a view. */
    if (!request->view && mp_view_named(text) &&
        (!request->inputs.count || access(text, F_OK) != 0)) {
        request->view = mp_view_named(text);
        return MP_OK;
    }
    if (!request->view && !request->inputs.count && !strpbrk(text, "./-") &&
        access(text, F_OK) != 0 && errno == ENOENT)
        return mp_complain(&request->complaint, "%s: no such view or file", text);
    return mp_request_add_input(request, text);
}

static mp_request_flag flag_of(int option)
{
    return option == 'o'   ? MP_FLAG_OUTPUT
           : option == 'f' ? MP_FLAG_FORCE
                           : (mp_request_flag)(option - FIRST_FLAG);
}

/* A page repeats these in the commands that it suggests. */
static int note_wording(mp_wording *wording, mp_request_flag flag, const char *value)
{
    switch (flag) {
    case MP_FLAG_PID:
    case MP_FLAG_TID:
    case MP_FLAG_FUNCTION:
    case MP_FLAG_SKIP:
    case MP_FLAG_MINE:
    case MP_FLAG_SUPPRESSIONS:
    case MP_FLAG_INTERPRETER_FRAMES:
    case MP_FLAG_DEBUG_DIR:
    case MP_FLAG_SYSROOT:
        return wording_add_option(&wording->filters, long_options[flag].name, value);
    case MP_FLAG_FROM:
    case MP_FLAG_TO:
    case MP_FLAG_AT:
    case MP_FLAG_MEASURE:
    case MP_FLAG_MEMORY:
    case MP_FLAG_BY:
    case MP_FLAG_SORT:
        return wording_add_option(&wording->question, long_options[flag].name, value);
    default:
        return EXIT_DONE;
    }
}

static int note_inputs(mp_request *request)
{
    mp_sentences *words = &request->query.wording.inputs;
    int code = EXIT_DONE;
    for (size_t i = 0; !code && i < request->inputs.count; i++) {
        if (i && i == request->first_run_inputs && request->inputs.count > 2)
            code = wording_add_option(words, "vs", NULL);
        code = code ? code : wording_add_file(words, request->inputs.items[i]);
    }
    return code;
}

bool report_options_parse(int argc, char **argv, mp_request *request, int *status)
{
    cli_start("mpreport", report_usage);
    mp_request_begin(request, mp_format_named("text"));
    mp_status result = MP_OK;
    /* The leading - keeps files in order with --vs. */
    for (int option; result == MP_OK &&
                     (option = getopt_long(argc, argv, "-:o:fhV", long_options, NULL)) > 0;) {
        if (option < FIRST_FLAG && strchr("hV:?", option)) {
            *status = cli_other_option(option, argv);
            return false;
        }
        *status = option == OPERAND
                      ? EXIT_DONE
                      : note_wording(&request->query.wording, flag_of(option), optarg);
        if (*status != EXIT_DONE)
            return false;
        result = option == OPERAND ? add_operand(request, optarg)
                                   : mp_request_set(request, flag_of(option), optarg);
    }
    for (int i = optind; result == MP_OK && i < argc; i++)
        result = mp_request_add_input(request, argv[i]);
    if (result == MP_OK)
        result = mp_request_settle(request);
    *status = flags_outcome(result, &request->complaint, NULL);
    if (result == MP_OK && request->format->needs_history)
        *status = note_inputs(request);
    return result == MP_OK && *status == EXIT_DONE;
}

void report_options_free(mp_request *request)
{
    wording_free(&request->query.wording);
    mp_request_free(request);
}
