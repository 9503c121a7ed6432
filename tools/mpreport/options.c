#include "tools/mpreport/options.h"

#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/mpreport/usage.h"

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
        result = option == OPERAND ? add_operand(request, optarg)
                                   : mp_request_set(request, flag_of(option), optarg);
    }
    for (int i = optind; result == MP_OK && i < argc; i++)
        result = mp_request_add_input(request, argv[i]);
    if (result == MP_OK)
        result = mp_request_settle(request);
    *status = flags_outcome(result, &request->complaint, NULL);
    return result == MP_OK;
}
