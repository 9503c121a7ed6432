/* Points in a capture's time, as tools read and print them. All that is printed here is read back
 * as exactly the same time. */
#ifndef MP_LIBFMT_TIMES_H
#define MP_LIBFMT_TIMES_H

#include <mp/reader.h>

enum { MP_TIME_TEXT_SIZE = 40 }; /* holds any printed time and its 0 */

/* For help and error messages. */
#define MP_TIME_EXAMPLES "12.5, 250ms, 2m30s, 01:30, 2025-03-01T14:00:00Z or a mark's name"

/* Reads a duration since `origin`, or an ISO 8601 date and time, which is local if it has no zone.
 * False if the text is neither, or the time is before 1970 or past the format's last. */
bool mp_time_parse(const char *text, uint64_t origin, uint64_t *time);

/* As mp_time_parse from a started reader's origin; other text names the first mark so called.
 * Looking for a mark reads events, then selects all of them again: call this before
 * mp_reader_select. MP_END if there is no such mark; otherwise fails as the reader does. */
mp_status mp_time_resolve(mp_reader *reader, const char *text, uint64_t *time);

/* The decimals that the finest tick of a started reader needs: 3, 6 or 9. */
unsigned mp_time_decimals(const mp_reader *reader);

/* Each prints at least `decimals` decimals, and more where the time needs them, and returns the
 * length. The first gives seconds since `origin` ("12.500"; negative before it), the second UTC
 * ("2025-03-01T14:00:12.500Z"). */
size_t mp_time_seconds(char text[MP_TIME_TEXT_SIZE], uint64_t time, uint64_t origin,
                       unsigned decimals);
size_t mp_time_wall(char text[MP_TIME_TEXT_SIZE], uint64_t time, unsigned decimals);

#endif
