#include "tools/mprun/closing.h"

#include "lib/base/text.h"
#include "lib/heap/tally.h"
#include "lib/session/presence.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/progress.h"
#include "tools/mprun/patterns.h"
#include "tools/mprun/signals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_LOSS_LINES = 5, LOSS_TEXT_MAX = 256 };

static const mp_error UNCHECKED = {.status = MP_OK};

static void learn_from_file(mp_outcome *file)
{
    mp_reader *reader;
    mp_totals totals = {0};
    if (inputs_new_reader(false, &reader) != MP_OK)
        return;
    if (mp_outcome_add_to_reader(file, reader) && mp_reader_start(reader) == MP_OK &&
        mp_reader_stream_count(reader) && mp_tally_all(reader, false, &totals) == MP_OK) {
        file->ending = mp_reader_stream(reader, mp_reader_stream_count(reader) - 1)->ending;
        file->dropped = totals.lost_events;
    }
    mp_coverage_free(&totals.coverage);
    mp_reader_free(reader);
}

/* Empty if nothing was lost. */
static void describe_loss(char *out, size_t size, const mp_outcome *file, mp_error verdict)
{
    int error =
        file->ending.reason == MP_END_WRITE_ERROR ? (int)file->ending.code : file->write_errno;
    *out = 0;
    if (error == ENOENT)
        snprintf(out, size, "was deleted while it was being written, so its events are lost");
    else if (error == ERANGE)
        snprintf(out, size, "was cut short while it was being written; the rest is lost");
    else if (error == EOWNERDEAD)
        snprintf(out, size,
                 "its recorder was killed; what the program did after that is not recorded");
    else if (error == EEXIST)
        snprintf(out, size,
                 "was replaced by another file while it was being written; the rest is lost");
    else if (error == EMSGSIZE)
        snprintf(out, size,
                 "lacks the end of the run, since --keep is too small for so many processes");
    else if (error && file->resumed)
        snprintf(out, size, "%s; recording went on in a later file", strerror(error));
    else if (error)
        snprintf(out, size, "%s; what the program did after that is not recorded", strerror(error));
    else if (file->ending.reason == MP_END_SIZE_CAP)
        snprintf(out, size, "reached --max-size; what the program did after that is not recorded");
    else if (verdict.status == MP_IO)
        snprintf(out, size, "is no longer there to be checked: %s", strerror(verdict.sys_errno));
    else if (verdict.status != MP_OK && verdict.status != MP_NOMEM)
        snprintf(out, size, "is %s, so some events are lost; mpcheck says more",
                 verdict.status == MP_TRUNCATED ? "unfinished" : "damaged");
    else if (file->dropped >= MP_DROPPED_UNCOUNTED)
        snprintf(out, size, "begins after a gap, in which no file could be written");
    else if (file->dropped)
        snprintf(out, size, "%s event%s could not be recorded; reports show the gap",
                 mp_text_count(file->dropped).text, mp_text_plural(file->dropped));
}

static void finish_stream(mp_keeper *k)
{
    int error = mp_keeper_seal_pipe(k);
    if (error)
        cli_say("the output stream: %s; what the program did after that is not recorded",
                error == EINTR ? "its reader has stalled" : strerror(error));
}

static void say_notes(const mp_notes *all)
{
    for (size_t i = 0; i < all->count; i++)
        cli_say("%s", all->texts[i]);
    if (all->more)
        cli_say("there are more notes; mpcat --events=note lists those that the files hold");
}

static size_t losses;

static void say_loss(const mp_outcome *file, const char *loss)
{
    if (!loss[0] || ++losses > MOST_LOSS_LINES)
        return;
    if (file->path)
        cli_say("%s: %s", cli_short_path(file->path), loss);
    else
        cli_say("process %u: %s", file->pid, loss);
}

static bool has_later_stream(const mp_keeper *k, size_t index)
{
    for (size_t i = index + 1; i < k->outcomes.count; i++)
        if (k->outcomes.items[i].pid == k->outcomes.items[index].pid)
            return true;
    return false;
}

void closing_finish_files(mp_keeper *k)
{
    if (k->funnel)
        finish_stream(k);
    mp_keeper_store_rosters(k);
    say_notes(&k->notes);
    for (size_t i = 0; i < k->outcomes.count; i++) {
        mp_outcome *file = &k->outcomes.items[i];
        file->resumed = file->write_errno && has_later_stream(k, i);
        char loss[LOSS_TEXT_MAX];
        describe_loss(loss, sizeof loss, file, UNCHECKED);
        say_loss(file, loss);
    }
    if (k->roster.unrecorded)
        cli_say("%s", mp_run_roster_describe_unrecorded(&k->roster).text);
}

