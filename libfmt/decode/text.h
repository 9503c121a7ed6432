/* The format's texts and build ids. A bad one spoils the cursor that it is read from. */
#ifndef MP_LIBFMT_DECODE_TEXT_H
#define MP_LIBFMT_DECODE_TEXT_H

#include "lib/base/bytes.h"
#include "libfmt/record.h"

enum { MP_MAX_BUILD_ID = 64 };

static inline bool mp_is_text(mp_cursor bytes)
{
    return mp_left(&bytes) <= MP_MAX_TEXT && !memchr(bytes.next, 0, mp_left(&bytes));
}

static inline mp_cursor mp_get_text(mp_cursor *cursor)
{
    mp_cursor text = mp_get_blob(cursor);
    if (!mp_is_text(text))
        mp_spoil(cursor);
    return text;
}

static inline mp_cursor mp_get_build_id(mp_cursor *cursor)
{
    mp_cursor id = mp_get_blob(cursor);
    if (mp_left(&id) > MP_MAX_BUILD_ID)
        mp_spoil(cursor);
    return id;
}

#endif
