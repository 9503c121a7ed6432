/* Adds records to a finished capture, and a new seal after them. */
#ifndef MP_KEEPER_APPEND_H
#define MP_KEEPER_APPEND_H

#include "lib/base/vector.h"
#include "lib/keeper/outcome.h"
#include "lib/session/settings.h"

#include <mp/reader.h>
#include <mp/writer.h>

typedef struct {
    /* Writes the records for a started reader's capture. It runs with the rights below. */
    mp_status (*write)(void *context, mp_reader *reader, mp_writer *writer);
    void *context;
    mp_rights rights;
    bool only_headers; /* so the capture need not be read through */
    bool is_last;      /* so parity follows, for all of the file that has none yet */
} mp_addition;

/* Leaves the file as it is if that fails, or would leave its parity no room within the size cap.
 * Returns the verdict on the file as it was; MP_IO with ENOENT if its name is gone or another
 * file's. */
mp_error mp_append_to_file(const mp_outcome *file, const mp_addition *more,
                           const mp_settings *settings);

/* The file as it is now. The descriptor must outlive the source. */
mp_source mp_descriptor_source(int *fd);

/* A capture that holds only the addition to the one in `fd`. Empty on failure. */
mp_buffer mp_append_as_capture(int fd, const mp_addition *more);

#endif
