#include "lib/diagnose/complaint.h"

#include "lib/diagnose/contents.h"
#include "lib/diagnose/healing.h"
#include "lib/diagnose/refusal.h"
#include "lib/diagnose/tail_search.h"
#include "libfmt/evidence.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

mp_status mp_complain(mp_complaint *complaint, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint->text, sizeof complaint->text, format, arguments);
    va_end(arguments);
    return MP_MISUSE;
}

static void say_refusal(mp_complaint *complaint, mp_reader *reader, size_t input, mp_error error)
{
    mp_check_finding found;
    mp_refusal_explain(reader, input, error, &found);
    mp_complain(complaint, "%s: %s: %s%s%s", mp_reader_input(reader, input)->name,
                error.status == MP_IO ? "cannot read" : mp_status_name(error.status), found.message,
                found.advice[0] ? "; " : "", found.advice);
}

mp_status mp_complain_of_reader(mp_complaint *complaint, const mp_reader *reader)
{
    size_t input;
    mp_error error = mp_reader_error(reader, &input);
    if (error.status == MP_NOMEM)
        mp_complain(complaint, "out of memory");
    else if (input < mp_reader_input_count(reader))
        /* Explaining may read a few bytes more, which changes nothing that the caller can see. */
        say_refusal(complaint, (mp_reader *)reader, input, error);
    else
        mp_complain(complaint, "%s",
                    error.sys_errno ? strerror(error.sys_errno) : mp_status_name(error.status));
    return error.status;
}

static void say_unfinished(mp_complaint *complaint, const mp_reader *reader, size_t index)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    mp_found_tail tail;
    mp_tail_assess(reader, index, &tail);
    uint64_t news = 0;
    bool unsure =
        tail.state == TAIL_ORPHANED && mp_tail_count_new_events(reader, &tail, &news).status;
    if (news || unsure)
        mp_complain(
            complaint,
            "%s: unfinished: %s are still in %s; to get them, run: mprepair %s -o fixed.bin",
            input->name, news > 1 ? mp_contents_events(news).text : "events", tail.path,
            mp_command_word_of(input->name).text);
    else if (tail.state == TAIL_LIVE)
        mp_complain(complaint,
                    "%s: unfinished: process %" PRIu32 " is still writing it; it has %s so far",
                    input->name, tail.facts.pid, mp_contents_events(input->events).text);
    else if (!input->size)
        mp_complain(complaint, "%s: unfinished: it is empty", input->name);
    else
        mp_complain(complaint,
                    "%s: unfinished: it breaks off after %s; to learn why, run: mpcheck %s",
                    input->name, mp_contents_events(input->events).text,
                    mp_command_word_of(input->name).text);
}

static void say_corrupt(mp_complaint *complaint, const mp_reader *reader, size_t index)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    mp_found_tail tail;
    mp_tail_assess(reader, index, &tail);
    mp_command_word word = mp_command_word_of(input->name);
    if (tail.state == TAIL_ORPHANED)
        mp_complain(complaint,
                    "%s: corrupt at offset %" PRIu64 " [%s], and more events may be in %s; to get "
                    "them, run: mprepair %s -o fixed.bin",
                    input->name, input->verdict.offset, input->verdict.rule, tail.path, word.text);
    else
        mp_complain(complaint,
                    "%s: corrupt at offset %" PRIu64 " [%s]: only what is intact%s was used; to "
                    "learn more, run: mpcheck %s",
                    input->name, input->verdict.offset, input->verdict.rule,
                    input->healed ? " or was healed" : "", word.text);
}

bool mp_complain_of_input(mp_complaint *complaint, mp_reader *reader, size_t index, int part)
{
    const mp_input_report *input = mp_reader_input(reader, index);
    bool refused = mp_refuses(input->verdict.status);
    complaint->text[0] = '\0';
    if (part) {
        if (!refused && input->after_healing.status == MP_TRUNCATED)
            say_unfinished(complaint, reader, index);
    } else if (input->verdict.status == MP_NOMEM) {
        mp_complain(complaint, "out of memory");
    } else if (refused) {
        say_refusal(complaint, reader, index, input->verdict);
    } else if (input->after_healing.status == MP_CORRUPT) {
        say_corrupt(complaint, reader, index);
    } else if (input->healed) {
        mp_complain(complaint, "%s: healed its damage at offset %" PRIu64 ": %s", input->name,
                    input->verdict.offset, mp_healing_gain(reader, index).text);
    }
    return complaint->text[0];
}
