#include "tools/mpcat/digits.h"

char *put_long_decimal(char *at, uint64_t value)
{
    uint32_t groups[3];
    size_t count = 0;
    do
        groups[count++] = (uint32_t)(value % EIGHT_DIGITS);
    while (value /= EIGHT_DIGITS);
    for (char *start = at; count > 0;) {
        uint64_t digits = decimal_digits(groups[--count]);
        at =
            put_digits(at, digits + '0' * EACH_BYTE, at == start ? leading_zero_digits(digits) : 0);
    }
    return at;
}
