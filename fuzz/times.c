/* Any text is parsed without a fault, and every time that is printed is read back exactly. */
#include "libfmt/times.h"

#include "lib/base/bytes.h"
#include "lib/base/quantities.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void expect_time(const char *text, uint64_t origin, uint64_t time)
{
    uint64_t parsed;
    if (!mp_time_parse(text, origin, &parsed) || parsed != time)
        abort();
}

static void round_trip(uint64_t time, uint64_t origin, unsigned decimals)
{
    char text[MP_TIME_TEXT_SIZE];
    mp_time_seconds(text, time, origin, decimals);
    expect_time(text, origin, time);
    mp_time_wall(text, time, decimals);
    expect_time(text, origin, time);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint64_t origin = UINT64_C(1700000000123456789);
    char *text = strndup(size ? (const char *)data : "", size);
    if (!text)
        return 0;
    uint64_t value;
    mp_parse_size(text, &value);
    if (mp_time_parse(text, origin, &value))
        round_trip(value, origin, 3);
    free(text);
    if (size > 16)
        round_trip(mp_load64(data) >> 1, mp_load64(data + 8) >> 1, data[16] % 10);
    return 0;
}
