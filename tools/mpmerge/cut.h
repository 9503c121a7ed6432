/* --from, --to and --pid. */
#ifndef MP_TOOLS_MPMERGE_CUT_H
#define MP_TOOLS_MPMERGE_CUT_H

#include "lib/base/ids.h"

#include <mp/writer.h>

typedef struct {
    const char *from, *to; /* as typed, or NULL */
    mp_ids pids;
    bool only_new;
} cut_request;

/* Writes the excerpt. Says what is wrong itself, and returns the exit code. */
int cut_write(mp_reader *reader, const cut_request *cut, const mp_writer_options *options,
              const mp_sink *sink, size_t *streams);

#endif
