#include "lib/base/quantities.h"

#include "tests/support/suite.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SECOND UINT64_C(1000000000)

typedef struct {
    const char *text;
    uint64_t value;
} example;

typedef bool parser(const char *, uint64_t *);

static void expect_values(parser *parse, const example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 7;
        ck_assert_msg(parse(examples[i].text, &value), "refused '%s'", examples[i].text);
        ck_assert_uint_eq(value, examples[i].value);
    }
}

static void expect_refusals(parser *parse, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 7;
        ck_assert_msg(!parse(texts[i], &value), "took '%s'", texts[i]);
        ck_assert_uint_eq(value, 7);
    }
}

START_TEST(sizes_are_exact)
{
    static const example sizes[] = {
        {"0", 0},
        {"4096", 4096},
        {"512K", 512 << 10},
        {"512k", 512 << 10},
        {"3Mi", 3 << 20},
        {"1.5GiB", 3 << 29},
        {" 10 MB ", 10000000},
        {"2 bytes", 2},
        {".5K", 512},
        {"0.1K", 102},
        {"1E", UINT64_C(1) << 60},
        {"18446744073709551615", UINT64_MAX},
        {"15.99999999999999999999999999EiB", UINT64_MAX},
    };
    expect_values(mp_parse_size, sizes, COUNT(sizes));
}
END_TEST

START_TEST(malformed_and_huge_sizes_are_refused)
{
    static const char *const texts[] = {
        "",    " ",   "K",    "-1",   "+1",  "1.",  ".",     "1,5",
        "1.5", "1KK", "1Kbs", "0x10", "1e3", "1 2", "16EiB", "18446744073709551616"};
    expect_refusals(mp_parse_size, texts, COUNT(texts));
}
END_TEST

START_TEST(durations_are_exact)
{
    static const example durations[] = {
        {"12.5", 12500000000},     {"90s", 90 * SECOND},
        {"250ms", 250000000},      {"2m30s", 150 * SECOND},
        {"10 min", 600 * SECOND},  {"1 Hour 2 minutes", 3720 * SECOND},
        {"1.5d", 129600 * SECOND}, {"7us", 7000},
        {"7\xc2\xb5s", 7000},      {"01:30", 90 * SECOND},
        {"90:00", 5400 * SECOND},  {"1:02:03.5", 3723500000000},
        {"0.0000000019", 1},       {"18446744073.709551615", UINT64_MAX},
    };
    expect_values(mp_parse_duration, durations, COUNT(durations));
}
END_TEST

START_TEST(malformed_and_huge_durations_are_refused)
{
    static const char *const texts[] = {"",
                                        "s",
                                        "-1",
                                        "2m30",
                                        "30s2m",
                                        "1m1m",
                                        "5 mice",
                                        "1:5",
                                        "1:60",
                                        "1:30s",
                                        "1.5:00",
                                        "1:",
                                        "1:00:00:00",
                                        ":30",
                                        "1:.5",
                                        "213504d",
                                        "18446744073.709551616"};
    expect_refusals(mp_parse_duration, texts, COUNT(texts));
}
END_TEST

SUITE("quantities", sizes_are_exact, malformed_and_huge_sizes_are_refused, durations_are_exact,
      malformed_and_huge_durations_are_refused)
