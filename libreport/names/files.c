#include "libreport/names/files.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Tries paths until one holds the right file. */
typedef struct {
    const mp_module *module;
    const GElf_Word *link_crc; /* proves a debug file of a module with no build id */
    bool for_debug_file;
    Elf *found;
    int cause;
} search;

const char *mp_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void mp_build_id_text(const mp_module *module, char text[MP_BUILD_ID_TEXT_SIZE])
{
    for (size_t i = 0; i < module->build_id_size; i++) {
        *text++ = "0123456789abcdef"[module->build_id[i] >> 4];
        *text++ = "0123456789abcdef"[module->build_id[i] & 15];
    }
    *text = '\0';
}

Elf_Scn *mp_next_section(Elf *elf, Elf_Scn *section, unsigned type)
{
    GElf_Shdr header;
    while (elf && (section = elf_nextscn(elf, section)))
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return section;
    return NULL;
}

bool mp_has_dwarf(Elf *elf)
{
    size_t names;
    GElf_Shdr header;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = mp_next_section(elf, section, SHT_PROGBITS));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0 ||
                     strcmp(name, ".debug_str") == 0))
            return true;
    }
    return false;
}

static bool is_same_build(const search *s, Elf *elf)
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    if (size > 0 || s->module->build_id_size)
        return size == s->module->build_id_size &&
               memcmp(id, s->module->build_id, (size_t)size) == 0;
    if (!s->for_debug_file)
        return true;
    size_t length;
    const char *bytes = elf_rawfile(elf, &length);
    return s->link_crc && bytes && crc32_z(0, (const Bytef *)bytes, length) == *s->link_crc;
}

/* Closes the descriptor. */
static void try_descriptor(search *s, int fd)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!elf || elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0)
        s->cause = MP_FILE_NOT_ELF;
    else if (!is_same_build(s, elf))
        s->cause = MP_FILE_OTHER_BUILD;
    else if (!s->for_debug_file || mp_has_dwarf(elf) || mp_next_section(elf, NULL, SHT_SYMTAB))
        s->found = elf;
    if (!s->found)
        elf_end(elf);
    close(fd);
}

__attribute__((format(printf, 2, 3))) static void try_path(search *s, const char *format, ...)
{
    if (s->found)
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    /* A capture may name any path, and merely opening a device or a pipe has effects. */
    struct stat file;
    int fd = -1;
    if (length < 0 || length >= PATH_MAX)
        s->cause = ENAMETOOLONG;
    else if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        s->cause = MP_FILE_NOT_ELF;
    else if ((fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
        s->cause = errno;
    if (fd >= 0)
        try_descriptor(s, fd);
}

Elf *mp_find_binary(const mp_resolver_options *options, const mp_module *module, int *cause)
{
    search s = {.module = module};
    if (options->sysroot)
        try_path(&s, "%s/%s", options->sysroot, module->path);
    else
        try_path(&s, "%s", module->path);
    *cause = s.cause;
    /* Only a build id can vouch for a file from another place. */
    if (!module->build_id_size)
        return s.found;
    if (options->sysroot)
        try_path(&s, "%s", module->path);
    for (size_t i = 0; i < options->debug_dir_count; i++)
        try_path(&s, "%s/%s", options->debug_dirs[i], mp_base_name(module->path));
    return s.found;
}

static void try_debug_dir(search *s, const char *root, const char *dir, const char *link)
{
    char id[MP_BUILD_ID_TEXT_SIZE];
    const char *path = s->module->path, *base = mp_base_name(path);
    mp_build_id_text(s->module, id);
    if (*id)
        try_path(s, "%s%s/.build-id/%.2s/%s.debug", root, dir, id, id + 2);
    if (link) {
        try_path(s, "%s%s/%.*s%s", root, dir, (int)(base - path), path, link);
        try_path(s, "%s%s/%s", root, dir, link);
    }
    try_path(s, "%s%s/%s.debug", root, dir, base);
    try_path(s, "%s%s/%s", root, dir, base);
}

Elf *mp_find_debug_file(const mp_resolver_options *options, const mp_module *module, Elf *binary)
{
    static const char system_dir[] = "/usr/lib/debug";
    GElf_Word crc;
    const char *link = binary ? dwelf_elf_gnu_debuglink(binary, &crc) : NULL;
    const char *root = options->sysroot ? options->sysroot : "", *path = module->path;
    search s = {.module = module, .link_crc = link ? &crc : NULL, .for_debug_file = true};
    for (size_t i = 0; i < options->debug_dir_count; i++)
        try_debug_dir(&s, "", options->debug_dirs[i], link);
    if (link) {
        int dir_length = (int)(mp_base_name(path) - path);
        try_path(&s, "%s%.*s%s", root, dir_length, path, link);
        try_path(&s, "%s%.*s.debug/%s", root, dir_length, path, link);
    }
    if (*root)
        try_debug_dir(&s, root, system_dir, link);
    try_debug_dir(&s, "", system_dir, link);
    return s.found;
}

bool mp_may_download(void)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    return servers && *servers;
}

/* Loaded only on demand: the client is optional, and brings all of libcurl with it. */
Elf *mp_download_debug_file(const mp_module *module)
{
    void *library = module->build_id_size && mp_may_download()
                        ? dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE)
                        : NULL;
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const unsigned char *, int, char **) =
        dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    search s = {.module = module, .for_debug_file = true};
    void *client = begin && find && end ? begin() : NULL;
    if (client) {
        int fd = find(client, module->build_id, module->build_id_size, NULL);
        if (fd >= 0)
            try_descriptor(&s, fd);
        end(client);
    }
    dlclose(library);
    return s.found;
}
