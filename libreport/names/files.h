/* Finds the files that belong to a module, and no others. */
#ifndef MP_LIBREPORT_NAMES_FILES_H
#define MP_LIBREPORT_NAMES_FILES_H

#include "libreport/names/resolver.h"

#include <libelf.h>

/* Besides errno values, why a file was of no use. */
enum { MP_FILE_NOT_ELF = -1, MP_FILE_OTHER_BUILD = -2 };

/* Each gives a mapped file that holds no descriptor, for elf_end, or NULL. */

/* `cause` is about the module's own path. */
Elf *mp_find_binary(const mp_resolver_options *options, const mp_module *module, int *cause);

/* A separate debug file. `binary` may be NULL. */
Elf *mp_find_debug_file(const mp_resolver_options *options, const mp_module *module, Elf *binary);

/* NULL at once unless the user has set DEBUGINFOD_URLS. */
Elf *mp_download_debug_file(const mp_module *module);
bool mp_may_download(void);

/* The next section of a type after `section` (NULL: the first), or NULL. */
Elf_Scn *mp_next_section(Elf *elf, Elf_Scn *section, unsigned type);
bool mp_has_dwarf(Elf *elf);

enum { MP_BUILD_ID_TEXT_SIZE = 2 * sizeof((mp_module){0}.build_id) + 1 };
void mp_build_id_text(const mp_module *module, char text[MP_BUILD_ID_TEXT_SIZE]);

const char *mp_base_name(const char *path);

#endif
