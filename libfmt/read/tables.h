/* The definitions of a stream, by id. */
#ifndef MP_LIBFMT_READ_TABLES_H
#define MP_LIBFMT_READ_TABLES_H

#include "libfmt/read/state.h"

void mp_tables_unload(mp_reader *reader, mp_catalog_entry *stream);

/* Whether they are loaded from, and so have checked, all the records of the stream's latest plan.
 */
bool mp_tables_are_current(const mp_catalog_entry *stream);

/* If the stream's definitions are loaded, adds those that have come since. */
mp_status mp_tables_extend(mp_reader *reader, size_t stream);

#endif
