/* Converts a capture of memray or heaptrack into a capture of one stream.
 *
 * Nothing here prints. Memory follows the input's distinct names and stacks, not its events. */
#ifndef MP_IMPORT_IMPORT_H
#define MP_IMPORT_IMPORT_H

#include "lib/import/options.h"

/* Reads the unpacked input twice, since the stream's id is a hash of the whole result.
 *
 * After MP_TRUNCATED or MP_CORRUPT, all that precedes the fault is written as a cut stream, unless
 * the fault is in the header. Nothing is written after MP_NOT_CAPTURE or MP_UNSUPPORTED. The other
 * failures are MP_LIMIT, MP_IO and MP_NOMEM. */
mp_status mp_import(const mp_source *input, const mp_import_options *options, const mp_sink *sink,
                    mp_import_report *report);

#endif
