#include "tools/common/print.h"

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/diagnose/healing.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

void print_label(FILE *out, const char *label)
{
    fprintf(out, "  %s%*s", label, MP_HIGHER(7 - (int)strlen(label), 1), "");
}

void print_line(FILE *out, const char *label, const char *format, ...)
{
    char line[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    print_label(out, label);
    mp_text_write(out, MP_TEXT_TERMINAL, line);
    fputc('\n', out);
}

void print_amount(FILE *out, const mp_contents *found)
{
    if (!found->processes) {
        fputs("no events", out);
        return;
    }
    fprintf(out, "%s over %s in %s process%s", mp_contents_events(found->events).text,
            mp_text_duration(found->nanoseconds).text, mp_text_count(found->processes).text,
            found->processes == 1 ? "" : "es");
}

static void print_loss(FILE *out, const mp_reader *reader, const mp_listed_loss *lost)
{
    mp_phrase process = mp_contents_process(reader, lost->stream);
    mp_phrase from = mp_contents_time(reader, lost->time);
    mp_phrase to =
        mp_contents_time(reader, lost->time + MP_LOWER(lost->span, INT64_MAX - lost->time));
    mp_phrase amount = lost->events ? mp_contents_events(lost->events) : (mp_phrase){"some events"};
    if (lost->kind == MP_GAP_CUT || !lost->kind)
        print_line(out, "lost:", "whatever %s did after %s", process.text, from.text);
    else if (lost->kind == MP_GAP_DAMAGE && !lost->events)
        print_line(out, "lost:", "records of %s that held names, but no events", process.text);
    else if (!lost->timed)
        print_line(out, "lost:", "%s of %s", amount.text, process.text);
    else if (!lost->span)
        print_line(out, "lost:", "%s of %s, up to %s", amount.text, process.text, to.text);
    else
        print_line(out, "lost:", "%s of %s, from %s to %s", amount.text, process.text, from.text,
                   to.text);
}

void print_losses(FILE *out, const mp_reader *reader, const mp_contents *found)
{
    for (size_t i = 0; i < MP_LOWER(found->loss_count, LOSSES_LISTED); i++)
        print_loss(out, reader, &found->losses[i]);
    if (found->loss_count > LOSSES_LISTED)
        print_line(out, "lost:", "at least %s in all, in %s places",
                   mp_contents_events(found->lost_events).text,
                   mp_text_count(found->loss_count).text);
    if (found->missing_streams)
        print_line(out, "lost:", "every event of %s process%s",
                   mp_text_count(found->missing_streams).text,
                   found->missing_streams == 1 ? "" : "es");
    else if (found->misses_streams)
        print_line(out, "lost:", "perhaps whole processes, which would leave no trace");
}

void print_healing(FILE *out, const mp_reader *reader)
{
    const char *rule, *obstacle = mp_healing_obstacle(reader, 0, &rule);
    bool healed = mp_reader_input(reader, 0)->healed;
    if (healed)
        print_line(out, "healed:", "%s", mp_healing_gain(reader, 0).text);
    if (obstacle)
        print_line(out, "note:", "%s: %s [%s]",
                   healed ? "the rest does not heal" : "it does not heal", obstacle, rule);
}
