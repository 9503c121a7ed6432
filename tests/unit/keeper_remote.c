/* Reading a process's memory through the cache of pages. */
#include "lib/keeper/running/remote.h"
#include "tests/support/blob.h"
#include "tests/support/suite.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 2 * MP_REMOTE_PAGES * MP_REMOTE_PAGE };

static mp_remote_cache cache;
static mp_remote remote;
static uint8_t *memory;

/* A file stands in for /proc/PID/mem, so an address is an offset, and one past the end is bad. */
static void begin(void)
{
    int fd = memfd_create("memory", 0);
    REQUIRE(ftruncate(fd, SIZE) == 0);
    memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REQUIRE(memory != MAP_FAILED);
    for (size_t i = 0; i < SIZE; i++)
        memory[i] = (uint8_t)(i % 251);
    remote = (mp_remote){.fd = fd, .cache = &cache};
    memcpy(&remote.challenge, memory, sizeof remote.challenge);
    mp_remote_cache_empty(&cache);
}

START_TEST(reads_are_right_across_pages_and_beyond_the_caches_size)
{
    begin();
    static uint8_t copy[2 * MP_REMOTE_PAGE];
    for (size_t size = 8; size <= sizeof copy; size *= 2) {
        for (size_t at = 0; at + size <= SIZE; at += MP_REMOTE_PAGE - 3) {
            ck_assert(mp_remote_read(&remote, at, copy, size));
            ck_assert_mem_eq(copy, memory + at, size);
        }
    }
    for (int twice = 0; twice < 2; twice++)
        ck_assert(!mp_remote_read(&remote, SIZE - 4, copy, 8));
}
END_TEST

START_TEST(a_change_shows_once_the_cache_is_emptied)
{
    begin();
    uint64_t before = mp_remote_word(&remote, 64);
    memset(memory + 64, 0, sizeof before);
    ck_assert(before && mp_remote_word(&remote, 64) == before);
    mp_remote_cache_empty(&cache);
    ck_assert(!mp_remote_word(&remote, 64));
}
END_TEST

START_TEST(the_challenge_is_read_anew_after_any_fresh_read)
{
    static uint8_t copy[2 * MP_REMOTE_PAGE];
    const size_t sizes[] = {8, sizeof copy};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        begin();
        ck_assert(mp_remote_word(&remote, 0) == remote.challenge && mp_remote_is_genuine(&remote));
        memory[0]++;
        ck_assert(mp_remote_read(&remote, MP_REMOTE_PAGE, copy, sizes[i]));
        ck_assert(!mp_remote_is_genuine(&remote));
    }
}
END_TEST

SUITE("keeper remote", reads_are_right_across_pages_and_beyond_the_caches_size,
      a_change_shows_once_the_cache_is_emptied, the_challenge_is_read_anew_after_any_fresh_read)
