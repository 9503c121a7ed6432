/* mpcat prints the events of captures. */
#include "lib/diagnose/contents.h"
#include "lib/symbols/interpreter.h"
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/common/follow.h"
#include "tools/common/inputs.h"
#include "tools/mpcat/options.h"

#include <inttypes.h>
#include <stdlib.h>

enum { RECENT_STACKS = 1 << 14 };

typedef struct {
    uint32_t stream_plus_one, stack, named;
    bool taken;
} recent_stack;

typedef struct {
    const cat_options *options;
    mp_reader *reader;
    mp_names *names;
    printer *printer;
    mp_filter_matches matches;
    uint64_t hidden[MP_EVENT_TYPES];
    uint64_t hidden_histories; /* among the gaps */
    recent_stack recent[RECENT_STACKS];
} session;

static int failed(const session *s, mp_status status)
{
    if (status != MP_NOMEM)
        return inputs_failed(s->reader);
    cli_say("out of memory");
    return EXIT_USAGE;
}

static int select_events(session *s)
{
    uint64_t from, to;
    int code = flags_range(s->reader, s->options->from, s->options->to, &from, &to);
    if (code != EXIT_DONE)
        return code;

    const mp_ids *pids = &s->options->rules.pids;
    size_t count = mp_reader_stream_count(s->reader);
    bool *wanted = calloc(count + 1, sizeof *wanted), any = false;
    if (!wanted)
        return failed(s, MP_NOMEM);
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_stream *stream = mp_reader_stream(s->reader, i);
        any |= wanted[i] = mp_ids_take(pids, stream->header.pid);
        end = MP_HIGHER(end, stream->ending.time);
    }
    if (count && from > end && !s->options->follow)
        cli_say("--from %s is after the capture's end at %s", s->options->from,
                mp_contents_time(s->reader, end).text);
    if (pids->count && !any && !s->options->follow)
        cli_say("--pid matches no process; --events=start lists them");
    mp_status status = mp_reader_select(s->reader, MP_LOWER(from, to), to, wanted);
    free(wanted);
    return status == MP_OK ? EXIT_DONE : failed(s, status);
}

static mp_status look_up(session *s, size_t stream, uint32_t stack, recent_stack *found)
{
    const mp_filter_rules *rules = &s->options->rules;
    *found = (recent_stack){(uint32_t)stream + 1, stack, 0, true};
    mp_status status = mp_names_resolve(s->names, s->reader, stream, stack, &found->named);
    if (status == MP_OK && rules->function_count)
        status = mp_filter_takes_stack(rules, &s->matches, s->names, found->named, &found->taken);
    return status;
}

static mp_status print_batch(session *s, mp_batch *batch)
{
    const mp_filter_rules *rules = &s->options->rules;
    bool filtered = rules->by_size || rules->tids.count || rules->function_count;
    printer *p = s->printer;
    printer_set_stream(p, batch->stream);
    /* A process that is found while following was not there to be left out of the selection. */
    if (!mp_ids_take(&rules->pids, p->pid))
        return MP_OK;
    const mp_event *event = batch->events, *end = event + batch->count;
    for (; event < end && p->status == MP_OK && !p->out.failed; event++) {
        if (!rules->types[event->type]) {
            s->hidden[event->type]++;
            s->hidden_histories += event->type == MP_EVENT_GAP && event->kind == MP_GAP_COMPACTED;
            continue;
        }
        if (filtered && !mp_filter_takes_event(rules, event))
            continue;
        if (!(mp_event_members[event->type] & SHOW_STACK)) {
            p->format->row(p, event, 0);
            continue;
        }
        recent_stack *known = &s->recent[(event->stack + batch->stream * 2531) % RECENT_STACKS];
        if (known->stack != event->stack || known->stream_plus_one != batch->stream + 1)
            p->status = look_up(s, batch->stream, event->stack, known);
        if (p->status == MP_OK && known->taken)
            p->format->row(p, event, known->named);
    }
    if (batch->count && end[-1].type == MP_EVENT_END)
        mp_names_release(s->names, s->reader, batch->stream);
    return p->status;
}