void closing_embed_symbols(mp_keeper *k)
{
    for (size_t i = 0; i < k->outcomes.count; i++) {
        mp_outcome *file = &k->outcomes.items[i];
        char said[LOSS_TEXT_MAX], loss[LOSS_TEXT_MAX];
        describe_loss(said, sizeof said, file, UNCHECKED);
        if (file->had_no_tail)
            learn_from_file(file);
        mp_error verdict = mp_keeper_embed_symbols(k, i);
        describe_loss(loss, sizeof loss, file, verdict);
        if (strcmp(loss, said) != 0)
            say_loss(file, loss);
    }
    if (losses > MOST_LOSS_LINES)
        cli_say("%zu more lost events too; mpcheck --strict lists them", losses - MOST_LOSS_LINES);
}

static const char *about(const mp_totals *totals, bool is_estimate)
{
    return totals->sampled || is_estimate ? "about " : "";
}

enum { LEAKS_TEXT_MAX = 256 };

static void add_amount(char text[LEAKS_TEXT_MAX], const mp_totals *totals, const char *what,
                       mp_amount amount)
{
    size_t used = strlen(text);
    uint64_t blocks = mp_amount_blocks(amount);
    snprintf(text + used, LEAKS_TEXT_MAX - used, "%s%s %s%s%s in %s%s block%s", used ? ", " : "",
             what, totals->overstates_leaks ? "at most " : "",
             about(totals, totals->thinned || mp_amount_is_rough(amount)),
             mp_text_bytes(amount.bytes).text,
             totals->thinned || mp_amount_error(amount) ? "about " : "", mp_text_count(blocks).text,
             mp_text_plural(blocks));
}

static void describe_leaks(char text[LEAKS_TEXT_MAX], const mp_totals *totals)
{
    static const char *const parts[] = {"lost", "possibly lost", "still reachable", "not searched"};
    *text = 0;
    const uint64_t lost = totals->leaks.parts[MP_LEAK_LOST].bytes;
    const bool by_python = totals->of_python && mp_python_leaks_lead(totals->leaked.bytes, lost);
    const bool has_parts = totals->searched && !totals->misses_lost;
    if (!has_parts || !totals->leaked.blocks || by_python) {
        add_amount(text, totals, totals->interrupted ? "still live" : "leaked", totals->leaked);
        if (has_parts && by_python)
            snprintf(text + strlen(text), LEAKS_TEXT_MAX - strlen(text),
                     " (%s lost, %s still reachable)", mp_text_bytes(lost).text,
                     mp_text_bytes(totals->leaks.parts[MP_LEAK_REACHABLE].bytes).text);
        return;
    }
    if (!totals->leaks.parts[MP_LEAK_LOST].blocks)
        snprintf(text, LEAKS_TEXT_MAX, "nothing %slost", totals->missing.why ? "found " : "");
    for (int part = MP_LEAK_LOST; part <= MP_LEAK_UNSEARCHED; part++)
        if (totals->leaks.parts[part].blocks)
            add_amount(text, totals, parts[part], totals->leaks.parts[part]);
}

static void say_totals(const mp_totals *totals)
{
    const mp_coverage *coverage = &totals->coverage;
    uint64_t calls = mp_amount_blocks(totals->allocated);
    char aside[64] = "", leaks[LEAKS_TEXT_MAX];
    describe_leaks(leaks, totals);
    if (totals->processes > 1 && totals->leaked.bytes > totals->peak.bytes)
        snprintf(leaks + strlen(leaks), sizeof leaks - strlen(leaks),
                 ", added up over %s processes", mp_text_count(totals->processes).text);
    if (totals->unseen_left > totals->leaked.bytes / 10)
        snprintf(leaks + strlen(leaks), sizeof leaks - strlen(leaks),
                 ", also left %s that no hook saw", mp_text_bytes(totals->unseen_left).text);
    if (totals->rss && mp_is_far_above(totals->peak.bytes, totals->rss))
        snprintf(aside, sizeof aside, " (but RSS only %s)", mp_text_bytes(totals->rss).text);
    else if (totals->processes == 1 && mp_is_far_above(totals->rss, totals->peak.bytes))
        snprintf(aside, sizeof aside, " (but RSS %s)", mp_text_bytes(totals->rss).text);
    else if (totals->unseen)
        snprintf(aside, sizeof aside, " (%s that no hook saw)", mp_text_bytes(totals->unseen).text);
    cli_say("peak %s%s%s%s%s, %s, %s%s allocation%s%s", totals->unseen ? "" : "heap ",
            totals->culled ? "at least " : "",
            about(totals, totals->thinned || mp_amount_is_rough(totals->peak)),
            mp_text_bytes(totals->peak.bytes).text, aside, leaks,
            about(totals, mp_amount_error(totals->allocated)), mp_text_count(calls).text,
            mp_text_plural(calls),
            mp_coverage_is_lossy(coverage)     ? " (incomplete)"
            : mp_coverage_is_partial(coverage) ? " (partial)"
                                               : "");
    /* A pool's workers are killed as a matter of course, and leave next to nothing. */
    if (totals->missing.why && totals->leaked_unsearched >= totals->leaked.bytes / 100)
        cli_say("%s was not searched for lost blocks%s, as %s; %s",
                totals->processes > 1 ? "a process" : "the process",
                totals->searched ? " at its end" : "", totals->missing.why, totals->missing.advice);
}

