/* What is known of each stream as a whole, and of the streams that are missing. */
#ifndef MP_LIBFMT_READ_STREAMS_H
#define MP_LIBFMT_READ_STREAMS_H

#include "libfmt/read/state.h"

/* Summarises the streams, and ranks all of them anew, or only those that have no index yet. */
mp_status mp_streams_rank(mp_reader *reader, bool anew);

/* Brings the summaries up to date with the catalog, and keeps every stream's index. */
mp_status mp_streams_refresh(mp_reader *reader);

#endif
