#include "lib/symbols/binary.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *mp_file_cause_text(int cause)
{
    return cause == MP_FILE_OTHER_BUILD ? "its build id differs"
           : cause == MP_FILE_NOT_ELF   ? "not an ELF file"
                                        : strerror(cause);
}

Elf *mp_open_elf(const char *path, int *cause)
{
    /* A capture may name any path, and merely opening a device or a pipe has effects. */
    struct stat file;
    *cause = MP_FILE_NOT_ELF;
    if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        *cause = errno;
        return NULL;
    }
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0)) {
        elf_end(elf);
        elf = NULL;
    }
    close(fd);
    return elf;
}

void mp_build_id_text(const mp_module *module, char text[MP_BUILD_ID_TEXT_SIZE])
{
    for (size_t i = 0; i < module->build_id_size; i++) {
        *text++ = "0123456789abcdef"[module->build_id[i] >> 4];
        *text++ = "0123456789abcdef"[module->build_id[i] & 15];
    }
    *text = '\0';
}
