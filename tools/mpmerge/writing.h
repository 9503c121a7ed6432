/* Where a new capture goes: the open output, or a temporary file that is then read again. Each call
 * says what is wrong itself, and returns the exit code. */
#ifndef MP_TOOLS_MPMERGE_WRITING_H
#define MP_TOOLS_MPMERGE_WRITING_H

#include <mp/writer.h>

/* Opens a file in $TMPDIR that has no name. The caller closes it. */
int writing_open_scratch(int *fd);

/* Gives a started reader of that file. The caller frees it whatever the result. */
int writing_read_scratch(int fd, mp_reader **reader);

/* Ends work that read `reader` and gave `status`: seals the capture if all went well, and frees the
 * writer, which may be NULL. */
int writing_end(mp_writer *writer, const mp_reader *reader, mp_status status);

#endif
