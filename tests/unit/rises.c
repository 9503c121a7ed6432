#include "lib/heap/resident/rises.h"
#include "tests/support/suite.h"

#include <stdlib.h>

enum { READ = 1, JOIN, LINES };

static mp_rises rises;
static uint64_t given[LINES];

static void rise(uint32_t line, uint64_t bytes)
{
    ck_assert(mp_rises_add(&rises, (mp_rise){.line.stack = line, .beyond_heap = bytes}));
}

static void end_scan(uint64_t found)
{
    ck_assert_uint_eq(mp_rises_deal(&rises, found), 0);
    for (size_t i = 0; i < rises.lines.count; i++)
        given[rises.lines.items[i].line.stack] += rises.lines.items[i].share;
    mp_rises_settle(&rises);
}

START_TEST(what_each_scan_misses_of_a_steep_rise_stays_with_its_line)
{
    rise(READ, 32);
    mp_rises_begin_scan(&rises);
    rise(READ, 32);
    end_scan(32);

    rise(JOIN, 32);
    mp_rises_begin_scan(&rises);
    rise(JOIN, 32);
    end_scan(64);

    mp_rises_begin_scan(&rises);
    end_scan(32);
    ck_assert_uint_eq(given[READ], 64);
    ck_assert_uint_eq(given[JOIN], 64);
    free(rises.lines.items);
}
END_TEST

SUITE("rises", what_each_scan_misses_of_a_steep_rise_stays_with_its_line)
