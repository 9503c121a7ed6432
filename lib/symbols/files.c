#include "lib/symbols/files.h"

#include "lib/base/hash.h"
#include "lib/base/paths.h"
#include "lib/symbols/sections.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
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
    mp_finder *finder;
    const mp_module *module;
    const GElf_Word *link_crc; /* proves a debug file of a module with no build id */
    bool for_debug_file, done;
    mp_found_file found;
} file_search;

void mp_finder_free(mp_finder *finder)
{
    MP_CLEAR(&finder->store->allocator, finder->listed);
    mp_texts_clear(finder->store, &finder->paths);
}

static const char *get_string(mp_cursor *bytes)
{
    const char *text = (const char *)bytes->next;
    mp_get_bytes(bytes, (mp_left(bytes) ? strnlen(text, mp_left(bytes)) : 0) + 1);
    return bytes->bad ? NULL : text;
}

/* DWARF 5's form of the link to a shared file: both files hold one checksum, in place of a build
 * id. `path` is NULL if there is no such link, or this is not the end of it that was asked for. */
static mp_cursor supplement_id(Elf *elf, bool of_shared_file, const char **path)
{
    mp_cursor section = mp_section_bytes(elf, ".debug_sup");
    mp_get_bytes(&section, sizeof(uint16_t));
    if (mp_get_u8(&section) != of_shared_file)
        mp_spoil(&section);
    *path = get_string(&section);
    return mp_get_blob(&section);
}

static mp_cursor id_of(Elf *elf)
{
    const void *id;
    const char *unused;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    return size > 0 ? mp_cursor_over(id, (size_t)size) : supplement_id(elf, true, &unused);
}

static bool is_same_build(const file_search *s, Elf *elf)
{
    mp_cursor id = id_of(elf);
    if (mp_left(&id) || s->module->build_id_size)
        return mp_left(&id) == s->module->build_id_size &&
               memcmp(id.next, s->module->build_id, mp_left(&id)) == 0;
    if (!s->for_debug_file)
        return true;
    size_t length;
    const char *bytes = elf_rawfile(elf, &length);
    return s->link_crc && bytes && crc32_z(0, (const Bytef *)bytes, length) == *s->link_crc;
}

