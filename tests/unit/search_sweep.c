/* The set of blocks that a search has yet to read, against an array of flags. */
#include "lib/keeper/search/sweep.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <stdlib.h>

static size_t first_from(const bool *flags, size_t count, size_t from)
{
    for (size_t i = 0; i < count; i++)
        if (flags[(from + i) % count])
            return (from + i) % count;
    return SIZE_MAX;
}

START_TEST(indexes_come_out_once_each_in_sweeps)
{
    static const size_t counts[] = {1, 63, 64, 65, 4095, 4096, 4097, 262144};
    uint64_t seed = 1;
    for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
        const size_t count = counts[c];
        bool *flags = calloc(count, sizeof *flags);
        mp_sweep set;
        REQUIRE(mp_sweep_init(&set, count) && flags);
        for (int step = 0; step < 400; step++) {
            const size_t at = step % 5 ? (size_t)(sample_random(&seed) % count) : count - 1;
            if (sample_random(&seed) % 2) {
                mp_sweep_add(&set, at);
                flags[at] = true;
                continue;
            }
            size_t taken;
            if (!mp_sweep_take(&set, at, &taken))
                taken = SIZE_MAX;
            ck_assert_uint_eq(taken, first_from(flags, count, at));
            if (taken < count)
                flags[taken] = false;
        }
        mp_sweep_free(&set);
        free(flags);
    }
}
END_TEST

SUITE("search sweep", indexes_come_out_once_each_in_sweeps)
