/* Tells whether an EVENTS payload would decode, without working out any address.
 *
 * Where a program allocates at random, no processor can predict the modes of its events, and the
 * decoder spends most of its time on that. This takes eight events at once, with no branch on their
 * modes. Processors without AVX2 just decode. */
#ifndef MP_LIBFMT_DECODE_EVENT_CHECK_H
#define MP_LIBFMT_DECODE_EVENT_CHECK_H

#include "libfmt/decode/event_columns.h"
#include "libfmt/input/bulk.h"

static inline bool mp_event_check_exists(void)
{
#ifdef MP_HAVE_AVX2_PATH
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

/* How many words of scratch the check needs. */
static inline size_t mp_event_check_room(const mp_record *record, const mp_event_columns *columns)
{
    return 2 * (record->event_count + (size_t)16) + 4 * (columns->most_shapes + 1);
}

#ifdef MP_HAVE_AVX2_PATH
/* Takes columns that have just been split, and lie in their payload. */
bool mp_events_are_sound_avx2(const mp_record *record, mp_event_columns *columns,
                              uint32_t *scratch);
#endif

#endif