/* Most places hold no debug file, which is no news. */
static bool is_worth_telling(const file_search *s, const char *path, Elf *elf)
{
    struct stat file;
    if (!s->for_debug_file)
        return true;
    if (elf)
        return mp_has_dwarf(elf) && (s->module->build_id_size || s->link_crc);
    return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

__attribute__((format(printf, 2, 3))) static void try_path(file_search *s, const char *format, ...)
{
    if (s->done)
        return;
    /* One byte more than a path may have, so that a path that was cut is refused. */
    char path[PATH_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    int cause;
    Elf *elf = mp_open_elf(path, &cause);
    mp_finder *finder = s->finder;
    if (elf && is_same_build(s, elf)) {
        s->done = !s->for_debug_file || mp_has_dwarf(elf);
        if (s->done || (!s->found.elf && mp_next_section(elf, NULL, SHT_SYMTAB))) {
            elf_end(s->found.elf);
            s->found = (mp_found_file){elf, mp_intern(finder->store, &finder->paths, path), 0};
            return;
        }
    } else if (!s->found.path && is_worth_telling(s, path, elf)) {
        s->found.path = mp_intern(finder->store, &finder->paths, path);
        s->found.cause = elf ? MP_FILE_OTHER_BUILD : cause;
    }
    elf_end(elf);
}

static void list_file(mp_finder *finder, const char *path)
{
    int cause;
    Elf *elf = mp_open_elf(path, &cause);
    mp_cursor id = elf ? id_of(elf) : (mp_cursor){0};
    if (mp_left(&id)) {
        mp_listed_file file = {mp_hash(id.next, mp_left(&id)),
                               mp_intern(finder->store, &finder->paths, path)};
        MP_PUSH(finder->store, finder->listed, file);
    }
    elf_end(elf);
}

static void list_debug_dirs(mp_finder *finder)
{
    finder->has_listed = true;
    for (size_t i = 0; i < finder->options->debug_dir_count; i++) {
        char *roots[] = {(char *)finder->options->debug_dirs[i], NULL};
        FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
        if (!walk)
            continue;
        for (FTSENT *entry; (entry = fts_read(walk));)
            if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
                list_file(finder, entry->fts_path);
        fts_close(walk);
    }
}

/* The last resort, since it opens every file under the debug directories, though only once. */
static void try_any_name(file_search *s)
{
    mp_finder *finder = s->finder;
    if (s->done || !s->module->build_id_size)
        return;
    if (!finder->has_listed)
        list_debug_dirs(finder);
    uint64_t wanted = mp_hash(s->module->build_id, s->module->build_id_size);
    for (size_t i = 0; i < finder->listed.count; i++)
        if (finder->listed.items[i].id_hash == wanted)
            try_path(s, "%s", finder->listed.items[i].path);
}

static void try_own_path(file_search *s)
{
    const char *sysroot = s->finder->options->sysroot;
    if (sysroot)
        try_path(s, "%s/%s", sysroot, s->module->path);
    /* Only a build id can vouch for a file from another place. */
    if (!sysroot || s->module->build_id_size)
        try_path(s, "%s", s->module->path);
}

mp_found_file mp_find_binary(mp_finder *finder, const mp_module *module)
{
    const mp_resolver_options *options = finder->options;
    file_search s = {.finder = finder, .module = module};
    try_own_path(&s);
    for (size_t i = 0; module->build_id_size && i < options->debug_dir_count; i++)
        try_path(&s, "%s/%s", options->debug_dirs[i], mp_base_name(module->path));
    try_any_name(&s);
    return s.found;
}

static void try_debug_dir(file_search *s, const char *root, const char *dir, const char *link)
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

static void try_beside(file_search *s, const char *root, const char *path, const char *name)
{
    int dir_length = (int)(mp_base_name(path) - path);
    try_path(s, "%s%.*s%s", root, dir_length, path, name);
    try_path(s, "%s%.*s.debug/%s", root, dir_length, path, name);
}

static void try_debug_places(file_search *s, const char *link)
{
    static const char system_dir[] = "/usr/lib/debug";
    const mp_resolver_options *options = s->finder->options;
    const char *root = options->sysroot ? options->sysroot : "";
    for (size_t i = 0; i < options->debug_dir_count; i++)
        try_debug_dir(s, "", options->debug_dirs[i], link);
    if (link)
        try_beside(s, root, s->module->path, link);
    if (*root)
        try_debug_dir(s, root, system_dir, link);
    try_debug_dir(s, "", system_dir, link);
    try_any_name(s);
}

mp_found_file mp_find_debug_file(mp_finder *finder, const mp_module *module, Elf *binary)
{
    GElf_Word crc;
    const char *link = binary ? dwelf_elf_gnu_debuglink(binary, &crc) : NULL;
    file_search s = {
        .finder = finder, .module = module, .link_crc = link ? &crc : NULL, .for_debug_file = true};
    try_debug_places(&s, link);
    return s.found;
}

/* libdw would look for this file too, but not in our directories, and would take one of another
 * build. */
mp_found_file mp_find_shared_file(mp_finder *finder, const mp_found_file *user)
{
    mp_module shared = {0};
    mp_cursor id = mp_section_bytes(user->elf, ".gnu_debugaltlink");
    if (!(shared.path = get_string(&id)))
        id = supplement_id(user->elf, false, &shared.path);
    if (!shared.path)
        return (mp_found_file){0};
    if (!mp_left(&id) || mp_left(&id) > sizeof shared.build_id)
        return (mp_found_file){.path = shared.path, .cause = MP_FILE_OTHER_BUILD};
    shared.build_id_size = (uint8_t)mp_left(&id);
    memcpy(shared.build_id, id.next, shared.build_id_size);

    file_search s = {.finder = finder, .module = &shared, .for_debug_file = true};
    /* A relative link starts where the file really is, though .build-id holds symbolic links. */
    char real[PATH_MAX];
    if (*shared.path != '/' && realpath(user->path, real))
        try_beside(&s, "", real, shared.path);
    if (*shared.path != '/')
        try_beside(&s, "", user->path, shared.path);
    try_own_path(&s);
    try_debug_places(&s, NULL);
    mp_found_file download = s.found.elf ? s.found : mp_download_debug_file(finder, &shared);
    if (download.elf)
        return download;
    return s.found.path ? s.found : (mp_found_file){.path = shared.path, .cause = ENOENT};
}

bool mp_may_download(void)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    return servers && *servers;
}

/* Loaded only on demand: the client is optional, and brings all of libcurl with it. */
mp_found_file mp_download_debug_file(mp_finder *finder, const mp_module *module)
{
    void *library = module->build_id_size && mp_may_download()
                        ? dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE)
                        : NULL;
    if (!library)
        return (mp_found_file){0};
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const unsigned char *, int, char **) =
        dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    file_search s = {.finder = finder, .module = module, .for_debug_file = true};
    void *client = begin && find && end ? begin() : NULL;
    if (client) {
        char *path = NULL;
        int fd = find(client, module->build_id, module->build_id_size, &path);
        if (fd >= 0) {
            close(fd);
            try_path(&s, "%s", path);
        }
        free(path);
        end(client);
    }
    dlclose(library);
    return s.found;
}
