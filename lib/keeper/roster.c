#include "lib/keeper/roster.h"

#include "lib/keeper/examine.h"
#include "libfmt/evidence.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void roster_enter(run_roster *roster, mp_member member)
{
    if (mp_map_find(&roster->position_of_stream, member.stream) == MP_NOWHERE &&
        mp_roster_add_member(&roster->streams, member))
        mp_map_add(NULL, &roster->position_of_stream, member.stream,
                   roster->streams.members.count - 1);
}

void roster_end(run_roster *roster, uint64_t stream, uint64_t time)
{
    size_t position = mp_map_find(&roster->position_of_stream, stream);
    if (position != MP_NOWHERE)
        roster->streams.members.items[position].end = time;
}

void roster_omit(run_roster *roster, const char *text)
{
    notes_add(roster->to_say, text);
    notes_add(&roster->omissions, text);
}

void roster_count_unrecorded(run_roster *roster, size_t count, uint32_t error)
{
    if (count && !roster->unrecorded)
        roster->unrecorded_errno = (int)(error & 0xfff);
    roster->unrecorded += count;
}

roster_sentence roster_describe_unrecorded(const run_roster *roster)
{
    roster_sentence said = {""};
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

static bool add_neighbour(const run_roster *roster, size_t position, const mp_reader *file,
                          mp_roster *out)
{
    const mp_member *members = roster->streams.members.items;
    return position >= roster->streams.members.count ||
           mp_reader_has_stream(file, members[position].stream) ||
           mp_roster_add_member(out, members[position]);
}

static bool add_stream(run_roster *roster, const mp_stream_header *header, const mp_reader *file,
                       mp_roster *out)
{
    size_t position = mp_map_find(&roster->position_of_stream, header->id);
    if (position != MP_NOWHERE && !(add_neighbour(roster, position - 1, file, out) &&
                                    add_neighbour(roster, position + 1, file, out)))
        return false;
    const char *built_in = examine_allocator(header->executable);
    if (built_in)
        notes_add(roster->to_say, built_in);
    return !built_in ||
           mp_roster_add_note(out, (mp_roster_note){header->id, MP_NOTE_BLOCKS, built_in});
}

static mp_status write_roster(void *context, mp_reader *file, mp_writer *writer)
{
    run_roster *roster = context;
    mp_roster out = {0};
    bool ok = add_omission(&out, roster_describe_unrecorded(roster).text);
    for (size_t i = 0; ok && i < mp_reader_stream_count(file); i++)
        ok = add_stream(roster, &mp_reader_stream(file, i)->header, file, &out);
    for (size_t i = 0; ok && i < roster->omissions.count; i++)
        ok = add_omission(&out, roster->omissions.texts[i]);
    mp_status status = ok ? mp_writer_roster(writer, &out) : MP_NOMEM;
    mp_roster_free(&out);
    return status;
}

addition roster_addition(run_roster *roster, rights least)
{
    return (addition){write_roster, roster, least, .only_headers = true};
}

void roster_append(run_roster *roster, const outcome *file, uint64_t max_size)
{
    addition more = roster_addition(roster, file->rights);
    append_to_file(file, &more, max_size);
}

void roster_free(run_roster *roster)
{
    mp_roster_free(&roster->streams);
    mp_map_clear(NULL, &roster->position_of_stream);
    notes_free(&roster->omissions);
}
