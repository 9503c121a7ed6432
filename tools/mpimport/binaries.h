/* Tells an import what this machine's binaries hold. All fit mp_import_options. */
#ifndef MP_TOOLS_MPIMPORT_BINARIES_H
#define MP_TOOLS_MPIMPORT_BINARIES_H

#include "lib/import/import.h"

bool binaries_identify(void *context, mp_module *module, const mp_import_segment *segments,
                       size_t count);

bool binaries_is_system_module(const char *path);

/* The context is an mp_resolver. */
mp_status binaries_name_function(void *context, const mp_module *module, uint64_t address,
                                 const char **function);

#endif
