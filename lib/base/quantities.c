#include "lib/base/quantities.h"

#include <string.h>

#define SECOND UINT64_C(1000000000)
#define MINUTE (60 * SECOND)

/* The fraction stays text until its unit is known, so that no digit is rounded away. */
typedef struct {
    uint64_t whole;
    const char *fraction;
    size_t fraction_digits;
} decimal;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static const char *skip_spaces(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

/* Returns the end of the number, or NULL. */
static const char *read_decimal(const char *text, decimal *number)
{
    *number = (decimal){0};
    if (!is_digit(text[*text == '.']))
        return NULL;
    for (; is_digit(*text); text++)
        if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
            __builtin_add_overflow(number->whole, *text - '0', &number->whole))
            return NULL;
    if (*text != '.')
        return text;
    number->fraction = ++text;
    for (; is_digit(*text); text++)
        number->fraction_digits++;
    return number->fraction_digits ? text : NULL;
}

/* No unit is above 2^60, so ten of them fit. */
static bool add_units(uint64_t *total, const decimal *number, uint64_t unit)
{
    uint64_t part = 0, whole;
    for (size_t i = number->fraction_digits; i-- > 0;)
        part = (part + (uint64_t)(number->fraction[i] - '0') * unit) / 10;
    return !__builtin_mul_overflow(number->whole, unit, &whole) &&
           !__builtin_add_overflow(*total, whole, total) &&
           !__builtin_add_overflow(*total, part, total);
}

/* Takes one of the space-separated `words` from *text, if it stands there as a whole word. */
static bool take_word(const char **text, const char *words)
{
    while (*words) {
        const char *at = *text;
        for (; *words && *words != ' ' && lower(*at) == *words; words++)
            at++;
        if ((!*words || *words == ' ') && (lower(*at) < 'a' || lower(*at) > 'z')) {
            *text = at;
            return true;
        }
        while (*words && *words++ != ' ')
            continue;
    }
    return false;
}

static uint64_t take_size_unit(const char **text)
{
    uint64_t powers_of_two = 1, powers_of_ten = 1;
    for (const char *prefix = "kmgtpe"; *prefix; prefix++) {
        powers_of_two *= 1024;
        powers_of_ten *= 1000;
        if (lower(**text) != *prefix)
            continue;
        ++*text;
        if (take_word(text, "b"))
            return powers_of_ten;
        take_word(text, "i ib");
        return powers_of_two;
    }
    take_word(text, "b byte bytes");
    return 1;
}

bool mp_parse_size(const char *text, uint64_t *bytes)
{
    decimal number;
    uint64_t total = 0;
    const char *start = text;
    text = read_decimal(skip_spaces(text), &number);
    if (!text)
        return false;
    text = skip_spaces(text);
    uint64_t unit = take_size_unit(&text);
    /* With a fraction of a byte, the unit was forgotten. */
    if (*skip_spaces(text) || (unit == 1 && memchr(start, '.', (size_t)(text - start))) ||
        !add_units(&total, &number, unit))
        return false;
    *bytes = total;
    return true;
}

/* 0 if there is none. */
static uint64_t take_time_unit(const char **text)
{
    static const struct {
        char words[44];
        uint64_t nanoseconds;
    } units[] = {
        {"d day days", MINUTE * 60 * 24},
        {"h hr hrs hour hours", MINUTE * 60},
        {"m min mins minute minutes", MINUTE},
        {"s sec secs second seconds", SECOND},
        {"ms msec millisecond milliseconds", 1000000},
        {"us usec \xc2\xb5s \xce\xbcs microsecond microseconds", 1000},
        {"ns nsec nanosecond nanoseconds", 1},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (take_word(text, units[i].words))
            return units[i].nanoseconds;
    return 0;
}

/* "2m30s". Units must fall, which catches a slip such as "1m30m". */
static bool read_terms(const char *text, uint64_t *total)
{
    for (uint64_t previous = UINT64_MAX; *text; text = skip_spaces(text)) {
        decimal number;
        text = read_decimal(text, &number);
        if (!text)
            return false;
        text = skip_spaces(text);
        uint64_t unit = take_time_unit(&text);
        if (!unit || unit >= previous || !add_units(total, &number, unit))
            return false;
        previous = unit;
    }
    return true;
}

/* "S", "M:SS" or "H:MM:SS", where only the seconds may have a fraction. */
static bool read_clock(const char *text, uint64_t *total)
{
    decimal fields[3];
    size_t count = 0;
    for (;; text++) {
        decimal *field = &fields[count++];
        const char *start = text;
        text = read_decimal(text, field);
        if (!text || (count > 1 && (field->whole > 59 || !is_digit(*start) || !is_digit(start[1]))))
            return false;
        if (*text != ':')
            break;
        if (field->fraction || count == 3)
            return false;
    }
    for (uint64_t unit = SECOND; count > 0; unit *= 60)
        if (!add_units(total, &fields[--count], unit))
            return false;
    return !*skip_spaces(text);
}

bool mp_parse_duration(const char *text, uint64_t *nanoseconds)
{
    uint64_t clock = 0, terms = 0;
    text = skip_spaces(text);
    if (read_clock(text, &clock))
        *nanoseconds = clock;
    else if (*text && read_terms(text, &terms))
        *nanoseconds = terms;
    else
        return false;
    return true;
}
