/* The definitions of a stream, by id. */
#ifndef MP_LIBFMT_READ_TABLES_H
#define MP_LIBFMT_READ_TABLES_H

#include "libfmt/read/state.h"

void mp_tables_unload(mp_reader *reader, mp_stream_state *stream);

#endif
