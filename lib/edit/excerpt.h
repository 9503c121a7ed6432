/* Cuts a smaller capture that reports what the whole one does for the same range. */
#ifndef MP_EDIT_EXCERPT_H
#define MP_EDIT_EXCERPT_H

#include <mp/writer.h>

typedef struct {
    uint64_t from, to;  /* from <= time < to; 0 and UINT64_MAX leave a side open */
    const bool *wanted; /* for each stream, or NULL for all */
    bool only_new;      /* it is a window, with no block from before `from` */
} mp_excerpt_range;

/* Writes, under new ids, each stream that ran in the range: what it held at the start, its gaps,
 * its events and the symbols that they use. Blocks that forked processes share stay shared, so an
 * ended parent may appear for an instant. Blocks of streams that are not wanted are left out.
 *
 * The reader is started; the writer has no open stream, and the caller seals it. `streams` gets
 * how many were written: 0 if nothing ran in the range. Fails with MP_NOMEM, or as the reader or
 * the writer does. */
mp_status mp_excerpt(mp_reader *reader, const mp_excerpt_range *range, mp_writer *writer,
                     size_t *streams);

#endif
