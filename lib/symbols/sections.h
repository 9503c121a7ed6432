/* The sections of an ELF file, unpacked if they are compressed. */
#ifndef MP_SYMBOLS_SECTIONS_H
#define MP_SYMBOLS_SECTIONS_H

#include "lib/base/bytes.h"

#include <elfutils/libdw.h>

/* The next section of a type after `section` (NULL: the first), or NULL. `elf` may be NULL. */
Elf_Scn *mp_next_section(Elf *elf, Elf_Scn *section, unsigned type);

/* The first section of that name, or an empty cursor. ".debug_x" also finds ".zdebug_x". */
mp_cursor mp_section_bytes(Elf *elf, const char *name);
bool mp_has_dwarf(Elf *elf);

/* An ELF file that was put together in memory. Starts zeroed. */
typedef struct {
    Elf *elf;
    uint8_t *bytes;
    size_t size;
} mp_elf_image;

void mp_elf_image_free(mp_elf_image *image);

/* Unpacks the symbol table of MiniDebugInfo, if there is one. Gives NULL, or why that failed. */
const char *mp_open_mini_debug_info(Elf *elf, mp_elf_image *image);

/* Starts zeroed. The Elf that it was opened from must outlive it, unless `image` is in use. */
typedef struct {
    Dwarf *dwarf;
    mp_elf_image image;
} mp_dwarf_file;

/* With `split`, it reads the .dwo sections, and always into the image. Gives NULL, or why it
 * failed. Close it either way. */
const char *mp_dwarf_file_open(mp_dwarf_file *file, Elf *elf, bool split);
void mp_dwarf_file_close(mp_dwarf_file *file);

#endif
