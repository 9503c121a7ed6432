#include "capture/stacks/native/image.h"

#include "capture/stacks/native/system.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_HEADER_DISTANCE ((uintptr_t)256 << 20)

typedef ElfW(Phdr) segment;

typedef struct {
    const segment *begin, *end;
    uintptr_t bias;
} segment_table;

/* Whether the table is this object's: it must put the dynamic section where the loader found it. */
static bool use_table(segment_table *table, const struct link_map *map, uintptr_t at, size_t count)
{
    if (at % _Alignof(segment) != 0 || !mp_is_readable(at, count * sizeof(segment)))
        return false;
    const segment *begin = (const segment *)at;
    for (const segment *s = begin; s < begin + count; s++) {
        if (s->p_type == PT_DYNAMIC && map->l_addr + s->p_vaddr == (uintptr_t)map->l_ld) {
            *table = (segment_table){begin, begin + count, map->l_addr};
            return true;
        }
    }
    return false;
}

static bool use_header(segment_table *table, const struct link_map *map, uintptr_t page)
{
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)page;
    if (!mp_is_readable(page, sizeof *header))
        return false;
    uintptr_t magic = mp_peek(page);
    return memcmp(&magic, ELFMAG, SELFMAG) == 0 &&
           use_table(table, map, page + header->e_phoff, header->e_phnum);
}

/* The loader's own pointer is private: dl_iterate_phdr locks, and dlinfo clears dlerror. */
static segment_table find_segments(const struct link_map *map)
{
    segment_table table = {0};
    if (use_header(&table, map, mp_page_floor(map->l_addr)) ||
        use_table(&table, map, getauxval(AT_PHDR), getauxval(AT_PHNUM)))
        return table;
    /* It was linked for an address other than 0. */
    uintptr_t dynamic = mp_page_floor((uintptr_t)map->l_ld);
    for (uintptr_t back = 0; back < dynamic && back < MAX_HEADER_DISTANCE; back += MP_PROBE_SIZE)
        if (use_header(&table, map, dynamic - back))
            break;
    return table;
}

/* The bytes from an address to the end of the readable segment that holds it. */
static mp_dwarf_cursor bytes_from(const segment_table *table, uintptr_t address)
{
    for (const segment *s = table->begin; s != table->end; s++) {
        uintptr_t offset = address - (table->bias + s->p_vaddr);
        if (s->p_type == PT_LOAD && s->p_flags & PF_R && offset < s->p_filesz)
            return (mp_dwarf_cursor){(const uint8_t *)address, s->p_filesz - offset, address,
                                     false};
    }
    return (mp_dwarf_cursor){0};
}

static void read_build_id(mp_loaded_module *module, mp_dwarf_cursor notes, uint64_t alignment)
{
    while (notes.size > 0) {
        uint64_t name_size = mp_dwarf_unsigned(&notes, 4), size = mp_dwarf_unsigned(&notes, 4);
        uint64_t type = mp_dwarf_unsigned(&notes, 4);
        mp_dwarf_cursor name = mp_dwarf_take(&notes, name_size);
        mp_dwarf_take(&notes, -notes.address % alignment);
        mp_dwarf_cursor id = mp_dwarf_take(&notes, size);
        if (type == NT_GNU_BUILD_ID && name.size == sizeof ELF_NOTE_GNU && id.size > 0 &&
            id.size <= MP_MAX_BUILD_ID && memcmp(name.data, ELF_NOTE_GNU, name.size) == 0) {
            memcpy(module->build_id, id.data, id.size);
            module->build_id_size = (uint8_t)id.size;
        }
        mp_dwarf_take(&notes, -notes.address % alignment);
    }
}

static void cover(uintptr_t *start, uintptr_t *end, uintptr_t address, size_t size)
{
    if (*end == 0 || address < *start)
        *start = address;
    if (address + size > *end)
        *end = address + size;
}

static void read_segment(mp_image *image, const segment_table *table, const segment *s)
{
    uintptr_t address = table->bias + s->p_vaddr;
    if (s->p_type == PT_LOAD) {
        cover(&image->module.start, &image->module.end, address, s->p_memsz);
        if (s->p_flags & PF_X)
            cover(&image->code_start, &image->code_end, address, s->p_memsz);
    } else if (s->p_type == PT_NOTE) {
        mp_dwarf_cursor rest = bytes_from(table, address);
        read_build_id(&image->module, mp_dwarf_take(&rest, s->p_filesz), s->p_align == 8 ? 8 : 4);
    } else if (s->p_type == PT_GNU_EH_FRAME) {
        image->tables.header = bytes_from(table, address);
        image->tables.frames = bytes_from(table, mp_cfi_frames_address(image->tables.header));
    }
}

static void find_path(mp_image *image, const char *name)
{
    char *path = image->path;
    if (!name || !*name) {
        /* With no interpreter, the loader was the command, and the link names the loader. */
        long length = getauxval(AT_BASE) == 0 ? 0
                                              : syscall(SYS_readlinkat, (long)AT_FDCWD,
                                                        "/proc/self/exe", path, PATH_MAX - 1L);
        path[length > 0 ? length : 0] = '\0';
        name = (const char *)getauxval(AT_EXECFN);
        if (length > 0 || !name)
            return;
    }
    size_t used = 0, length = strnlen(name, PATH_MAX - 1);
    if (name[0] != '/' && image->module.start != getauxval(AT_SYSINFO_EHDR)) {
        long size = syscall(SYS_getcwd, path, PATH_MAX - 1 - length);
        if (size > 0 && path[0] == '/') {
            used = size == sizeof "/" ? 1 : (size_t)size;
            path[used - 1] = '/';
            for (; strncmp(name, "./", 2) == 0; length -= 2)
                name += 2;
        }
    }
    memcpy(path + used, name, length);
    path[used + length] = '\0';
}

static uint32_t hash_of_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    uint32_t hash = 5381;
    for (const char *at = slash ? slash + 1 : path; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    return hash;
}

static void read_names(mp_loaded_module *module)
{
    const char *name = mp_object_soname(&module->object);
    module->name_hash = hash_of_name(*name ? name : module->path);
    for (size_t i = 0; i < MP_MAX_NEEDED && (name = mp_object_needed(&module->object, i)); i++)
        module->needed[i] = hash_of_name(name);
}

void mp_image_describe(mp_image *image, const struct link_map *map)
{
    memset(image, 0, offsetof(mp_image, path));
    image->module.path = image->path;
    cover(&image->module.start, &image->module.end, (uintptr_t)map->l_ld, sizeof *map->l_ld);
    segment_table table = find_segments(map);
    for (const segment *s = table.begin; s != table.end; s++)
        read_segment(image, &table, s);
    find_path(image, map->l_name);
    image->module.object = (mp_object){map->l_addr, table.begin, (size_t)(table.end - table.begin)};
    read_names(&image->module);
    image->module.is_python =
        mp_object_function(&image->module.object, "PyGILState_GetThisThreadState");
}
