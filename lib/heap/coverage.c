#include "lib/heap/coverage.h"

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "libfmt/evidence.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static void add(mp_coverage *coverage, mp_omission omission)
{
    if (omission.kind == MP_NOTE_REMARK)
        return;
    *(omission.kind == MP_NOTE_BLOCKS ? &coverage->misses_blocks : &coverage->misses_processes) =
        true;
    for (size_t i = 0; i < coverage->omission_count; i++)
        if (strcmp(coverage->omissions[i].text, omission.text) == 0)
            return;
    if (coverage->omission_count == MP_OMISSIONS_LISTED) {
        coverage->has_more_omissions = true;
        return;
    }
    omission.text = mp_arena_text(NULL, &coverage->texts, omission.text, strlen(omission.text));
    if (omission.text)
        coverage->omissions[coverage->omission_count++] = omission;
    coverage->failed |= !omission.text;
}

void mp_coverage_omit(mp_coverage *coverage, uint32_t kind, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    coverage->failed |= length < 0;
    if (length < 0)
        return;
    add(coverage, (mp_omission){text, kind, false});
    free(text);
}

static void add_losses(mp_coverage *coverage, const mp_reader *reader, const bool *counted)
{
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        mp_status verdict = mp_reader_input(reader, i)->after_healing.status;
        coverage->healed |= mp_reader_input(reader, i)->healed;
        coverage->cut |= verdict == MP_TRUNCATED;
        coverage->damaged |= verdict != MP_TRUNCATED && verdict != MP_OK;
    }
    /* That streams may be missing from an unfinished file is no news. */
    uint64_t missing;
    if (mp_reader_misses_streams(reader, &missing))
        coverage->damaged |= missing || !coverage->cut;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        if (counted && !counted[i])
            continue;
        mp_end_reason reason = stream->ending.reason;
        bool valid = mp_reader_input(reader, stream->input)->after_healing.status == MP_OK;
        coverage->cut |=
            reason == MP_END_SIZE_CAP || reason == MP_END_WRITE_ERROR || reason == MP_END_CUT;
        coverage->damaged |= stream->gaps != 0;
        coverage->repaired |= stream->folded || (valid && (stream->gaps || reason == MP_END_CUT));
    }
}

/* The search for the files of a run that are not among the inputs. */
typedef struct {
    mp_coverage *coverage;
    const mp_reader *reader;
    const bool *counted;
    mp_map known;     /* the ids of the inputs' streams, with `extra` the index */
    mp_map continued; /* those that another stream takes over from */
    mp_map told;      /* those of absent streams that an omission is about */
    bool is_window;
    uint64_t start, end; /* of the inputs */
} search;

static void remember(search *s, mp_map *table, uint64_t id, size_t index)
{
    s->coverage->failed |= !mp_map_put(table, (mp_map_slot){id, 1, (uint32_t)index});
}

static void list_streams(search *s)
{
    s->start = UINT64_MAX;
    for (size_t i = 0; i < mp_reader_stream_count(s->reader); i++) {
        const mp_stream *stream = mp_reader_stream(s->reader, i);
        const mp_stream_header *header = &stream->header;
        remember(s, &s->known, header->id, i);
        if (header->link != MP_LINK_NONE && header->link != MP_LINK_FORK)
            remember(s, &s->continued, header->linked_stream, i);
        s->is_window |= stream->ending.reason == MP_END_STOP || header->link == MP_LINK_WINDOW ||
                        (header->link == MP_LINK_NONE && header->flags & MP_STREAM_LATE_START);
        s->start = MP_LOWER(s->start, stream->first_time);
        s->end = MP_HIGHER(s->end, stream->ending.time);
    }
}

/* Whoever names one window has left out the others on purpose. */
static bool is_missed(const search *s, const mp_member *member)
{
    bool apart = member->start >= s->end || (member->end && member->end <= s->start);
    return !(s->is_window && apart) && !mp_map_get(&s->known, member->stream) &&
           !mp_map_get(&s->told, member->stream);
}

static void add_unnamed(search *s, const mp_roster *unnamed)
{
    const char *first = NULL, *latest = NULL;
    size_t files = 0;
    for (size_t i = 0; i < unnamed->members.count; i++) {
        const mp_member *member = &unnamed->members.items[i];
        if (!is_missed(s, member))
            continue;
        remember(s, &s->told, member->stream, 0);
        files += !latest || strcmp(latest, member->path) != 0;
        latest = member->path;
        first = first && strcmp(first, latest) < 0 ? first : latest;
    }
    if (files == 1)
        mp_coverage_omit(s->coverage, MP_NOTE_PROCESS,
                         "%s is of this run too, but was not named; name all its files.", first);
    else if (files)
        mp_coverage_omit(s->coverage, MP_NOTE_PROCESS,
                         "%s and %s more are of this run too, but were not named; name them all.",
                         first, mp_text_count(files - 1).text);
}

/* What a process inherits is put down to its parent, so a report on chosen ones needs no parent. */
static void add_broken_links(search *s, const mp_stream *stream)
{
    const mp_stream_header *header = &stream->header;
    const char *text = NULL;
    if (header->link == MP_LINK_FORK && !s->counted)
        text = "Memory from before a fork is not counted; name the parent's file too.";
    else if (header->link == MP_LINK_EXEC)
        text = "What a process did before an exec is not counted; name its earlier file too.";
    else if (header->link == MP_LINK_ROTATION)
        text = "Memory from before a rotation is not counted; name the earlier files too.";
    if (text && !mp_map_get(&s->known, header->linked_stream)) {
        mp_coverage_omit(s->coverage, MP_NOTE_PROCESS, "%s", text);
        remember(s, &s->told, header->linked_stream, 0);
    }
    if (stream->ending.reason == MP_END_ROTATION && !mp_map_get(&s->continued, header->id))
        mp_coverage_omit(s->coverage, MP_NOTE_PROCESS,
                         "The file that follows %s is missing, so leaks across that hole may be "
                         "false; name it too.",
                         mp_reader_input(s->reader, stream->input)->name);
}

