/* A roster is read back as it was written. */
#include "libfmt/record.h"
#include "libfmt/roster.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <string.h>

static blob capture_with(const mp_roster *roster)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    MUST(sample_stream(writer, 1, 10, NULL));
    MUST(mp_writer_roster(writer, roster));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    MUST(verdict_of(&file).status);
    return file;
}

static mp_roster roster_of(blob *files, size_t count, reading_mode mode)
{
    mp_roster roster = {0};
    mp_reader *reader = read_blobs(files, count, mode);
    MUST(mp_reader_roster(reader, &roster));
    mp_reader_free(reader);
    return roster;
}

static blob described(const mp_roster *roster)
{
    blob text = {0};
    for (size_t i = 0; i < roster->members.count; i++) {
        const mp_member *member = &roster->members.items[i];
        blob_print(&text, "%ju %ju %ju %u\n", (uintmax_t)member->stream, (uintmax_t)member->start,
                   (uintmax_t)member->end, member->pid);
    }
    for (size_t i = 0; i < roster->notes.count; i++) {
        const mp_roster_note *note = &roster->notes.items[i];
        blob_print(&text, "%ju %u ", (uintmax_t)note->stream, note->kind);
        blob_append(&text, note->text, strlen(note->text) + 1);
    }
    return text;
}

/* Frees the roster. */
static void expect_round_trip(mp_roster *roster)
{
    blob file = capture_with(roster), expected = described(roster);
    for (reading_mode mode = READ_LAZILY; mode <= READ_BY_INDEX; mode++) {
        mp_roster found = roster_of(&file, 1, mode);
        blob_expect(&expected, described(&found));
        mp_roster_free(&found);
    }
    blob_free(&file);
    blob_free(&expected);
    mp_roster_free(roster);
}

START_TEST(members_and_notes_are_read_back_at_their_extremes)
{
    mp_roster roster = {0};
    const mp_member widest = {
        .stream = UINT64_MAX, .start = UINT64_MAX - 2, .end = UINT64_MAX - 1, .pid = UINT32_MAX};
    REQUIRE(mp_roster_add_member(&roster, (mp_member){.stream = 1, .start = 2, .pid = 3}));
    REQUIRE(mp_roster_add_member(&roster, widest));
    REQUIRE(mp_roster_add_note(&roster, (mp_roster_note){0, 1, ""}));
    REQUIRE(mp_roster_add_note(&roster, (mp_roster_note){UINT64_MAX, UINT32_MAX, "na\xc3\xafve"}));
    expect_round_trip(&roster);
}
END_TEST

START_TEST(a_roster_larger_than_a_record_is_read_back_whole)
{
    static char text[MP_MAX_TEXT + 1];
    memset(text, 'x', MP_MAX_TEXT);
    mp_roster roster = {0};
    for (uint32_t i = 0; i <= MP_MAX_PAYLOAD / MP_MAX_TEXT; i++)
        REQUIRE(mp_roster_add_note(&roster, (mp_roster_note){i, i, text}));
    expect_round_trip(&roster);
}
END_TEST

START_TEST(a_roster_owns_its_texts_and_never_stores_a_path)
{
    char text[] = "before";
    mp_roster roster = {0};
    REQUIRE(mp_roster_add_member(&roster, (mp_member){.stream = 1, .path = text}));
    REQUIRE(mp_roster_add_note(&roster, (mp_roster_note){.text = text}));
    text[0] = 0;
    ck_assert_str_eq(roster.members.items[0].path, "before");
    ck_assert_str_eq(roster.notes.items[0].text, "before");

    blob file = capture_with(&roster);
    mp_roster found = roster_of(&file, 1, READ_VERIFIED);
    ck_assert_ptr_null(found.members.items[0].path);
    mp_roster_free(&found);
    mp_roster_free(&roster);
    blob_free(&file);
}
END_TEST

START_TEST(a_merge_keeps_the_rosters_of_all_its_inputs)
{
    blob files[2];
    for (uint32_t i = 0; i < LENGTH(files); i++) {
        mp_roster roster = {0};
        REQUIRE(mp_roster_add_member(&roster, (mp_member){.stream = 7 + i, .pid = 70 + i}));
        files[i] = capture_with(&roster);
        mp_roster_free(&roster);
    }
    blob merged = merge_blobs(files, LENGTH(files), READ_VERIFIED, NULL);
    mp_roster found = roster_of(&merged, 1, READ_VERIFIED);
    ck_assert_uint_eq(found.members.count, 2);
    uint32_t first = found.members.items[0].pid, second = found.members.items[1].pid;
    ck_assert(MP_LOWER(first, second) == 70 && MP_HIGHER(first, second) == 71);
    mp_roster_free(&found);
    blob_free(&merged);
    blob_free(&files[0]);
    blob_free(&files[1]);
}
END_TEST

START_TEST(a_roster_is_refused_inside_a_stream)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    MUST(mp_writer_begin_stream(writer, &(mp_stream_header){.id = 1, .tick = 1}));
    ck_assert_int_eq(mp_writer_roster(writer, &(mp_roster){0}), MP_MISUSE);
    mp_writer_free(writer);
    blob_free(&file);
}
END_TEST

SUITE("format roster", members_and_notes_are_read_back_at_their_extremes,
      a_roster_larger_than_a_record_is_read_back_whole,
      a_roster_owns_its_texts_and_never_stores_a_path, a_merge_keeps_the_rosters_of_all_its_inputs,
      a_roster_is_refused_inside_a_stream)
