#ifndef MP_LIBFMT_CONTINUE_H
#define MP_LIBFMT_CONTINUE_H

#include <mp/writer.h>

/* Continues the sealed capture in `file`; the sink must append to it. MP_TRUNCATED if the file
 * does not end in the seal of its only segment; after MP_IO, errno has the source's. The output of
 * a merge takes no more streams. */
mp_status mp_writer_continue(const mp_writer_options *options, const mp_source *file,
                             const mp_sink *sink, mp_writer **writer);

#endif
