/* Where a reader's bytes come from: paths, pipes and wrappers, and files that change. */
#include "lib/base/hash.h"
#include "lib/tail/recover.h"
#include "libfmt/evidence.h"
#include "libfmt/input/bulk.h"
#include "tests/support/forge.h"
#include "tests/support/packing.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static blob (*const packers[])(const blob *) = {pack_gzip, pack_lz4, pack_zstd};
static char directory[] = "/tmp/mp-inputs-XXXXXX";
static blob capture, reading;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_directory(void)
{
    nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* Moves to a new directory, and returns a new reader. */
static mp_reader *set_up(size_t events)
{
    REQUIRE(mkdtemp(directory) && chdir(directory) == 0 && atexit(remove_directory) == 0);
    capture = sample_capture(&(mp_writer_options){.record_events = 500}, 1, 2, events);
    reading = transcript_of(&capture, 1, READ_LAZILY);
    mp_reader *reader;
    MUST(mp_reader_new(NULL, &reader));
    return reader;
}

/* Frees the reader. */
static void expect_the_capture(mp_reader *reader)
{
    blob text = {0};
    MUST(mp_reader_start(reader));
    MUST(transcribe(reader, &text));
    REQUIRE(blob_equal(&text, &reading));
    blob_free(&text);
    mp_reader_free(reader);
}

static void expect_failure(mp_reader *reader, mp_status status, int error, size_t input)
{
    size_t blamed;
    ck_assert_int_eq(status, MP_IO);
    ck_assert_int_eq(mp_reader_error(reader, &blamed).sys_errno, error);
    ck_assert_uint_eq(blamed, input);
}

START_TEST(a_pipe_reads_as_a_file_does_packed_or_not)
{
    mp_reader *reader = set_up(20000);
    blob forms[] = {blob_of(capture.data, capture.size), pack_gzip(&capture), pack_lz4(&capture),
                    pack_zstd(&capture)};
    for (size_t i = 0; i < LENGTH(forms); i++) {
        int ends[2];
        REQUIRE(pipe(ends) == 0 && fcntl(ends[0], F_SETFL, i ? O_NONBLOCK : 0) == 0);
        pid_t child = fork();
        if (child == 0)
            _exit(mp_fd_sink(&ends[1]).write(&ends[1], forms[i].data, forms[i].size));
        close(ends[1]);
        MUST(mp_reader_add_fd(reader, ends[0], "pipe"));
        MUST(mp_reader_input(reader, 0)->verdict.status);
        ck_assert_uint_eq(mp_reader_evidence(reader, 0)->wrapper, i);
        REQUIRE(close(ends[0]) == 0 && waitpid(child, NULL, 0) == child);
        expect_the_capture(reader);
        blob_free(&forms[i]);
        MUST(mp_reader_new(NULL, &reader));
    }
    mp_reader_free(reader);
}
END_TEST

START_TEST(a_descriptor_is_read_from_its_position_and_stays_open)
{
    mp_reader *reader = set_up(100);
    blob_splice(&capture, 0, 0, "junk", 4);
    blob_save(&capture, "a");
    int fd = open("a", O_RDONLY);
    REQUIRE(lseek(fd, 4, SEEK_SET) == 4);
    MUST(mp_reader_add_fd(reader, fd, NULL));
    MUST(mp_reader_input(reader, 0)->verdict.status);
    char start[MP_SIGNATURE_SIZE];
    MUST(mp_reader_read_bytes(reader, 0, start, sizeof start, 0));
    ck_assert_mem_eq(start, MP_SIGNATURE, sizeof start);
    expect_failure(reader, mp_reader_read_bytes(reader, 0, start, 1, capture.size), EINVAL, 0);
    expect_the_capture(reader);
    ck_assert_int_eq(close(fd), 0);
}
END_TEST

START_TEST(inputs_that_cannot_be_read_leave_the_reader_usable)
{
    mp_reader *reader = set_up(100);
    blob packed = pack_gzip(&capture);
    blob_save(&packed, "packed");
    blob_free(&packed);
    expect_failure(reader, mp_reader_add_path(reader, "absent"), ENOENT, 0);
    expect_failure(reader, mp_reader_add_path(reader, "."), EISDIR, 1);
    expect_failure(reader, mp_reader_add_fd(reader, -1, "closed"), EBADF, 2);
    setenv("TMPDIR", "absent", 1);
    expect_failure(reader, mp_reader_add_path(reader, "packed"), ENOENT, 3);
    ck_assert_int_eq(mp_reader_input(reader, 3)->verdict.status, MP_IO);
    setenv("TMPDIR", ".", 1);
    MUST(mp_reader_add_path(reader, "packed"));
    expect_the_capture(reader);
}
END_TEST

START_TEST(several_members_or_frames_in_a_row_are_one_input)
{
    mp_reader_free(set_up(100));
    for (size_t i = 0; i < LENGTH(packers); i++) {
        blob packed = packers[i](&(blob){.data = capture.data, .size = 333});
        blob rest = packers[i](&(blob){.data = capture.data + 333, .size = capture.size - 333});
        blob_append(&packed, rest.data, rest.size);
        MUST(verdict_of(&packed).status);
        blob_append(&packed, "trailing garbage", 16);
        ck_assert_str_eq(verdict_of(&packed).rule, "file.wrapper");
        blob_free(&packed);
        blob_free(&rest);
    }
}
END_TEST

START_TEST(a_cut_wrapper_gives_a_prefix_and_is_unfinished)
{
    mp_reader_free(set_up(30000));
    for (size_t i = 0; i < LENGTH(packers); i++) {
        blob packed = packers[i](&capture);
        size_t whole = packed.size, unpacked = capture.size;
        for (size_t lost = 1; lost < whole; lost += lost < 12 ? 1 : 9973) {
            packed.size = whole - lost;
            mp_reader *reader = read_blobs(&packed, 1, READ_LAZILY);
            const mp_input_report *report = mp_reader_input(reader, 0);
            REQUIRE(report->verdict.status == MP_TRUNCATED && report->size <= unpacked);
            REQUIRE(mp_reader_evidence(reader, 0)->wrapper_status == MP_TRUNCATED);
            REQUIRE(lost > 4 ? report->size + 3 * lost + (64 << 10) > capture.size
                             : report->size == capture.size);
            unpacked = report->size;
            mp_reader_free(reader);
        }
        blob_free(&packed);
    }
}
END_TEST

START_TEST(a_wrapper_with_a_wrong_checksum_gives_all_but_is_corrupt)
{
    mp_reader *reader = set_up(30000);
    for (size_t i = 0; i < LENGTH(packers); i++) {
        blob packed = packers[i](&capture);
        packed.data[packed.size - 2] ^= 1;
        const char path[] = {(char)('a' + i), 0};
        blob_save(&packed, path);
        blob_free(&packed);
        MUST(mp_reader_add_path(reader, path));
        ck_assert_int_eq(mp_reader_input(reader, i)->verdict.status, MP_CORRUPT);
        ck_assert_uint_eq(mp_reader_input(reader, i)->size, capture.size);
    }
    expect_the_capture(reader);
}
END_TEST

START_TEST(other_formats_are_named_at_once_also_inside_a_wrapper)
{
    mp_reader_free(set_up(30000));
    static const char tar[] = {[257] = 'u', 's', 't', 'a', 'r', 0};
#define CASE(start, name)              \
    {                                  \
        start, sizeof(start) - 1, name \
    }
    const struct {
        const char *start;
        size_t size;
        const char *name;
    } cases[] = {
        CASE("memray\0\14", "memray"),
        CASE("v 10400 2\nx", "heaptrack"),
        CASE("desc: (none)\n", "massif"),
        CASE("PERFILE2", "perf"),
        CASE("\3757zXZ\0", "xz"),
        CASE("BZh9", "bzip2"),
        CASE("PK\3\4", "zip"),
        CASE(tar, "tar"),
        CASE("\177ELF", "ELF"),
        CASE(MP_TAIL_SIGNATURE, "tail"),
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        blob plain = blob_of(cases[i].start, cases[i].size);
        blob_append(&plain, capture.data, capture.size);
        blob forms[] = {plain, pack_gzip(&plain), pack_lz4(&plain), pack_zstd(&plain), {0}};
        forms[4] = pack_gzip(&forms[3]);
        mp_reader *reader = read_blobs(forms, LENGTH(forms), READ_VERIFIED);
        ck_assert_uint_le(forms[0].bytes_read, 512);
        for (size_t j = 0; j < LENGTH(forms); j++) {
            ck_assert_str_eq(mp_reader_input(reader, j)->verdict.rule, "file.kind");
            ck_assert_str_eq(mp_foreign_name(mp_reader_evidence(reader, j)->foreign),
                             j < 4 ? cases[i].name : "twice compressed");
            blob_free(&forms[j]);
        }
        ck_assert_uint_eq(mp_reader_stream_count(reader), 0);
        mp_reader_free(reader);
    }
}
END_TEST

START_TEST(a_file_that_grows_is_read_as_it_was)
{
    mp_reader *reader = set_up(100);
    blob_save(&capture, "a");
    MUST(mp_reader_add_path(reader, "a"));
    blob_append(&capture, "more", 4);
    blob_save(&capture, "a");
    expect_the_capture(reader);
}
END_TEST

static void shrink(blob *file)
{
    file->size /= 2;
}

static void flip_a_payload(blob *file)
{
    file->data[forge_find(file, MP_RECORD_EVENTS, 1).offset + MP_HEADER_SIZE] ^= 1;
}

static void flip_a_header(blob *file)
{
    file->data[forge_find(file, MP_RECORD_EVENTS, 1).offset + 20] ^= 1;
}

static void renumber(blob *file)
{
    file->data[forge_find(file, MP_RECORD_EVENTS, 1).offset + 16] ^= 1;
    forge_rehash(file);
}

START_TEST(a_file_that_changes_between_passes_is_noticed)
{
    mp_reader_free(set_up(30000));
    void (*const changes[])(blob *) = {shrink, flip_a_payload, flip_a_header, renumber};
    for (size_t i = 0; i < 3 * LENGTH(changes); i++) {
        mp_reader *reader;
        MUST(mp_reader_new(NULL, &reader));
        blob_save(&capture, "a");
        MUST(mp_reader_add_path(reader, "a"));
        MUST(mp_reader_start(reader));
        blob changed = blob_of(capture.data, capture.size), out = {0};
        changes[i / 3](&changed);
        blob_save(&changed, "a");
        mp_sink sink = blob_sink(&out);
        mp_status status = i % 3 == 0   ? transcribe(reader, &out)
                           : i % 3 == 1 ? mp_merge(reader, NULL, &sink)
                                        : mp_reader_verify(reader);
        expect_failure(reader, status, ESTALE, 0);
        mp_reader_free(reader);
        blob_free(&changed);
        blob_free(&out);
    }
}
END_TEST

START_TEST(two_thousand_inputs_need_few_descriptors_and_a_replaced_one_is_noticed)
{
    enum { FILES = 2000 };
    mp_reader *reader = set_up(10);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    for (uint64_t id = 1; id <= FILES; id++) {
        blob file = sample_capture(NULL, id, 1, 10), packed = pack_gzip(&file);
        file.data[file.size - 1] ^= id % 7 == 0;
        char name[16];
        snprintf(name, sizeof name, "%d", (int)id);
        blob_save(id % 3 ? &file : &packed, name);
        MUST(mp_reader_add_path(reader, name));
        blob_free(&file);
        blob_free(&packed);
    }
    MUST(mp_reader_start(reader));
    blob merged = {0};
    mp_sink sink = blob_sink(&merged);
    MUST(mp_merge(reader, NULL, &sink));
    mp_reader *again = read_blobs(&merged, 1, READ_VERIFIED);
    MUST(mp_reader_input(again, 0)->verdict.status);
    ck_assert_uint_eq(mp_reader_input(again, 0)->events, 10 * FILES);
    mp_reader_free(again);

    REQUIRE(mkfifo("new", 0600) == 0 && rename("new", "1000") == 0);
    expect_failure(reader, mp_merge(reader, NULL, &sink), ESTALE, 999);
    REQUIRE(remove("1000") == 0);
    expect_failure(reader, mp_merge(reader, NULL, &sink), ENOENT, 999);
    mp_reader_free(reader);
    blob_free(&merged);
}
END_TEST

START_TEST(the_vector_paths_agree_with_the_plain_ones)
{
    uint64_t seed = 1;
    uint8_t bytes[3000], header[MP_HEADER_SIZE];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)MP_SYNC[sample_random(&seed) % 5];
    for (size_t size = 0; size < sizeof bytes; size++)
        REQUIRE(mp_bulk_hash(bytes + 1, size) == mp_hash(bytes + 1, size));
    mp_record_encode(&(mp_record){0}, header);
    for (size_t at = 0; at < 600; at++) {
        memset(bytes, 1, at % 2 * at);
        memcpy(bytes + at, header, sizeof header);
        REQUIRE(mp_find_header(bytes, sizeof bytes) == bytes + at);
        REQUIRE(mp_find_header(bytes, at + sizeof header) == bytes + at);
        REQUIRE(!mp_find_header(bytes, at + sizeof header - 1));
    }
}
END_TEST

SUITE("format inputs", a_pipe_reads_as_a_file_does_packed_or_not,
      a_descriptor_is_read_from_its_position_and_stays_open,
      inputs_that_cannot_be_read_leave_the_reader_usable,
      several_members_or_frames_in_a_row_are_one_input,
      a_cut_wrapper_gives_a_prefix_and_is_unfinished,
      a_wrapper_with_a_wrong_checksum_gives_all_but_is_corrupt,
      other_formats_are_named_at_once_also_inside_a_wrapper, a_file_that_grows_is_read_as_it_was,
      a_file_that_changes_between_passes_is_noticed,
      two_thousand_inputs_need_few_descriptors_and_a_replaced_one_is_noticed,
      the_vector_paths_agree_with_the_plain_ones)
