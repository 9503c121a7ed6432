#include "lib/keeper/roster.h"

#include "lib/keeper/examine.h"
#include "libfmt/evidence.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void mp_run_roster_enter(mp_run_roster *roster, mp_member member)
{
    if (mp_map_find(&roster->position_of_stream, member.stream) == MP_NOWHERE &&
        mp_roster_add_member(&roster->streams, member))
        mp_map_add(NULL, &roster->position_of_stream, member.stream,
                   roster->streams.members.count - 1);
}

void mp_run_roster_end(mp_run_roster *roster, uint64_t stream, uint64_t time)
{
    size_t position = mp_map_find(&roster->position_of_stream, stream);
    if (position != MP_NOWHERE)
        roster->streams.members.items[position].end = time;
}

void mp_run_roster_omit(mp_run_roster *roster, const char *text)
{
    mp_notes_add(roster->to_say, text);
    mp_notes_add(&roster->omissions, text);
}

void mp_run_roster_count_unrecorded(mp_run_roster *roster, size_t count, uint32_t error)
{
    if (count && !roster->unrecorded)
        roster->unrecorded_errno = (int)(error & 0xfff);
    roster->unrecorded += count;
}

mp_run_roster_sentence mp_run_roster_describe_unrecorded(const mp_run_roster *roster)
{
    mp_run_roster_sentence said = {""};
    if (roster->unrecorded)
        snprintf(said.text, sizeof said.text, "%zu process%s could not be recorded: %s",
                 roster->unrecorded, roster->unrecorded == 1 ? "" : "es",
                 roster->unrecorded_errno == ECONNREFUSED ? "mprun was out of reach"
                                                          : strerror(roster->unrecorded_errno));
    return said;
}

static bool add_omission(mp_roster *out, const char *text)
{
    return !*text || mp_roster_add_note(out, (mp_roster_note){0, MP_NOTE_PROCESS, text});
}

static bool add_neighbour(const mp_run_roster *roster, size_t position, const mp_reader *file,
                          mp_roster *out)
{
    const mp_member *members = roster->streams.members.items;
    return position >= roster->streams.members.count ||
           mp_reader_has_stream(file, members[position].stream) ||
           mp_roster_add_member(out, members[position]);
}

static bool add_stream(mp_run_roster *roster, const mp_stream_header *header, const mp_reader *file,
                       mp_roster *out)
{
    size_t position = mp_map_find(&roster->position_of_stream, header->id);
    if (position != MP_NOWHERE && !(add_neighbour(roster, position - 1, file, out) &&
                                    add_neighbour(roster, position + 1, file, out)))
        return false;
    const char *built_in = mp_examine_allocator(header->executable);
    if (built_in)
        mp_notes_add(roster->to_say, built_in);
    return !built_in ||
           mp_roster_add_note(out, (mp_roster_note){header->id, MP_NOTE_BLOCKS, built_in});
}

static mp_status write_roster(void *context, mp_reader *file, mp_writer *writer)
{
    mp_run_roster *roster = context;
    mp_roster out = {0};
    bool ok = add_omission(&out, mp_run_roster_describe_unrecorded(roster).text);
    for (size_t i = 0; ok && i < mp_reader_stream_count(file); i++)
        ok = add_stream(roster, &mp_reader_stream(file, i)->header, file, &out);
    for (size_t i = 0; ok && i < roster->omissions.count; i++)
        ok = add_omission(&out, roster->omissions.texts[i]);
    if (ok && roster->status.run)
        ok = MP_PUSH(NULL, out.statuses, roster->status);
    /* The streams that began after this file was finished lead back to it from the last. */
    if (ok && roster->status.over)
        ok = add_neighbour(roster, roster->streams.members.count - 1, file, &out);
    mp_status status = ok ? mp_writer_roster(writer, &out) : MP_NOMEM;
    mp_roster_free(&out);
    return status;
}

mp_addition mp_run_roster_addition(mp_run_roster *roster, mp_rights least)
{
    return (mp_addition){write_roster, roster, least, .only_headers = true};
}

void mp_run_roster_append(mp_run_roster *roster, const mp_outcome *file,
                          const mp_settings *settings)
{
    mp_addition more = mp_run_roster_addition(roster, file->rights);
    mp_append_to_file(file, &more, settings);
}

void mp_run_roster_free(mp_run_roster *roster)
{
    mp_roster_free(&roster->streams);
    mp_map_clear(NULL, &roster->position_of_stream);
    mp_notes_free(&roster->omissions);
}
