#include "tools/mpimport/binaries.h"

#include "lib/symbols/frames.h"
#include "lib/symbols/resolver.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_segments(Elf *elf, const mp_import_segment *segments, size_t count)
{
    size_t matched = 0;
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type != PT_LOAD)
            continue;
        if (matched == count || header.p_vaddr != segments[matched].start ||
            header.p_memsz != segments[matched].size)
            return false;
        matched++;
    }
    return matched == count;
}

bool binaries_identify(void *context, mp_module *module, const mp_import_segment *segments,
                       size_t count)
{
    (void)context;
    /* The path is the input's word, and merely opening a device or a FIFO has effects. */
    struct stat facts;
    if (stat(module->path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return false;
    int fd = open(module->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool same = elf && has_segments(elf, segments, count);
    const void *id;
    ssize_t size = same ? dwelf_elf_gnu_build_id(elf, &id) : 0;
    if (size > 0 && (size_t)size <= sizeof module->build_id) {
        memcpy(module->build_id, id, (size_t)size);
        module->build_id_size = (uint8_t)size;
    }
    elf_end(elf);
    close(fd);
    return same;
}

/* What was installed by hand may be the user's own work, so its lines are worth more. */
bool binaries_is_system_module(const char *path)
{
    mp_named_frame frame = {
        .kind = MP_FRAME_NATIVE, .label = "", .function = "", .file = "", .module = path};
    mp_role role = mp_role_of(&frame, &(mp_names_options){0});
    bool by_hand = strncmp(path, "/usr/local/", strlen("/usr/local/")) == 0;
    return role == MP_ROLE_ALLOCATOR || role == MP_ROLE_RUNTIME ||
           (role == MP_ROLE_UNNAMED_LIBRARY && !by_hand);
}

mp_status binaries_name_function(void *context, const mp_module *module, uint64_t address,
                                 const char **function)
{
    const mp_symbol *symbols;
    size_t count;
    mp_status status =
        mp_resolver_look_up(context, module, address, MP_DETAIL_FUNCTION, &symbols, &count);
    *function = status == MP_OK && count ? symbols[count - 1].function : NULL;
    return status;
}
