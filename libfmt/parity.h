/* Makes the PARITY records of a segment (format.md, 9), one group of its bytes at a time.
 *
 * The groups follow each other with no gap, so each covers the records of those before it. The
 * last, the closing group, ends with a SEAL, and another SEAL follows its records. */
#ifndef MP_LIBFMT_PARITY_H
#define MP_LIBFMT_PARITY_H

#include "lib/base/os.h"
#include "lib/base/vector.h"
#include "libfmt/record.h"

enum {
    MP_PARITY_DEFAULT = 3, /* percent; a lower one still buys the spec's least protection */
    MP_PARITY_MOST = 100,
    MP_GROUP_SIZE = 4 << 20,
    MP_PARITY_RECORD_MAX = MP_HEADER_SIZE + 2 + (256 << 10),
    MP_CLOSING_RESERVE = 88 << 10 /* what the least protection of a large file's last group takes */
};

/* How far a segment's parity has come. Starts zeroed but for the percent. */
typedef struct {
    unsigned percent;
    uint32_t groups;
    uint64_t covered; /* bytes in those groups */
    uint64_t spent;   /* bytes of their records */
    uint64_t walked;  /* where mp_protection_survey goes on */
} mp_protection;

/* Counts the groups whose records a file of one segment has gained since the last call. It reads
 * only headers and tables, and stops before a record that is not all there. Gives 0 or an errno. */
int mp_protection_survey(mp_protection *state, const mp_source *file);

/* Whether a segment of this length should now get a group of the next MP_GROUP_SIZE bytes. */
bool mp_protection_is_due(const mp_protection *state, uint64_t length);

/* Appends the records of the next group, which holds these bytes. They are MP_GROUP_SIZE, or else
 * all that is left when none is due. MP_MISUSE if no mask hides a header in them. */
mp_status mp_protect(const mp_allocator *allocator, mp_protection *state, const uint8_t *bytes,
                     size_t size, bool closing, mp_buffer *records);

/* The most bytes of records that fit within a limit together with their parity. Inline, since the
 * preload library has nothing else of parity. */
static inline uint64_t mp_parity_room(uint64_t limit, unsigned percent)
{
    enum { FIXED = 1 << 10, LEAST_AT_MOST = 10 << 10 };
    if (!percent)
        return limit;
    uint64_t least = MP_LOWER(limit / 5 + FIXED, LEAST_AT_MOST);
    percent = MP_HIGHER(percent, MP_PARITY_DEFAULT);
    uint64_t cost = MP_HIGHER(least, (limit / (100 + percent) + 1) * percent + FIXED);
    return limit > cost ? limit - cost : 0;
}

/* The same for a file that is still to get its closing group, and has its others. */
static inline uint64_t mp_parity_room_before_closing(uint64_t limit, unsigned percent)
{
    uint64_t last = MP_LOWER(limit, 4 * MP_GROUP_SIZE); /* more than ever waits for parity */
    return limit - last + mp_parity_room(last, percent);
}

/* Reads a percent such as "10" or "10%". */
static inline bool mp_parse_parity(const char *text, uint64_t *percent)
{
    const char *end;
    *percent = mp_parse_decimal(text, &end);
    return end > text && end - text <= 3 && !end[*end == '%'] && *percent <= MP_PARITY_MOST;
}

#define MP_PARITY_EXPECTED "a whole percent up to 100, or 0 for none"

#endif
