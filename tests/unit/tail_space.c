/* Holes are made inaccessible here, so that reserving one fails and touching one crashes. */
#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/tail/entry.h"
#include "lib/tail/space.h"
#include "tests/support/reading.h"
#include "tests/support/rig.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HOST_BLOCKS = MP_BLOCKS - MP_OUTSIDE_BLOCKS, BASE_BLOCKS = 4, STACKS = 40000 };

/* A busy tail takes more than this. How much more varies from run to run. */
enum { BUSY_SIZE = 6656 << 10 };

static rig *r;
static mp_tail *tail;
static uint64_t published, heads[HOST_BLOCKS];

static void begin(void)
{
    r = rig_new(0);
    tail = &r->memory->tail;
    published = 0;
    for (size_t i = 0; i < HOST_BLOCKS; i++)
        heads[i] = 0;
    REQUIRE(mp_tail_reserve_base(tail));
}

static void protect_holes(int protection)
{
    size_t page = (size_t)getpagesize();
    for (char *at = (char *)tail; at < (char *)tail->parked; at += page) {
        bool is_hole = true;
        for (size_t part = 0; part < page; part += MP_SPACE_UNIT)
            is_hole &= !mp_tail_is_reserved(tail, at + part, 1);
        REQUIRE(!is_hole || mprotect(at, page, protection) == 0);
    }
}

static mp_block *host_block(unsigned number)
{
    return &tail->blocks[MP_OUTSIDE_BLOCKS + number];
}

/* Event number n is known by its size. The addresses do not compress. */
static void publish(unsigned block, unsigned count)
{
    for (heads[block] += count; count--; published++)
        rig_publish(r, block,
                    (mp_entry){.label = mp_label(7, MP_EVENT_ALLOC, MP_CALL_MALLOC),
                               .address = mp_hash(&published, sizeof published) | 1,
                               .size = published + 1});
}

static int borrow(unsigned block)
{
    return mp_tail_borrow_block(tail, host_block(block), heads[block]);
}

static void fill_blocks(unsigned first, unsigned end)
{
    for (unsigned block = first; block < end; block++) {
        REQUIRE(borrow(block) == 0);
        publish(block, MP_BLOCK_ENTRIES);
        mp_tail_return_block(host_block(block));
    }
}

/* Frees the file. */
static void expect_everything(blob file, uint32_t stacks)
{
    blob list = {0};
    mp_reader *reader = read_blobs(&file, 1, READ_VERIFIED);
    REQUIRE(mp_reader_input(reader, 0)->verdict.status == MP_OK);
    collect_events(reader, 0, &list);
    ck_assert_uint_eq(list.size / sizeof(mp_event), published);
    for (size_t n = 0; n < published; n++)
        REQUIRE(((const mp_event *)list.data)[n].size == n + 1);
    ck_assert_uint_eq(rig_count_stacks(&file, stacks + 1), stacks);
    mp_reader_free(reader);
    blob_free(&list);
    blob_free(&file);
}

/* Both a repair and the keeper. */
static void finish(uint32_t stacks)
{
    blob file = rig_file(r);
    expect_everything(rig_recover(&file, r), stacks);
    blob_free(&file);
    ck_assert(rig_drain(r, MP_PARTY_OUTSIDE, true) == MP_DRAIN_ENDED);
    expect_everything(rig_file(r), stacks);
    rig_free(r);
}

/* The first look finds the host busy. */
static void fall_quiet(void)
{
    mp_drain *keeper = &r->drains[MP_PARTY_OUTSIDE];
    ck_assert(rig_drain(r, MP_PARTY_OUTSIDE, false) == MP_DRAIN_DONE);
    keeper->paced_at = mp_monotonic_now() - 1000000000;
    ck_assert(!mp_drain_trim_if_quiet(keeper));
    keeper->paced_at -= 1000000000;
    ck_assert(mp_drain_trim_if_quiet(keeper));
}

static void be_busy(void)
{
    rig_define_stacks(r, 1, STACKS + 1);
    fill_blocks(0, HOST_BLOCKS);
    ck_assert(rig_drain(r, MP_PARTY_HOST, false) == MP_DRAIN_DONE);
    ck_assert_uint_gt(mp_tail_reserved_size(tail), BUSY_SIZE);
}

/* qemu-user accepts the advice and does nothing. */
static bool can_punch_holes(void)
{
    size_t size = (size_t)getpagesize();
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    *page = 1;
    bool punched = madvise(page, size, MADV_REMOVE) == 0 && *page == 0;
    munmap(page, size);
    return punched;
}

static uint64_t file_space(void)
{
    struct stat status;
    REQUIRE(fstat(r->fd, &status) == 0);
    return (uint64_t)status.st_blocks * 512;
}

