/* Which records of each stream lie where, and which copy of each is used (format.md, 8.2, 8.3). */
#ifndef MP_LIBFMT_READ_CATALOG_H
#define MP_LIBFMT_READ_CATALOG_H

#include "libfmt/read/state.h"

/* NULL if the id is unknown or, for the second, when out of memory. */
mp_catalog_entry *mp_catalog_find(const mp_reader *reader, uint64_t id);
mp_catalog_entry *mp_catalog_stream(mp_reader *reader, uint64_t id);

/* `adjacent`: only a few intact records of others lie since the stream's last one here. */
mp_status mp_catalog_add(mp_reader *reader, mp_catalog_entry *stream, const mp_input *input,
                         uint64_t segment, uint64_t offset, const mp_record *record, bool adjacent);

/* Forgets all that an input gave. */
void mp_catalog_remove(mp_input *input);

/* Works out the stream's claims, if its extents have changed. */
mp_status mp_catalog_plan(mp_reader *reader, mp_catalog_entry *stream);

#endif
