/* Writes a capture anew without its names, so that it can be shown in public. */
#ifndef MP_EDIT_REDACT_H
#define MP_EDIT_REDACT_H

#include "lib/symbols/names.h"

#include <mp/writer.h>

/* Writes every stream of a started reader under a new id, with aliases for all its texts. Native
 * frames are named by `names` first, so that stacks keep their inlined calls and lines. Only what
 * this version understands is copied. `seed` is random; ids and build ids are made from it.
 *
 * The writer has no open stream, and the caller seals it. Fails with MP_NOMEM, or as the reader or
 * the writer does. */
mp_status mp_redact(mp_reader *reader, mp_names *names, uint64_t seed, mp_writer *writer);

#endif
