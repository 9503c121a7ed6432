/* Sizes and durations as people type them.
 *
 * The preload library links this file too: it needs no other part of the project, and never
 * allocates, locks or reads the locale. Each call gives false, and leaves the result alone, for
 * malformed or negative text and for a value of 2^64 or more. Spaces may surround a number or a
 * unit, units ignore case, and what is left of a byte or a nanosecond is dropped. */
#ifndef MP_BASE_QUANTITIES_H
#define MP_BASE_QUANTITIES_H

#include <stdbool.h>
#include <stdint.h>

/* "4096", "512K", "1.5GiB", "10 MB". K, Ki and KiB are 1,024 and KB is 1,000; so on up to E. */
bool mp_parse_size(const char *text, uint64_t *bytes);

/* "12.5" (seconds), "250ms", "10 min", "2m30s", "01:30", "1:02:03.5". The units are d, h, m, s, ms,
 * us and ns, or their names, from larger to smaller. */
bool mp_parse_duration(const char *text, uint64_t *nanoseconds);

#endif