/* For a run that no follower has added up. False if there are no figures. */
static bool replay_files(const mp_keeper *k, mp_totals *totals)
{
    mp_reader *reader;
    if (mp_reader_new(&(mp_reader_options){.progress = progress_update}, &reader) != MP_OK)
        return false;
    progress_begin("adding up", NULL);
    size_t count = 0;
    for (size_t i = 0; i < k->outcomes.count; i++)
        count += mp_outcome_add_to_reader(&k->outcomes.items[i], reader);
    bool done = count && mp_reader_start(reader) == MP_OK &&
                mp_tally_all(reader, k->settings->find_lost, totals) == MP_OK;
    progress_end();
    mp_reader_free(reader);
    return done;
}

/* Files that are still being written are known to be left out. */
static void add_up(mp_keeper *k, bool more_to_come)
{
    mp_totals totals = {0};
    bool done = mp_following_totals(&k->following, k->outcomes.items, k->outcomes.count, &totals);
    if (!done) {
        mp_following_end(&k->following);
        done = replay_files(k, &totals);
    }
    for (size_t i = 0; done && !more_to_come && i < totals.coverage.omission_count; i++)
        if (!totals.coverage.omissions[i].noted)
            cli_say("%s", totals.coverage.omissions[i].text);
    if (done)
        say_totals(&totals);
    mp_coverage_free(&totals.coverage);
}

/* Frees the text. */
static void say_next(const mp_keeper *k, char *files)
{
    if (files)
        cli_say("next: mpreport %s%s", k->run.attached ? "growth " : "", files);
    free(files);
}

typedef struct {
    size_t count;
    uint64_t size;
    const char *first; /* the shortest name */
} written_files;

static written_files find_files(const mp_keeper *k)
{
    written_files all = {0};
    for (size_t i = 0; i < k->outcomes.count; i++) {
        const mp_outcome *file = &k->outcomes.items[i];
        struct stat facts;
        if (!file->path || stat(file->path, &facts) != 0 || !facts.st_size ||
            facts.st_ino != file->identity.inode)
            continue;
        all.count++;
        all.size += (uint64_t)facts.st_size;
        if (!all.first || strlen(file->path) < strlen(all.first))
            all.first = file->path;
    }
    return all;
}

static void say_files(const mp_keeper *k, written_files all, bool more_to_come)
{
    const char *first = cli_short_path(all.first);
    if (all.count == 1)
        cli_say("wrote %s (%s)", first, mp_text_bytes(all.size).text);
    else
        cli_say("wrote %s and %zu more (%s in all)", first, all.count - 1,
                mp_text_bytes(all.size).text);
    say_next(k, all.count == 1 && !more_to_come ? mp_text_escaped(MP_TEXT_SHELL, first)
                                                : patterns_for_run(k->pinned, k->run.origin));
}

void closing_summary(mp_keeper *k, size_t running)
{
    if (running)
        cli_say("%zu process%s still running, and still being recorded", running,
                running == 1 ? " is" : "es are");
    else if (k->roster.status.run)
        cli_say("some processes are still running, and will be recorded if they allocate");
    bool goes_on = running || k->roster.status.run;
    bool unwatched = mp_presence_page && atomic_load(&mp_presence_page->unwatched);
    if (unwatched)
        cli_say("some processes were out of mprun's reach, and write their own files; these "
                "figures leave them out, but mpreport's do not");
    const written_files files = find_files(k);
    if (files.count) {
        add_up(k, goes_on);
        say_files(k, files, goes_on || unwatched);
    } else if (goes_on && mp_settings_keep(k->settings) && *k->recorder.path) {
        say_next(k, mp_text_escaped(MP_TEXT_SHELL, cli_short_path(k->recorder.path)));
    } else if (unwatched) {
        say_next(k, patterns_for_run(k->pinned, k->run.origin));
    } else if (k->run.streamed && !mp_settings_keep(k->settings) && k->outcomes.count &&
               !k->stream_failed) {
        cli_say("streamed the capture; next: mpreport on the other end");
    }
}
