/* Stores names in a capture, so that it reads the same on another machine or after a rebuild. */
#ifndef MP_SYMBOLS_EMBED_H
#define MP_SYMBOLS_EMBED_H

#include "lib/symbols/extras.h"
#include "lib/symbols/resolver.h"

#include <mp/writer.h>

/* Writes the names of the native frames of a started reader's streams, but for those that its
 * inputs embed already and it cannot give a line. Addresses that have no name here are left out, so
 * a later reader with better debug files can still name them. It adds what extras.h lists. Loads
 * and unloads each stream's definitions, and does not seal. Fails with MP_NOMEM, or as the reader
 * or the writer does. */
mp_status mp_embed_symbols(mp_resolver *resolver, mp_reader *reader, mp_writer *writer);

#endif
