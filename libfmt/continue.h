#ifndef MP_LIBFMT_CONTINUE_H
#define MP_LIBFMT_CONTINUE_H

#include <mp/writer.h>

/* Continues the sealed capture in `file`; the sink must append to it. MP_TRUNCATED if the file
 * does not end in the seal of its only segment; after MP_IO, errno has the source's. The output of
 * a merge takes no more streams. Parity, if the options ask for it, covers all that has none. */
mp_status mp_writer_continue(const mp_writer_options *options, const mp_source *file,
                             const mp_sink *sink, mp_writer **writer);

/* As mp_merge, but gives a writer in place of sealing, so that symbols can follow. */
mp_status mp_merge_unsealed(mp_reader *reader, const mp_writer_options *options,
                            const mp_sink *sink, mp_writer **writer);

#endif