static void add_roster(search *s, const mp_roster *roster)
{
    /* A roster lists only neighbours, so there is no count to give. */
    for (size_t i = 0; !s->counted && !s->told.count && i < roster->members.count; i++) {
        const mp_member *member = &roster->members.items[i];
        if (!is_missed(s, member))
            continue;
        remember(s, &s->told, member->stream, 0);
        mp_coverage_omit(s->coverage, MP_NOTE_PROCESS,
                         "The run wrote more files than these, such as one of process %" PRIu32
                         "; name them all.",
                         member->pid);
    }
    for (size_t i = 0; i < roster->notes.count; i++) {
        const mp_roster_note *note = &roster->notes.items[i];
        const mp_map_slot *about = mp_map_get(&s->known, note->stream);
        if (!s->counted || (about && s->counted[about->extra]))
            add(s->coverage, (mp_omission){note->text, note->kind, true});
    }
}

static void add_ongoing_runs(mp_coverage *coverage, const mp_roster *roster)
{
    mp_map over = {0};
    const mp_run_status *statuses = roster->statuses.items;
    for (size_t i = 0; i < roster->statuses.count; i++)
        if (statuses[i].over && mp_map_find(&over, statuses[i].run) == MP_NOWHERE)
            coverage->failed |= !mp_map_add(NULL, &over, statuses[i].run, i);
    for (size_t i = 0; i < roster->statuses.count; i++)
        if (mp_map_find(&over, statuses[i].run) == MP_NOWHERE)
            mp_coverage_omit(coverage, MP_NOTE_PROCESS,
                             "Some of the run's processes outlived its command, and are not known "
                             "to have ended; try again when they have, or use mprun --wait.");
    mp_map_clear(NULL, &over);
}

mp_status mp_coverage_of_files(mp_coverage *coverage, mp_reader *reader, const bool *counted,
                               const mp_roster *unnamed)
{
    mp_roster roster = {0};
    mp_status status = mp_reader_roster(reader, &roster);
    search s = {.coverage = coverage, .reader = reader, .counted = counted};
    if (status == MP_OK) {
        add_losses(coverage, reader, counted);
        list_streams(&s);
        if (unnamed && !counted)
            add_unnamed(&s, unnamed);
        for (size_t i = 0; i < mp_reader_stream_count(reader); i++)
            if (!counted || counted[i])
                add_broken_links(&s, mp_reader_stream(reader, i));
        add_roster(&s, &roster);
        if (!counted)
            add_ongoing_runs(coverage, &roster);
    }
    mp_roster_free(&roster);
    mp_map_clear(NULL, &s.known);
    mp_map_clear(NULL, &s.continued);
    mp_map_clear(NULL, &s.told);
    return status == MP_OK && coverage->failed ? MP_NOMEM : status;
}

static mp_status add_notes(mp_coverage *coverage, mp_reader *reader, const mp_incidents *notes)
{
    for (size_t i = 0; i < notes->first.count; i++) {
        const mp_incident *note = &notes->first.items[i];
        mp_status status = mp_reader_load_definitions(reader, note->stream);
        if (status != MP_OK)
            return status;
        const char *text = mp_reader_string(reader, note->stream, note->event.text);
        add(coverage, (mp_omission){text ? text : "something is missing", note->event.kind, true});
    }
    return MP_OK;
}

mp_status mp_coverage_of_replay(mp_coverage *coverage, mp_reader *reader, const mp_replay *replay)
{
    const mp_journal *journal = mp_replay_journal(replay);
    for (size_t i = 0; i < journal->gaps.first.count; i++)
        *(journal->gaps.first.items[i].event.kind == MP_GAP_CUT ? &coverage->cut
                                                                : &coverage->damaged) = true;
    if (journal->live_twice)
        mp_coverage_omit(coverage, MP_NOTE_BLOCKS,
                         "%s allocation%s came at an address that was live already, so some frees "
                         "went round the hooks and leaks may be false; mpcheck --heap lists them.",
                         mp_text_count(journal->live_twice).text,
                         mp_text_plural(journal->live_twice));
    mp_status status = add_notes(coverage, reader, &journal->missed_processes);
    if (status == MP_OK)
        status = add_notes(coverage, reader, &journal->missed_blocks);
    return status == MP_OK && coverage->failed ? MP_NOMEM : status;
}

mp_status mp_coverage_pass_on(mp_reader *reader, const bool *counted, bool private,
                              mp_writer *writer)
{
    mp_coverage coverage = {0};
    mp_roster roster = {0};
    mp_status status = mp_coverage_of_files(&coverage, reader, counted, NULL);
    for (size_t i = 0; status == MP_OK && i < coverage.omission_count; i++) {
        const char *text = private ? "the capture that this one was made from is partial"
                                   : coverage.omissions[i].text;
        uint32_t kind = coverage.misses_processes ? MP_NOTE_PROCESS : MP_NOTE_BLOCKS;
        if (!mp_roster_add_note(&roster, (mp_roster_note){0, kind, text}))
            status = MP_NOMEM;
    }
    if (status == MP_OK)
        status = mp_writer_roster(writer, &roster);
    mp_roster_free(&roster);
    mp_coverage_free(&coverage);
    return status;
}

void mp_coverage_free(mp_coverage *coverage)
{
    mp_arena_clear(NULL, &coverage->texts);
    *coverage = (mp_coverage){0};
}
