/* Opens ELF files, and spells their build ids. */
#ifndef MP_SYMBOLS_BINARY_H
#define MP_SYMBOLS_BINARY_H

#include <libelf.h>
#include <mp/format.h>

/* Besides errno values, why a file was of no use. */
enum { MP_FILE_NOT_ELF = -1, MP_FILE_OTHER_BUILD = -2 };
const char *mp_file_cause_text(int cause);

/* A mapped file that holds no descriptor, for elf_end, or NULL and a cause. */
Elf *mp_open_elf(const char *path, int *cause);

enum { MP_BUILD_ID_TEXT_SIZE = 2 * sizeof((mp_module){0}.build_id) + 1 };
void mp_build_id_text(const mp_module *module, char text[MP_BUILD_ID_TEXT_SIZE]);

#endif
