#include "lib/report/formats/writers.h"

#include "libfmt/times.h"

#include <inttypes.h>

void mp_write_number(FILE *out, const mp_report *report, mp_value value)
{
    if (value.type != MP_VALUE_TIME && value.type != MP_VALUE_DURATION) {
        fprintf(out, "%s%" PRIu64, value.sign < 0 ? "-" : "", value.number);
        return;
    }
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, value.number, value.type == MP_VALUE_TIME ? report->origin : 0,
                    report->decimals);
    fputs(seconds, out);
}
