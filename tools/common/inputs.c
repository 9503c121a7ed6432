#include "tools/common/inputs.h"

#include "lib/diagnose/complaint.h"
#include "lib/diagnose/finding.h"
#include "lib/diagnose/tail_search.h"
#include "libfmt/evidence.h"
#include "tools/common/cli.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"

#include <malloc.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

static bool is_standard_input(const char *name)
{
    return strcmp(name, "-") == 0;
}

bool inputs_wanted(char *const *names, size_t count, size_t index)
{
    if (is_standard_input(names[index])) {
        while (index--) {
            if (is_standard_input(names[index]))
                return false;
        }
        return true;
    }
    if (!mp_name_is_tail(names, count, index))
        return true;
    for (size_t i = 0; i < count; i++) {
        if (!mp_name_is_tail(names, count, i)) {
            cli_say("%s: skipped: it is the tail of a capture", names[index]);
            return false;
        }
    }
    return true;
}

bool inputs_is_keyboard(const char *name)
{
    bool keyboard = is_standard_input(name) && isatty(STDIN_FILENO);
    if (keyboard)
        cli_usage_error("name a capture, or pipe one in");
    return keyboard;
}

mp_status inputs_new_reader(bool use_index, mp_reader **reader)
{
    mp_status status = mp_reader_new(
        &(mp_reader_options){.use_index = use_index, .progress = progress_update}, reader);
    /* An arena for each thread would take 64 MiB of an address space that may be capped. */
    mallopt(M_ARENA_MAX, 1);
    cpu_set_t allowed;
    if (status == MP_OK && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        mp_reader_use_threads(*reader, (unsigned)CPU_COUNT(&allowed));
    return status;
}

mp_status inputs_add(mp_reader *reader, const char *name)
{
    bool standard = is_standard_input(name);
    progress_begin("reading", standard ? STANDARD_INPUT_NAME : name);
    mp_status status = standard ? mp_reader_add_fd(reader, STDIN_FILENO, STANDARD_INPUT_NAME)
                                : mp_reader_add_path(reader, name);
    progress_end();
    return status;
}

int inputs_failed(const mp_reader *reader)
{
    size_t input;
    mp_error error = mp_reader_error(reader, &input);
    mp_complaint complaint;
    mp_complain_of_reader(&complaint, reader);
    cli_say("%s", complaint.text);
    return input < mp_reader_input_count(reader) ? cli_exit_code(error.status) : EXIT_USAGE;
}

static int add_or_say(mp_reader *reader, const char *name)
{
    if (inputs_is_keyboard(name))
        return EXIT_USAGE;
    return inputs_add(reader, name) == MP_OK ? EXIT_DONE : inputs_failed(reader);
}

int inputs_open(char *const *names, size_t count, bool use_index, mp_reader **reader)
{
    if (inputs_new_reader(use_index, reader) != MP_OK)
        return cli_out_of_memory();
    int worst = count ? EXIT_DONE : add_or_say(*reader, "-");
    for (size_t i = 0; i < count && mp_reader_error(*reader, NULL).status != MP_NOMEM; i++) {
        int code = inputs_wanted(names, count, i) ? add_or_say(*reader, names[i]) : EXIT_DONE;
        worst = MP_HIGHER(worst, code);
    }
    if (worst == EXIT_DONE && mp_reader_start(*reader) != MP_OK)
        worst = inputs_failed(*reader);
    if (worst != EXIT_DONE) {
        mp_reader_free(*reader);
        *reader = NULL;
    }
    return worst;
}

int inputs_copy(mp_reader *reader, const mp_writer_options *options)
{
    mp_sink sink = output_sink();
    if (mp_merge(reader, options, &sink) == MP_OK)
        return EXIT_DONE;
    return output_errno() ? output_failed(output_errno()) : inputs_failed(reader);
}

static int judge(mp_reader *reader, size_t index, bool strict)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    mp_complaint complaint;
    for (int part = 0; part < MP_COMPLAINT_PARTS; part++)
        if (mp_complain_of_input(&complaint, reader, index, part))
            cli_say("%s", complaint.text);
    if (mp_refuses(input->verdict.status))
        return cli_exit_code(input->verdict.status);
    if (input->after_healing.status == MP_CORRUPT)
        return EXIT_CORRUPT;
    if (strict && !input->lossless && input->after_healing.status != MP_TRUNCATED)
        cli_say("%s: valid, but events are missing from it; to learn more, run: mpcheck %s",
                input->name, mp_command_word_of(input->name).text);
    return strict && !input->lossless ? EXIT_INCOMPLETE : EXIT_DONE;
}

int inputs_verdict(mp_reader *reader, bool strict)
{
    int worst = EXIT_DONE;
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        int code = judge(reader, i, strict);
        worst = MP_HIGHER(worst, code);
    }
    return worst;
}

/* An input may prove unsupported only now, and would then be left out of the output. */
int inputs_verify(mp_reader *reader)
{
    progress_begin("checking", NULL);
    if (mp_reader_verify(reader) != MP_OK)
        return inputs_failed(reader);
    for (size_t i = 0; i < mp_reader_input_count(reader); i++)
        if (mp_refuses(mp_reader_input(reader, i)->verdict.status))
            return inputs_verdict(reader, false);
    return EXIT_DONE;
}