START_TEST(the_base_alone_records_everything)
{
    begin();
    protect_holes(PROT_NONE);
    ck_assert_int_eq(borrow(HOST_BLOCKS - 1), ENOSPC);
    for (uint32_t round = 0; round < 10; round++) {
        rig_define_stacks(r, round * STACKS / 10 + 1, (round + 1) * STACKS / 10 + 1);
        fill_blocks(0, BASE_BLOCKS);
        ck_assert(rig_drain(r, round % 2, false) == MP_DRAIN_DONE);
    }
    finish(STACKS);
}
END_TEST

START_TEST(writing_the_base_takes_the_same_space_as_reserving_it)
{
    begin();
    int fd = memfd_create("tail", 0);
    REQUIRE(ftruncate(fd, (off_t)mp_tail_file_size(false)) == 0);
    ck_assert(mp_tail_write_base(fd));
    mp_tail *written = mmap(NULL, sizeof *written, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(written != MAP_FAILED);
    ck_assert_mem_eq((void *)written->holes, (void *)tail->holes, sizeof tail->holes);
    ck_assert_uint_eq(mp_tail_reserved_size(written), 264 << 10);
    for (off_t at = 0; at < (off_t)mp_tail_file_size(false); at += MP_SPACE_UNIT)
        if (mp_tail_is_reserved(written, (char *)written + at, 1))
            ck_assert_int_eq(lseek(fd, at, SEEK_DATA), at);
    munmap(written, sizeof *written);
    close(fd);
    ck_assert(!mp_tail_write_base(fd));
    rig_free(r);
}
END_TEST

START_TEST(without_space_for_a_large_chunk_it_makes_small_ones)
{
    begin();
    fill_blocks(0, 100);
    protect_holes(PROT_NONE);
    finish(0);
}
END_TEST

START_TEST(a_quiet_tail_gives_its_space_back_and_can_grow_again)
{
    begin();
    be_busy();
    uint64_t before = file_space();
    fall_quiet();
    ck_assert_uint_le(mp_tail_reserved_size(tail), 400 << 10);
    if (can_punch_holes())
        ck_assert_uint_gt(before - file_space(), 6 << 20);
    else
        fputs("skipped: the space of the file, since MADV_REMOVE does nothing here\n", stderr);
    protect_holes(PROT_NONE);
    fill_blocks(0, BASE_BLOCKS);
    ck_assert(rig_drain(r, MP_PARTY_HOST, false) == MP_DRAIN_DONE);
    protect_holes(PROT_READ | PROT_WRITE);
    rig_define_stacks(r, STACKS + 1, 2 * STACKS + 1);
    fill_blocks(100, 200);
    finish(2 * STACKS);
}
END_TEST

START_TEST(a_trim_spares_what_is_borrowed_or_not_drained)
{
    begin();
    be_busy();
    ck_assert_int_eq(borrow(50), 0);
    fill_blocks(60, 61);
    rig_define_stacks(r, STACKS + 1, STACKS + 1001);
    const mp_drain *host = &r->drains[MP_PARTY_HOST];
    mp_tail_trim(tail, host->commit, &host->state);
    ck_assert(!mp_tail_is_reserved(tail, host_block(70), 1));
    protect_holes(PROT_NONE);
    publish(50, 10);
    finish(STACKS + 1000);
}
END_TEST

START_TEST(a_pinned_tail_is_not_trimmed)
{
    begin();
    be_busy();
    mp_tail_pin(tail);
    fall_quiet();
    ck_assert_uint_gt(mp_tail_reserved_size(tail), BUSY_SIZE);
    finish(STACKS);
}
END_TEST

/* It is put back to just before the end of its second round. */
START_TEST(a_trimmer_that_never_finishes_costs_nothing)
{
    begin();
    be_busy();
    fall_quiet();
    for (size_t word = 0; word < MP_SPACE_WORDS; word++)
        tail->holes[word] &= ~tail->leaving[word];
    tail->gate |= 1;
    ck_assert_int_eq(borrow(HOST_BLOCKS - 1), EBUSY);
    fill_blocks(0, 300);
    rig_define_stacks(r, STACKS + 1, 2 * STACKS + 1);
    finish(2 * STACKS);
}
END_TEST

START_TEST(a_damaged_list_of_holes_hides_nothing_from_a_repair)
{
    begin();
    fill_blocks(0, 10);
    for (size_t word = 0; word < MP_SPACE_WORDS; word++)
        tail->holes[word] = UINT64_MAX;
    blob file = rig_file(r);
    expect_everything(rig_recover(&file, r), 0);
    blob_free(&file);
    rig_free(r);
}
END_TEST

SUITE("tail space", the_base_alone_records_everything,
      writing_the_base_takes_the_same_space_as_reserving_it,
      without_space_for_a_large_chunk_it_makes_small_ones,
      a_quiet_tail_gives_its_space_back_and_can_grow_again,
      a_trim_spares_what_is_borrowed_or_not_drained, a_pinned_tail_is_not_trimmed,
      a_trimmer_that_never_finishes_costs_nothing,
      a_damaged_list_of_holes_hides_nothing_from_a_repair)
