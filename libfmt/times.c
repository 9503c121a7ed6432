/* Or a 32-bit system would misprint times from 2038 on. No time_t leaves this file. */
#define _TIME_BITS 64

#include "libfmt/times.h"

#include "lib/base/quantities.h"

#include <string.h>
#include <time.h>

enum { SECOND = 1000000000 };

static bool take_char(const char **text, const char *choices)
{
    if (!**text || !strchr(choices, **text))
        return false;
    ++*text;
    return true;
}

static bool take_digits(const char **text, int digits, int highest, int *value)
{
    int sum = 0;
    for (int i = 0; i < digits; i++) {
        char c = (*text)[i];
        if (c < '0' || c > '9')
            return false;
        sum = sum * 10 + (c - '0');
    }
    if (sum > highest)
        return false;
    *text += digits;
    *value = sum;
    return true;
}

/* ISO 8601 may leave its separators out. */
static bool take_field(const char **text, const char *separator, int highest, int *value)
{
    const char *at = *text;
    take_char(&at, separator);
    if (!take_digits(&at, 2, highest, value))
        return false;
    *text = at;
    return true;
}

static bool take_date(const char **text, struct tm *fields)
{
    if (!take_digits(text, 4, 9999, &fields->tm_year) ||
        !take_field(text, "-", 12, &fields->tm_mon) || !take_field(text, "-", 31, &fields->tm_mday))
        return false;
    fields->tm_year -= 1900;
    fields->tm_mon--;
    return true;
}

static bool take_time_of_day(const char **text, struct tm *fields, int *nanoseconds)
{
    if (!take_digits(text, 2, 23, &fields->tm_hour))
        return false;
    if (!take_field(text, ":", 59, &fields->tm_min) ||
        !take_field(text, ":", 59, &fields->tm_sec) || !take_char(text, ".,"))
        return true;
    const char *start = *text;
    for (int unit = SECOND / 10, digit; take_digits(text, 1, 9, &digit); unit /= 10)
        *nanoseconds += digit * unit;
    return *text > start;
}

static bool read_zone(const char *text, int *seconds_east)
{
    int hours = 0, minutes = 0;
    take_char(&text, " ");
    int sign = *text == '-' ? -1 : 1;
    if (take_char(&text, "+-")) {
        if (!take_digits(&text, 2, 23, &hours))
            return false;
        take_field(&text, ":", 59, &minutes);
    } else if (strcmp(text, "UTC") == 0) {
        text += 3;
    } else if (!take_char(&text, "Zz")) {
        return false;
    }
    *seconds_east = sign * (hours * 3600 + minutes * 60);
    return !*text;
}

static bool parse_wall(const char *text, uint64_t *time)
{
    struct tm fields = {.tm_isdst = -1};
    int nanoseconds = 0, seconds_east = 0;
    if (!take_date(&text, &fields))
        return false;
    if (*text && !(take_char(&text, "Tt ") && take_time_of_day(&text, &fields, &nanoseconds)))
        return false;
    if (*text && !read_zone(text, &seconds_east))
        return false;

    /* Both calls move a time that never was, such as 30 February or a skipped local hour. */
    struct tm normal = fields;
    int64_t seconds = *text ? timegm(&normal) : mktime(&normal);
    if (seconds == -1 || normal.tm_mon != fields.tm_mon || normal.tm_mday != fields.tm_mday ||
        normal.tm_hour != fields.tm_hour || normal.tm_min != fields.tm_min)
        return false;
    seconds -= seconds_east;
    if (seconds < 0 || seconds > (INT64_MAX - nanoseconds) / SECOND)
        return false;
    *time = (uint64_t)(seconds * SECOND + nanoseconds);
    return true;
}

bool mp_time_parse(const char *text, uint64_t origin, uint64_t *time)
{
    uint64_t span;
    bool before = *text == '-';
    if (!mp_parse_duration(text + before, &span))
        return parse_wall(text, time);
    if (span > (before ? origin : INT64_MAX - origin))
        return false;
    *time = before ? origin - span : origin + span;
    return true;
}

static mp_status find_mark(mp_reader *reader, const char *name, uint64_t *time)
{
    mp_batch batch;
    mp_status status = mp_reader_select(reader, 0, UINT64_MAX, NULL);
    while (status == MP_OK && (status = mp_reader_next(reader, &batch)) == MP_OK) {
        for (const mp_event *event = batch.events; event < batch.events + batch.count; event++) {
            if (event->type != MP_EVENT_MARK)
                continue;
            status = mp_reader_load_definitions(reader, batch.stream);
            if (status != MP_OK)
                return status;
            const char *text = mp_reader_string(reader, batch.stream, event->text);
            if (text && strcmp(text, name) == 0) {
                *time = event->time;
                return MP_OK;
            }
        }
    }
    return status;
}

mp_status mp_time_resolve(mp_reader *reader, const char *text, uint64_t *time)
{
    if (mp_time_parse(text, mp_reader_origin(reader), time))
        return MP_OK;
    mp_status found = find_mark(reader, text, time);
    if (found != MP_OK && found != MP_END)
        return found;
    mp_status rewound = mp_reader_select(reader, 0, UINT64_MAX, NULL);
    return rewound == MP_OK ? found : rewound;
}

unsigned mp_time_decimals(const mp_reader *reader)
{
    unsigned decimals = 3;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        uint64_t tick = mp_reader_stream(reader, i)->header.tick;
        if (tick % 1000)
            return 9;
        if (tick % 1000000)
            decimals = 6;
    }
    return decimals;
}

/* By hand, since a capture with a fine tick has a new time on every row. */
static char *put_fraction(char *out, uint32_t nanoseconds, unsigned decimals)
{
    unsigned digits = 9;
    for (; digits > decimals && nanoseconds % 10 == 0; digits--)
        nanoseconds /= 10;
    if (!digits)
        return out;
    *out = '.';
    for (unsigned i = digits; i > 0; i--, nanoseconds /= 10)
        out[i] = (char)('0' + nanoseconds % 10);
    return out + 1 + digits;
}

size_t mp_time_seconds(char text[MP_TIME_TEXT_SIZE], uint64_t time, uint64_t origin,
                       unsigned decimals)
{
    uint64_t span = time < origin ? origin - time : time - origin;
    char *out = text + (time < origin);
    *text = '-';
    for (uint64_t rest = span / SECOND; rest >= 10; rest /= 10)
        out++;
    char *digit = out++;
    for (uint64_t rest = span / SECOND;; digit--) {
        *digit = (char)('0' + rest % 10);
        if (!(rest /= 10))
            break;
    }
    out = put_fraction(out, (uint32_t)(span % SECOND), decimals);
    *out = '\0';
    return (size_t)(out - text);
}

size_t mp_time_wall(char text[MP_TIME_TEXT_SIZE], uint64_t time, unsigned decimals)
{
    time_t seconds = (time_t)(time / SECOND);
    struct tm fields;
    gmtime_r(&seconds, &fields);
    char *out = text + strftime(text, MP_TIME_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &fields);
    out = put_fraction(out, (uint32_t)(time % SECOND), decimals);
    *out++ = 'Z';
    *out = '\0';
    return (size_t)(out - text);
}
