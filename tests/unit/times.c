#include "libfmt/times.h"

#include "tests/support/suite.h"

#include <stdlib.h>
#include <time.h>

#define SECOND UINT64_C(1000000000)
#define ORIGIN (1700000000 * SECOND) /* 2023-11-14T22:13:20Z */

static uint64_t parsed(const char *text)
{
    uint64_t time;
    ck_assert_msg(mp_time_parse(text, ORIGIN, &time), "refused '%s'", text);
    return time;
}

static void use_central_european_time(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
}

START_TEST(a_duration_counts_from_the_origin)
{
    ck_assert_uint_eq(parsed("2m30s"), ORIGIN + 150 * SECOND);
    ck_assert_uint_eq(parsed("-0.25"), ORIGIN - SECOND / 4);
}
END_TEST

START_TEST(a_wall_time_follows_its_zone_or_the_local_one)
{
    static const char *const origins[] = {"2023-11-14T22:13:20Z",      "2023-11-14 22:13:20 UTC",
                                          "2023-11-15T03:43:20+05:30", "2023-11-14T14:13:20-08",
                                          "20231114T171320-0500",      "2023-11-14T23:13:20"};
    use_central_european_time();
    for (size_t i = 0; i < sizeof origins / sizeof *origins; i++)
        ck_assert_uint_eq(parsed(origins[i]), ORIGIN);
    ck_assert_uint_eq(parsed("2023-11-14T22:13:20,5Z"), ORIGIN + SECOND / 2);
    ck_assert_uint_eq(parsed("2023-11-14T22:13Z"), ORIGIN - 20 * SECOND);
    ck_assert_uint_eq(parsed("2023-07-01"), parsed("2023-06-30T22:00Z"));
}
END_TEST

START_TEST(a_time_that_never_was_is_refused)
{
    static const char *const texts[] = {"2023-02-29T00:00Z",
                                        "2023-00-10",
                                        "2023-11-00",
                                        "2023-11-14T24:00Z",
                                        "2023-03-26T02:30",
                                        "1969-12-31T23:59:59Z",
                                        "2262-04-12T00:00Z",
                                        "2023-11-14T",
                                        "2023-11-14T22:13:20.Z",
                                        "2023-11-14T22:13+1",
                                        "2023-11-14T22:13Zulu",
                                        "9000000000",
                                        "-1700000001",
                                        "--1",
                                        "warm",
                                        ""};
    use_central_european_time();
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        ck_assert_msg(!mp_time_parse(texts[i], ORIGIN, &(uint64_t){0}), "took '%s'", texts[i]);
}
END_TEST

START_TEST(printing_adds_the_decimals_that_a_time_needs)
{
    char text[MP_TIME_TEXT_SIZE];
    ck_assert_uint_eq(mp_time_seconds(text, ORIGIN + 12500000000, ORIGIN, 3), 6);
    ck_assert_str_eq(text, "12.500");
    mp_time_seconds(text, ORIGIN + 10, ORIGIN, 3);
    ck_assert_str_eq(text, "0.00000001");
    mp_time_seconds(text, ORIGIN - 100 * SECOND, ORIGIN, 0);
    ck_assert_str_eq(text, "-100");
    mp_time_wall(text, ORIGIN + 1000, 3);
    ck_assert_str_eq(text, "2023-11-14T22:13:20.000001Z");
}
END_TEST

START_TEST(every_printed_time_is_read_back_exactly)
{
    char text[MP_TIME_TEXT_SIZE];
    uint64_t state = 1;
    for (unsigned i = 0; i < 2000; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        uint64_t time = i < 2 ? i * (uint64_t)INT64_MAX : state >> (1 + i % 63);
        mp_time_seconds(text, time, ORIGIN, i % 10);
        ck_assert_uint_eq(parsed(text), time);
        mp_time_wall(text, time, i % 10);
        ck_assert_uint_eq(parsed(text), time);
    }
}
END_TEST

SUITE("times", a_duration_counts_from_the_origin, a_wall_time_follows_its_zone_or_the_local_one,
      a_time_that_never_was_is_refused, printing_adds_the_decimals_that_a_time_needs,
      every_printed_time_is_read_back_exactly)
