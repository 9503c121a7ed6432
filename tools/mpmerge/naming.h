/* --embed-symbols and --redact. Each writes all that a started reader holds to the open output,
 * says what is wrong itself, and returns the exit code. */
#ifndef MP_TOOLS_MPMERGE_NAMING_H
#define MP_TOOLS_MPMERGE_NAMING_H

#include "lib/symbols/resolver.h"

#include <mp/writer.h>

int naming_embed(mp_reader *reader, const mp_resolver_options *search,
                 const mp_writer_options *options);
int naming_redact(mp_reader *reader, const mp_resolver_options *search,
                  const mp_writer_options *options);

#endif
