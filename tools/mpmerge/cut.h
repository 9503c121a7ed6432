/* --from, --to and --pid. Both functions say what is wrong themselves. */
#ifndef MP_TOOLS_MPMERGE_CUT_H
#define MP_TOOLS_MPMERGE_CUT_H

#include <mp/writer.h>

typedef struct {
    const char *from, *to; /* as typed, or NULL */
    uint32_t *pids;        /* the caller frees them */
    size_t pid_count;
} cut_request;

bool cut_add_pids(cut_request *cut, const char *list);

/* Writes the excerpt to the open output, and returns the exit code. */
int cut_write(mp_reader *reader, const cut_request *cut, const mp_writer_options *options,
              size_t *streams);

#endif
