#include "lib/keeper/attach/layout.h"

#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/session/programs.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SEGMENTS = 32, MOST_TAGS = 256, LONGEST_CHAIN = 256, LONGEST_NAME = 64 };

typedef struct {
    Elf64_Phdr segments[MOST_SEGMENTS];
    size_t count;
    uint64_t bias;
} segment_list;

static bool read_segments(const mp_layout *layout, const mp_mapped_object *object,
                          segment_list *list)
{
    Elf64_Ehdr header;
    if (!object || !mp_remote_read(&layout->remote, object->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    list->count = MP_LOWER(header.e_phnum, MOST_SEGMENTS);
    if (!mp_remote_read(&layout->remote, object->start + header.e_phoff, list->segments,
                        list->count * sizeof *list->segments))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        if (list->segments[i].p_type == PT_LOAD) {
            list->bias = object->start - (list->segments[i].p_vaddr - list->segments[i].p_offset);
            return true;
        }
    }
    return false;
}

typedef struct {
    uint64_t bias, symbols, names, gnu_hash, old_hash;
} export_tables;

static bool find_tables(const mp_layout *layout, const mp_mapped_object *object,
                        export_tables *tables)
{
    segment_list list;
    if (!read_segments(layout, object, &list))
        return false;
    *tables = (export_tables){.bias = list.bias};
    for (const Elf64_Phdr *s = list.segments; s < list.segments + list.count; s++) {
        Elf64_Dyn tags[MOST_TAGS];
        size_t count = (size_t)MP_LOWER(s->p_memsz / sizeof *tags, MOST_TAGS);
        if (s->p_type != PT_DYNAMIC ||
            !mp_remote_read(&layout->remote, list.bias + s->p_vaddr, tags, count * sizeof *tags))
            continue;
        for (const Elf64_Dyn *tag = tags; tag < tags + count && tag->d_tag; tag++) {
            /* The loader adds the bias in place, unless the section is read-only. */
            uint64_t address = tag->d_un.d_ptr + (tag->d_un.d_ptr < object->start ? list.bias : 0);
            tables->symbols = tag->d_tag == DT_SYMTAB ? address : tables->symbols;
            tables->names = tag->d_tag == DT_STRTAB ? address : tables->names;
            tables->gnu_hash = tag->d_tag == DT_GNU_HASH ? address : tables->gnu_hash;
            tables->old_hash = tag->d_tag == DT_HASH ? address : tables->old_hash;
        }
    }
    return tables->symbols && tables->names;
}

static uint32_t entry_at(const mp_layout *layout, uint64_t table, uint64_t index)
{
    uint32_t entry = 0;
    mp_remote_read(&layout->remote, table + index * sizeof entry, &entry, sizeof entry);
    return entry;
}

static uint64_t address_if_named(const mp_layout *layout, const export_tables *tables,
                                 uint32_t index, const char *name)
{
    Elf64_Sym symbol;
    char found[LONGEST_NAME];
    size_t size = strlen(name) + 1;
    bool matches = size <= sizeof found &&
                   mp_remote_read(&layout->remote, tables->symbols + index * sizeof symbol, &symbol,
                                  sizeof symbol) &&
                   symbol.st_shndx != SHN_UNDEF &&
                   mp_remote_read(&layout->remote, tables->names + symbol.st_name, found, size) &&
                   memcmp(found, name, size) == 0;
    return matches ? tables->bias + symbol.st_value : 0;
}

static uint64_t find_by_gnu_hash(const mp_layout *layout, const export_tables *tables,
                                 const char *name)
{
    uint32_t head[4], hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    if (!mp_remote_read(&layout->remote, tables->gnu_hash, head, sizeof head) || !head[0])
        return 0;
    uint64_t buckets = tables->gnu_hash + sizeof head + head[2] * sizeof(uint64_t);
    uint32_t index = entry_at(layout, buckets, hash % head[0]);
    for (int i = 0; index && i < LONGEST_CHAIN; i++, index++) {
        uint32_t link = entry_at(layout, buckets, (uint64_t)head[0] + index - head[1]);
        uint64_t address = (link ^ hash) >> 1 ? 0 : address_if_named(layout, tables, index, name);
        if (address || link & 1)
            return address;
    }
    return 0;
}

static uint64_t find_by_old_hash(const mp_layout *layout, const export_tables *tables,
                                 const char *name)
{
    uint32_t hash = 0, buckets = entry_at(layout, tables->old_hash, 0);
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = buckets ? entry_at(layout, tables->old_hash, 2 + hash % buckets) : 0;
    uint64_t address = 0;
    for (int i = 0; index && !address && i < LONGEST_CHAIN; i++) {
        address = address_if_named(layout, tables, index, name);
        index = entry_at(layout, tables->old_hash, (uint64_t)2 + buckets + index);
    }
    return address;
}

uint64_t mp_layout_export(const mp_layout *layout, const mp_mapped_object *object, const char *name)
{
    export_tables tables;
    if (!find_tables(layout, object, &tables))
        return 0;
    return tables.gnu_hash ? find_by_gnu_hash(layout, &tables, name)
                           : find_by_old_hash(layout, &tables, name);
}

static int compare_names(const void *left, const void *right)
{
    return MP_ORDER(((const Elf64_Sym *)left)->st_name, ((const Elf64_Sym *)right)->st_name);
}

/* The newer table leaves the imports out, and they come first. Their names are read in order. */
bool mp_layout_imports_any(const mp_layout *layout, const mp_mapped_object *object,
                           bool (*matches)(const char *name))
{
    enum { MOST_SYMBOLS = 1 << 18, WINDOW = 4096 };
    export_tables tables;
    if (!find_tables(layout, object, &tables))
        return false;
    size_t count = entry_at(layout, tables.gnu_hash ? tables.gnu_hash : tables.old_hash, 1);
    Elf64_Sym *symbols = count && count <= MOST_SYMBOLS ? calloc(count, sizeof *symbols) : NULL;
    if (symbols &&
        mp_remote_read(&layout->remote, tables.symbols, symbols, count * sizeof *symbols))
        qsort(symbols, count, sizeof *symbols, compare_names);
    char text[WINDOW + 1] = "";
    bool found = false;
    for (uint64_t i = 0, end = 0; symbols && !found && i < count; i++) {
        const uint64_t name = tables.names + symbols[i].st_name;
        if (symbols[i].st_shndx != SHN_UNDEF || !symbols[i].st_name)
            continue;
        if (name + LONGEST_NAME > end) {
            end = name + WINDOW;
            /* A read that the mapping's end cuts short still has the names. */
            (void)mp_remote_read(&layout->remote, name, text, WINDOW);
        }
        found = matches(text + (name + WINDOW - end));
    }
    free(symbols);
    return found;
}

static bool is_named(const mp_mapped_object *object, const char *start)
{
    return strncmp(strrchr(object->path, '/') + 1, start, strlen(start)) == 0;
}

static bool is_part_of_c_library(const mp_mapped_object *object)
{
    static const char *const names[] = {"libc.so",       "libc-2.",  "libpthread.so",
                                        "libpthread-2.", "libdl.so", "libdl-2."};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (is_named(object, names[i]))
            return true;
    return false;
}

uint64_t mp_layout_c_function(const mp_layout *layout, const char *name)
{
    uint64_t address = mp_layout_export(layout, layout->c_library, name);
    for (size_t i = 0; !address && i < layout->objects.count; i++)
        if (is_part_of_c_library(&layout->objects.items[i]))
            address = mp_layout_export(layout, &layout->objects.items[i], name);
    return address;
}

mp_mapped_object *mp_layout_object_at(const mp_layout *layout, uint64_t address)
{
    for (size_t i = 0; i < layout->objects.count; i++) {
        mp_mapped_object *object = &layout->objects.items[i];
        if (object->has_code && address >= object->start && address < object->end)
            return object;
    }
    return NULL;
}

static mp_code_role examine(const mp_layout *layout, const mp_mapped_object *object)
{
    if (object == layout->hooks)
        return MP_CODE_HOOKS;
    if (object == layout->loader)
        return MP_CODE_LOADER;
    if (is_part_of_c_library(object))
        return MP_CODE_C_LIBRARY;
    if (!mp_layout_export(layout, object, "malloc"))
        return MP_CODE_PROGRAM;
    return object == layout->program ? MP_CODE_PROGRAM_WITH_MALLOC : MP_CODE_ALLOCATOR;
}

mp_code_role mp_layout_role_at(const mp_layout *layout, uint64_t address)
{
    mp_mapped_object *object = mp_layout_object_at(layout, address);
    if (object && !object->role)
        object->role = examine(layout, object);
    if (object)
        return object->role;
    return address >= layout->vdso_start && address < layout->vdso_end ? MP_CODE_C_LIBRARY
                                                                       : MP_CODE_PROGRAM;
}

static uint64_t spare_code_in(const mp_layout *layout, const mp_mapped_object *object, size_t size)
{
    enum { ALIGNMENT = 16 };
    segment_list list;
    uint64_t page = (uint64_t)getpagesize();
    if (!read_segments(layout, object, &list))
        return 0;
    for (const Elf64_Phdr *s = list.segments; s < list.segments + list.count; s++) {
        uint64_t end = list.bias + s->p_vaddr + s->p_memsz;
        uint64_t start = (end + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if (s->p_type == PT_LOAD && s->p_flags == (PF_R | PF_X) &&
            (end - 1) / page == (start + size - 1) / page)
            return start;
    }
    return 0;
}

uint64_t mp_layout_spare_code(const mp_layout *layout, size_t size)
{
    const mp_mapped_object *lasting[] = {layout->c_library, layout->loader, layout->program};
    uint64_t start = 0;
    for (size_t i = 0; !start && i < sizeof lasting / sizeof(void *); i++)
        start = spare_code_in(layout, lasting[i], size);
    return start;
}

static bool add_mapping(mp_layout *layout, char *line)
{
    char *at;
    uint64_t start = strtoull(line, &at, 16), end = strtoull(at + (*at == '-'), &at, 16);
    char *path = strpbrk(at, "/[");
    if (!path)
        return true;
    path[strcspn(path, "\n")] = 0;
    if (strcmp(path, "[stack]") == 0) {
        layout->stack_start = start;
        layout->stack_end = end;
    } else if (strcmp(path, "[vdso]") == 0) {
        layout->vdso_start = start;
        layout->vdso_end = end;
    }
    if (*path != '/')
        return true;
    bool is_code = at[3] == 'x', is_first = strtoull(at + 5, NULL, 16) == 0;
    mp_mapped_object *objects = layout->objects.items;
    mp_mapped_object *last = objects ? &objects[layout->objects.count - 1] : NULL;
    /* A small object's segments may all begin in the first page of its file. */
    if (last && strcmp(last->path, path) == 0 && (!is_first || start == last->end)) {
        last->end = end;
        last->has_code |= is_code;
    } else if (is_first) {
        mp_mapped_object object = {start, end, end, strdup(path), is_code, MP_CODE_UNEXAMINED};
        if (!object.path || !MP_PUSH(NULL, layout->objects, object)) {
            free(object.path);
            return false;
        }
    }
    return true;
}

static uint64_t auxiliary_value(uint32_t pid, uint64_t type)
{
    char path[MP_PROC_PATH_MAX];
    Elf64_auxv_t vector[64] = {0};
    mp_os_read_text(mp_proc_path(path, pid, "auxv"), (char *)vector, sizeof vector);
    for (size_t i = 0; i < sizeof vector / sizeof *vector; i++)
        if (vector[i].a_type == type)
            return vector[i].a_un.a_val;
    return 0;
}

static uint64_t distance_between(const mp_mapped_object *a, const mp_mapped_object *b)
{
    return a->start > b->start ? a->start - b->start : b->start - a->start;
}

static void find_principals(mp_layout *layout, uint32_t pid)
{
    layout->program = mp_layout_object_at(layout, auxiliary_value(pid, AT_PHDR));
    layout->loader = mp_layout_object_at(layout, auxiliary_value(pid, AT_BASE));
    /* The loader may have been the command. */
    if (!layout->loader && mp_layout_export(layout, layout->program, "_rtld_global"))
        layout->loader = layout->program;
    for (size_t i = 0; layout->loader && i < layout->objects.count; i++) {
        mp_mapped_object *object = &layout->objects.items[i];
        if (!object->has_code)
            continue;
        layout->is_musl |= object == layout->loader && strstr(object->path, "musl");
        if (strstr(object->path, MP_LIBRARY_NAME))
            layout->hooks = object;
        /* dlmopen loads further copies, and those lie further from the loader. */
        if (is_named(object, "libc") && mp_layout_export(layout, object, "gnu_get_libc_version") &&
            (!layout->c_library || distance_between(object, layout->loader) <
                                       distance_between(layout->c_library, layout->loader)))
            layout->c_library = object;
    }
}

static int read_as(mp_layout *layout, uint32_t pid)
{
    *layout = (mp_layout){.remote = {.pid = pid, .fd = -1}};
    layout->random_address = auxiliary_value(pid, AT_RANDOM);
    layout->random = mp_remote_word(&layout->remote, layout->random_address);
    char path[MP_PROC_PATH_MAX], *line = NULL;
    FILE *maps = fopen(mp_proc_path(path, pid, "maps"), "re");
    if (!maps)
        return errno == ENOENT ? ESRCH : errno;
    bool fits = true;
    for (size_t room = 0; fits && getline(&line, &room, maps) > 0;)
        fits = add_mapping(layout, line);
    free(line);
    fclose(maps);
    if (!fits || !layout->objects.count)
        return fits ? ESRCH : ENOMEM;
    char byte;
    if (!mp_remote_read(&layout->remote, layout->stack_end - 1, &byte, 1) && errno != EFAULT)
        return errno;
    if (layout->stack_end && layout->stack_end <= UINT32_MAX)
        return ENOEXEC;
    find_principals(layout, pid);
    return 0;
}

int mp_layout_read(mp_layout *layout, uint32_t pid)
{
    int error = read_as(layout, pid);
    if (error != ESRCH || mp_pid_has_ended(pid, -1))
        return error;
    /* /proc shows no memory under a main thread that has ended. */
    mp_layout_free(layout);
    return read_as(layout, mp_pid_living_thread(pid));
}

bool mp_layout_is_current(const mp_layout *layout)
{
    return layout->random &&
           mp_remote_word(&layout->remote, layout->random_address) == layout->random;
}

void mp_layout_free(mp_layout *layout)
{
    for (size_t i = 0; i < layout->objects.count; i++)
        free(layout->objects.items[i].path);
    MP_CLEAR(NULL, layout->objects);
}
