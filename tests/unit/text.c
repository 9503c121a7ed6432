#include "lib/base/text.h"
#include "tests/support/suite.h"

#include <stdlib.h>

static void expect(mp_text_style style, const char *text, const char *wanted)
{
    char *escaped = mp_text_escaped(style, text);
    ck_assert_str_eq(escaped, wanted);
    free(escaped);

    size_t size;
    FILE *stream = open_memstream(&escaped, &size);
    mp_text_write(stream, style, text);
    fclose(stream);
    ck_assert_str_eq(escaped, wanted);
    free(escaped);
}

static void expect_number(mp_text_number number, const char *wanted)
{
    ck_assert_str_eq(number.text, wanted);
}

START_TEST(terminal_text_keeps_letters_and_spells_controls)
{
    expect(MP_TEXT_TERMINAL, "café 日本 😀 a\\b \"q\"", "café 日本 😀 a\\b \"q\"");
    expect(MP_TEXT_TERMINAL, "a\nb\r\t\033[2J\177", "a\\nb\\r\\t\\x1b[2J\\x7f");
    expect(MP_TEXT_TERMINAL, "\xc2\x9b \xe2\x80\xa8", "\\xc2\\x9b \\xe2\\x80\\xa8");
}

START_TEST(malformed_utf8_is_spelled_byte_by_byte)
{
    expect(MP_TEXT_TERMINAL, "\xff\x80", "\\xff\\x80");
    expect(MP_TEXT_TERMINAL, "\xc0\xa2", "\\xc0\\xa2");
    expect(MP_TEXT_TERMINAL, "\xed\xa0\x80", "\\xed\\xa0\\x80");
    expect(MP_TEXT_TERMINAL, "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80");
    expect(MP_TEXT_TERMINAL, "x\xe2\x82", "x\\xe2\\x82");
}

START_TEST(csv_fields_are_quoted_when_needed_and_are_never_formulas)
{
    expect(MP_TEXT_CSV, "", "");
    expect(MP_TEXT_CSV, "main\n", "main\\n");
    expect(MP_TEXT_CSV, "f<a, b>(\"x\")", "\"f<a, b>(\"\"x\"\")\"");
    expect(MP_TEXT_CSV, "=SUM(1,2)", "\"\\x3dSUM(1,2)\"");
}

START_TEST(json_strings_are_valid_whatever_the_bytes)
{
    expect(MP_TEXT_JSON, "", "\"\"");
    expect(MP_TEXT_JSON, "é\"\\\n\033\xff", "\"é\\\"\\\\\\n\\u001b\\\\xff\"");
}

START_TEST(shell_words_are_quoted_as_little_as_is_safe)
{
    expect(MP_TEXT_SHELL, "run/a-1.bin", "run/a-1.bin");
    expect(MP_TEXT_SHELL, "", "''");
    expect(MP_TEXT_SHELL, "my $é.bin", "'my $é.bin'");
    expect(MP_TEXT_SHELL, "it's\n\\", "$'it\\'s\\n\\\\'");
}

START_TEST(a_short_buffer_is_cut_and_ended)
{
    char buffer[4];
    ck_assert_uint_eq(mp_text_escape(buffer, sizeof buffer, MP_TEXT_TERMINAL, "ab\ncd"), 6);
    ck_assert_str_eq(buffer, "ab\\");
}

START_TEST(numbers_read_well_at_their_edges)
{
    expect_number(mp_text_bytes(1023), "1023 B");
    expect_number(mp_text_bytes(3 << 19), "1.5 MiB");
    expect_number(mp_text_bytes((1 << 20) - 1), "1.0 MiB");
    expect_number(mp_text_bytes(UINT64_MAX), "16.0 EiB");
    expect_number(mp_text_count(999), "999");
    expect_number(mp_text_count(1234567), "1,234,567");
    expect_number(mp_text_count(UINT64_MAX), "18,446,744,073,709,551,615");
    expect_number(mp_text_duration(250999999), "0.250 s");
    expect_number(mp_text_signal(9), "SIGKILL");
    expect_number(mp_text_signal(16), "signal 16");
    expect_number(mp_text_signal(40), "signal 40");
}

SUITE("text", terminal_text_keeps_letters_and_spells_controls,
      malformed_utf8_is_spelled_byte_by_byte,
      csv_fields_are_quoted_when_needed_and_are_never_formulas,
      json_strings_are_valid_whatever_the_bytes, shell_words_are_quoted_as_little_as_is_safe,
      a_short_buffer_is_cut_and_ended, numbers_read_well_at_their_edges)
