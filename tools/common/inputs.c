#include "tools/common/inputs.h"

#include "lib/diagnose/contents.h"
#include "lib/diagnose/healing.h"
#include "lib/diagnose/refusal.h"
#include "lib/diagnose/tail_search.h"
#include "libfmt/evidence.h"
#include "tools/common/cli.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"

#include <inttypes.h>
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

static int say_refusal(mp_reader *reader, size_t input, mp_error error)
{
    mp_check_finding found;
    mp_refusal_explain(reader, input, error, &found);
    cli_say("%s: %s: %s%s%s", mp_reader_input(reader, input)->name,
            error.status == MP_IO ? "cannot read" : mp_status_name(error.status), found.message,
            found.advice[0] ? "; " : "", found.advice);
    return cli_exit_code(error.status);
}

int inputs_failed(const mp_reader *reader)
{
    size_t input;
    mp_error error = mp_reader_error(reader, &input);
    if (error.status == MP_NOMEM)
        return cli_out_of_memory();
    /* Explaining may read a few bytes more, which changes nothing that the caller can see. */
    if (input < mp_reader_input_count(reader))
        return say_refusal((mp_reader *)reader, input, error);
    cli_say("%s", error.sys_errno ? strerror(error.sys_errno) : mp_status_name(error.status));
    return EXIT_USAGE;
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

static void say_unfinished(const mp_reader *reader, size_t index)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    mp_found_tail tail;
    mp_tail_assess(reader, index, &tail);
    uint64_t news = 0;
    bool unsure =
        tail.state == TAIL_ORPHANED && mp_tail_count_new_events(reader, &tail, &news).status;
    if (news || unsure)
        cli_say("%s: unfinished: %s are still in %s; to get them, run: mprepair %s -o fixed.bin",
                input->name, news > 1 ? mp_contents_events(news).text : "events", tail.path,
                mp_command_word_of(input->name).text);
    else if (tail.state == TAIL_LIVE)
        cli_say("%s: unfinished: process %" PRIu32 " is still writing it; it has %s so far",
                input->name, tail.facts.pid, mp_contents_events(input->events).text);
    else if (!input->size)
        cli_say("%s: unfinished: it is empty", input->name);
    else
        cli_say("%s: unfinished: it breaks off after %s; to learn why, run: mpcheck %s",
                input->name, mp_contents_events(input->events).text,
                mp_command_word_of(input->name).text);
}

static void say_corrupt(const mp_reader *reader, size_t index)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    mp_found_tail tail;
    mp_tail_assess(reader, index, &tail);
    mp_command_word word = mp_command_word_of(input->name);
    if (tail.state == TAIL_ORPHANED)
        cli_say("%s: corrupt at offset %" PRIu64 " [%s], and more events may be in %s; to get "
                "them, run: mprepair %s -o fixed.bin",
                input->name, input->verdict.offset, input->verdict.rule, tail.path, word.text);
    else
        cli_say("%s: corrupt at offset %" PRIu64 " [%s]: only what is intact%s was used; to "
                "learn more, run: mpcheck %s",
                input->name, input->verdict.offset, input->verdict.rule,
                input->healed ? " or was healed" : "", word.text);
}

static int judge(mp_reader *reader, size_t index, bool strict)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    if (mp_refuses(input->verdict.status))
        return input->verdict.status == MP_NOMEM ? cli_out_of_memory()
                                                 : say_refusal(reader, index, input->verdict);
    if (input->after_healing.status == MP_CORRUPT) {
        say_corrupt(reader, index);
        return EXIT_CORRUPT;
    }
    if (input->healed)
        cli_say("%s: healed its damage at offset %" PRIu64 ": %s", input->name,
                input->verdict.offset, mp_healing_gain(reader, index).text);
    if (input->after_healing.status == MP_TRUNCATED)
        say_unfinished(reader, index);
    else if (strict && !input->lossless)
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