/* Sums over the rows would otherwise be short without a word. */
static void say_what_is_not_shown(const session *s)
{
    bool all_valid = true;
    for (size_t i = 0; i < mp_reader_input_count(s->reader); i++)
        all_valid &= mp_reader_input(s->reader, i)->after_healing.status == MP_OK;
    uint64_t gaps = s->hidden[MP_EVENT_GAP] - s->hidden_histories, streams;
    /* An input that is not valid gets a line of its own. */
    if (all_valid && gaps)
        cli_say("events were lost in %" PRIu64 " gap%s; --events=gap shows where", gaps,
                mp_text_plural(gaps));
    if (s->hidden_histories)
        cli_say("old events were compacted into a history; --events=gap shows which");
    if (all_valid && mp_reader_misses_streams(s->reader, &streams))
        cli_say("whole processes %s missing; mpcheck tells more", streams ? "are" : "may be");
    if (s->hidden[MP_EVENT_CULLED] && s->options->rules.types[MP_EVENT_ALLOC])
        cli_say("short-lived blocks have no rows; --events=culled shows their totals");
    if (s->options->names.keep_interpreter && mp_lacks_interpreter_frames(s->reader))
        cli_say("%s", MP_INTERPRETER_FRAMES_HINT);
}

/* Prints those that have not been printed. */
static int print_events(session *s)
{
    int code = s->printer ? EXIT_DONE : select_events(s);
    if (code != EXIT_DONE)
        return code;
    if (!s->printer &&
        !(s->printer = printer_new(s->options->format, s->options->stacks, s->reader, s->names)))
        return failed(s, MP_NOMEM);
    mp_batch batch;
    mp_status status = MP_OK;
    while (status == MP_OK && !s->printer->out.failed &&
           (status = mp_reader_next(s->reader, &batch)) == MP_OK)
        status = print_batch(s, &batch);
    buffer_flush(&s->printer->out);
    return status == MP_OK || status == MP_END ? EXIT_DONE : failed(s, status);
}

/* --strict promises mpcheck's verdict, which needs every record. */
static int verify_if_strict(const session *s)
{
    mp_status status = s->options->strict ? mp_reader_verify(s->reader) : MP_OK;
    return status == MP_OK ? EXIT_DONE : failed(s, status);
}

static int give_verdict(const session *s)
{
    if (!s->printer->out.failed)
        say_what_is_not_shown(s);
    return inputs_verdict(s->reader, s->options->strict);
}

static int print_once(session *s)
{
    const cat_options *options = s->options;
    bool in_part = options->from || options->to || options->rules.pids.count;
    int code =
        inputs_open(options->inputs, options->input_count, in_part && !options->strict, &s->reader);
    if (code == EXIT_DONE)
        code = verify_if_strict(s);
    if (code == EXIT_DONE)
        code = print_events(s);
    return code == EXIT_DONE ? give_verdict(s) : code;
}

static int print_as_it_comes(session *s)
{
    follower files = {0};
    int code = follow_begin(&files, s->options->inputs, s->options->input_count);
    while (code == EXIT_DONE && files.running && !(s->printer && s->printer->out.failed) &&
           (code = follow_next(&files, &s->reader)) == EXIT_DONE && s->reader) {
        code = print_events(s);
        fflush(stdout);
    }
    /* The verdict is on the files that are left. */
    if (code == EXIT_DONE && s->reader && !files.running && files.must_restart) {
        follow_restart(&files, true);
        code = follow_next(&files, &s->reader);
    }
    if (code == EXIT_DONE && s->reader && !files.running &&
        (code = verify_if_strict(s)) == EXIT_DONE)
        code = give_verdict(s);
    s->reader = NULL;
    follow_end(&files);
    return code;
}

static int run(const cat_options *options)
{
    static session s;
    s.options = options;
    mp_names_options naming = options->names;
    naming.resolver.warn = cli_warn;
    naming.sites_only = !options->stacks && !options->rules.function_count;
    if (mp_names_new(&naming, &s.names) != MP_OK)
        return cli_out_of_memory();
    int code = cli_finish(options->follow ? print_as_it_comes(&s) : print_once(&s));
    printer_free(s.printer);
    free(s.matches.frames.items);
    free(s.matches.stacks.items);
    mp_names_free(s.names);
    mp_reader_free(s.reader);
    return code;
}

int main(int argc, char **argv)
{
    cat_options options;
    int status;
    if (cat_options_parse(argc, argv, &options, &status))
        status = run(&options);
    cat_options_free(&options);
    return status;
}
