#include "lib/keeper/examine.h"

#include "lib/base/hash.h"
#include "lib/base/map.h"
#include "lib/base/os.h"
#include "lib/base/vector.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* What gives away an allocator that is linked into a program. */
typedef struct {
    const char *mark, *allocator;
} sign;

static const sign sections[] = {
    {".go.buildinfo", "Go's allocator"}, {".note.go.buildid", "Go's allocator"}, {NULL, NULL}};
static const sign functions[] = {{"malloc", "a private malloc"},    {"_rjem_malloc", "jemalloc"},
                                 {"_rjem_mallocx", "jemalloc"},     {"je_malloc", "jemalloc"},
                                 {"tc_malloc", "tcmalloc"},         {"mi_malloc", "mimalloc"},
                                 {"mi_malloc_aligned", "mimalloc"}, {"sn_rust_alloc", "snmalloc"},
                                 {"rpmalloc", "rpmalloc"},          {NULL, NULL}};
/* Their messages outlast stripping. */
static const sign messages[] = {
    {"<jemalloc>: ", "jemalloc"}, {"mimalloc: warning: ", "mimalloc"}, {NULL, NULL}};

/* Exports of programs that need no note. The preload library notes a malloc that replaces the
 * C library's. CPython bundles mimalloc for its objects, and mprun holds the messages above. */
static const sign exemptions[] = {
    {"malloc", ""}, {"Py_Initialize", ""}, {"mp_never_capture", ""}, {NULL, NULL}};

static const char *match(const sign *signs, const char *name)
{
    for (; name && signs->mark; signs++)
        if (strcmp(signs->mark, name) == 0)
            return signs->allocator;
    return NULL;
}

static const char *match_symbols(const sign *signs, Elf *elf, Elf_Scn *table, size_t names)
{
    Elf_Data *data = elf_getdata(table, NULL);
    const char *found = NULL;
    GElf_Sym symbol;
    for (int i = 0; data && !found && gelf_getsym(data, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF &&
            (signs == exemptions || GELF_ST_TYPE(symbol.st_info) == STT_FUNC))
            found = match(signs, elf_strptr(elf, names, symbol.st_name));
    return found;
}

static const char *match_messages(Elf_Scn *section)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    for (const sign *each = messages; data && data->d_buf && each->mark; each++)
        if (memmem(data->d_buf, data->d_size, each->mark, strlen(each->mark)))
            return each->allocator;
    return NULL;
}

static const char *built_in_allocator(Elf *elf)
{
    size_t names;
    const char *found = NULL;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (header.sh_type == SHT_DYNSYM && match_symbols(exemptions, elf, section, header.sh_link))
            return NULL;
        if (found)
            continue;
        if (header.sh_type == SHT_SYMTAB)
            found = match_symbols(functions, elf, section, header.sh_link);
        else if (name && strcmp(name, ".rodata") == 0)
            found = match_messages(section);
        else
            found = match(sections, name);
    }
    return found;
}

/* NULL if it has none, or cannot be read. */
static char *describe_allocator(const char *path)
{
    struct stat status;
    elf_version(EV_CURRENT);
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                 ? mp_os_open(path, O_RDONLY | O_NONBLOCK, 0)
                 : -1;
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    const char *allocator = elf ? built_in_allocator(elf) : NULL;
    char *text;
    if (!allocator ||
        asprintf(&text,
                 "%s has %s built in, which no preload library can reach: its blocks are not "
                 "recorded, only the mappings that it asks the C library for",
                 path, allocator) < 0)
        text = NULL;
    elf_end(elf);
    mp_os_close(fd);
    return text;
}

const char *mp_examine_allocator(const char *path)
{
    static mp_map examined;
    static MP_VECTOR(char *) texts;
    uint64_t key = mp_hash(path, strlen(path));
    size_t known = mp_map_find(&examined, key);
    if (known != MP_NOWHERE)
        return texts.items[known];
    if (!MP_RESERVE(NULL, texts, texts.count + 1) || !mp_map_add(NULL, &examined, key, texts.count))
        return NULL;
    return texts.items[texts.count++] = describe_allocator(path);
}

mp_obstacle mp_examine_command(const char *command, char text[EXAMINE_TEXT_MAX])
{
    char path[PATH_MAX], binary[PATH_MAX];
    if (!mp_program_find(path, command, true))
        return MP_OBSTACLE_NONE;
    stpcpy(binary, path);
    mp_obstacle obstacle = mp_program_obstacle(binary);
    bool is_script = strcmp(path, binary) != 0;
    snprintf(text, EXAMINE_TEXT_MAX, "%s%s%s%s", path, is_script ? ": its interpreter " : "",
             is_script ? binary : "", mp_obstacle_text(obstacle));
    return obstacle;
}
