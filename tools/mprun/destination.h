/* Checks, before the program starts, that its capture can be written and replaces nothing unasked.
 */
#ifndef MP_MPRUN_DESTINATION_H
#define MP_MPRUN_DESTINATION_H

#include "lib/session/naming.h"
#include "tools/mprun/options.h"

/* Sets *fd to the descriptor to stream to, or to -1 if the capture goes to files. */
bool destination_open_stream(const run_options *options, const mp_name_facts *facts, int *fd);

/* `path` is the first file. With `force`, an earlier run may have that name. It removes nothing. */
bool destination_check(const char *path, bool force);

#endif
