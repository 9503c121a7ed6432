#include "capture/base/linkage.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, GOT_SLOT = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64 };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, GOT_SLOT = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64 };
#endif

/* The bit of a symbol's version that says that it is not the default one. */
enum { OTHER_VERSION = 0x8000 };

typedef struct {
    mp_object_visitor *visit;
    void *context;
} object_visit;

static int visit_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    const object_visit *job = context;
    return job->visit(&(mp_object){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum},
                      job->context);
}

void mp_visit_objects(mp_object_visitor *visit, void *context)
{
    dl_iterate_phdr(visit_object, &(object_visit){visit, context});
}

static const ElfW(Phdr) * segment_in(const mp_object *object, uint32_t type, uintptr_t address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == type && address - object->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

const ElfW(Phdr) * mp_object_segment(const mp_object *object, const void *address)
{
    return segment_in(object, PT_LOAD, (uintptr_t)address);
}

typedef struct {
    uintptr_t address;
    mp_object object;
    const ElfW(Phdr) * segment;
} segment_search;

static bool find_segment(const mp_object *object, void *context)
{
    segment_search *search = context;
    search->object = *object;
    search->segment = segment_in(object, PT_LOAD, search->address);
    return search->segment != NULL;
}

const ElfW(Phdr) * mp_segment_at(uintptr_t address, mp_object *object)
{
    segment_search search = {.address = address};
    mp_visit_objects(find_segment, &search);
    *object = search.segment ? search.object : (mp_object){0};
    return search.segment;
}

mp_object mp_object_with_header(const ElfW(Ehdr) * header)
{
    if (!header)
        return (mp_object){0};
    const ElfW(Phdr) *segments = (const void *)((uintptr_t)header + header->e_phoff);
    size_t first = 0;
    while (segments[first].p_type != PT_LOAD)
        first++;
    return (mp_object){(uintptr_t)header - segments[first].p_vaddr, segments, header->e_phnum};
}

mp_object mp_own_object(void)
{
    extern const ElfW(Ehdr) own_header __asm__("__ehdr_start")
        __attribute__((visibility("hidden")));
    return mp_object_with_header(&own_header);
}

static uintptr_t nth_dynamic_value(const mp_object *object, ElfW(Sxword) wanted, size_t index)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *tag = (const ElfW(Dyn) *)(object->bias + object->segments[i].p_vaddr);
        for (; tag->d_tag != DT_NULL; tag++)
            if (tag->d_tag == wanted && index-- == 0)
                return tag->d_un.d_val;
    }
    return 0;
}

static uintptr_t dynamic_value(const mp_object *object, ElfW(Sxword) wanted)
{
    return nth_dynamic_value(object, wanted, 0);
}

/* The loader adds the bias in place, unless the dynamic section is read-only. */
static void *dynamic_table(const mp_object *object, ElfW(Sxword) tag)
{
    uintptr_t address = dynamic_value(object, tag);
    return (void *)(!address || segment_in(object, PT_LOAD, address) ? address
                                                                     : address + object->bias);
}

const char *mp_object_soname(const mp_object *object)
{
    const char *names = dynamic_table(object, DT_STRTAB);
    return names ? names + dynamic_value(object, DT_SONAME) : "";
}

const char *mp_object_needed(const mp_object *object, size_t index)
{
    const char *names = dynamic_table(object, DT_STRTAB);
    uintptr_t offset = nth_dynamic_value(object, DT_NEEDED, index);
    return names && offset ? names + offset : NULL;
}

typedef struct {
    size_t first, end;
} symbol_range;

/* The symbols among which a name must be, if the object exports it. With NULL, all its exports. */
static symbol_range candidates(const mp_object *object, const char *name)
{
    const uint32_t *table = dynamic_table(object, DT_GNU_HASH);
    if (!table) {
        table = dynamic_table(object, DT_HASH);
        return (symbol_range){0, table ? table[1] : 0};
    }
    uint32_t hash = 5381;
    for (const char *at = name; at && *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
    const uint32_t *buckets = table + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof *table);
    uint32_t last = name && bucket_count ? buckets[hash % bucket_count] : 0;
    for (uint32_t i = bucket_count; !name && !last && i--;)
        last = buckets[i];
    if (!last)
        return (symbol_range){0, 0};
    uint32_t first = name ? last : first_hashed;
    while (!(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return (symbol_range){first, last + 1};
}

/* Not strcmp, since mp_bind_own_imports runs before that may be called. */
static bool is_same_name(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b;
}

/* The next version of a name among the candidates that are left, or NULL. */
static ElfW(Sym) * next_export(const mp_object *object, const char *name, symbol_range *left)
{
    if (left->first >= left->end)
        return NULL;
    ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    while (symbols && names && left->first < left->end) {
        ElfW(Sym) *symbol = &symbols[left->first++];
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_value &&
            is_same_name(names + symbol->st_name, name))
            return symbol;
    }
    return NULL;
}

/* The default version of a name, or else another, or NULL. */
static const ElfW(Sym) * find_export(const mp_object *object, const char *name)
{
    const ElfW(Sym) *found = NULL;
    symbol_range left = candidates(object, name);
    for (const ElfW(Sym) * symbol; (symbol = next_export(object, name, &left));) {
        found = symbol;
        const ElfW(Half) *versions = dynamic_table(object, DT_VERSYM);
        if (!versions || !(versions[left.first - 1] & OTHER_VERSION))
            break;
    }
    return found;
}

static bool is_function(const ElfW(Sym) * symbol)
{
    return symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

void *mp_object_function(const mp_object *object, const char *name)
{
    const ElfW(Sym) *symbol = find_export(object, name);
    return is_function(symbol) ? (void *)(object->bias + symbol->st_value) : NULL;
}

uintptr_t mp_object_symbol(const mp_object *object, const char *name, uintptr_t *size)
{
    const ElfW(Sym) *symbol = find_export(object, name);
    if (size)
        *size = symbol ? symbol->st_size : 0;
    return symbol ? object->bias + symbol->st_value : 0;
}

const char *mp_object_function_at(const mp_object *object, uintptr_t address)
{
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    symbol_range all = candidates(object, NULL);
    for (size_t i = all.first; symbols && names && i < all.end; i++)
        if (address - object->bias - symbols[i].st_value < symbols[i].st_size &&
            is_function(&symbols[i]))
            return names + symbols[i].st_name;
    return NULL;
}

/* Returns true to stop. */
typedef bool import_visitor(const ElfW(Rela) * import, const char *name, void *context);

static bool visit_table(const mp_object *object, ElfW(Sxword) table_tag, size_t first,
                        ElfW(Sxword) size_tag, import_visitor *visit, void *context)
{
    const ElfW(Rela) *table = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = table && symbols && names ? dynamic_value(object, size_tag) / sizeof *table : 0;
    for (size_t i = first; i < count; i++)
        if (visit(&table[i], names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, context))
            return true;
    return false;
}

static bool visit_imports(const mp_object *object, import_visitor *visit, void *context)
{
    size_t nameless = dynamic_value(object, DT_RELACOUNT);
    return visit_table(object, DT_RELA, nameless, DT_RELASZ, visit, context) ||
           visit_table(object, DT_JMPREL, 0, DT_PLTRELSZ, visit, context);
}

static bool has_name(const ElfW(Rela) * import, const char *name, void *wanted)
{
    (void)import;
    return is_same_name(name, wanted);
}

bool mp_object_imports(const mp_object *object, const char *name)
{
    return visit_imports(object, has_name, (void *)name);
}

/* As the loader left it. It rounds both ends of the part that it makes read-only down. */
static long protection_of(const mp_object *object, uintptr_t address, uintptr_t page_size)
{
    const ElfW(Phdr) *segment = segment_in(object, PT_LOAD, address);
    if (!segment || segment_in(object, PT_GNU_RELRO, address | (page_size - 1)))
        return PROT_READ;
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void protect_again(mp_edit *edit)
{
    if (edit->end)
        syscall(SYS_mprotect, edit->start, edit->end - edit->start, edit->protection);
    edit->start = edit->end = 0;
}

/* The writable pages grow to cover each word, so that a table takes only a few system calls. */
static bool make_writable(mp_edit *edit, uintptr_t word, size_t size)
{
    if (word >= edit->start && word + size <= edit->end)
        return true;
    uintptr_t page_size = getauxval(AT_PAGESZ), start = word & ~(page_size - 1);
    uintptr_t end = (word + size + page_size - 1) & ~(page_size - 1);
    long protection = protection_of(&edit->object, word, page_size);
    if (protection & PROT_WRITE)
        return true;
    if (edit->end && protection == edit->protection &&
        segment_in(&edit->object, PT_LOAD, word) ==
            segment_in(&edit->object, PT_LOAD, edit->end - 1)) {
        start = start < edit->start ? start : edit->start;
        end = end > edit->end ? end : edit->end;
    } else {
        protect_again(edit);
    }
    if (syscall(SYS_mprotect, start, end - start, protection | PROT_WRITE) != 0)
        return false;
    *edit = (mp_edit){edit->object, start, end, protection, edit->refused};
    return true;
}

void mp_edit_word(mp_edit *edit, void *word, uintptr_t value)
{
    if (make_writable(edit, (uintptr_t)word, sizeof value))
        memcpy(word, &value, sizeof value);
    else
        edit->refused = true;
}

/* Names are scattered over the table, so the writable pages would grow many times. */
static void open_exports(mp_edit *edit)
{
    ElfW(Sym) *symbols = dynamic_table(&edit->object, DT_SYMTAB);
    symbol_range all = candidates(&edit->object, NULL);
    make_writable(edit, (uintptr_t)&symbols[all.first], (all.end - all.first) * sizeof *symbols);
}

bool (*mp_export_edit_gate)(ElfW(Sym) * symbol, const char *name, const void *original,
                            const void *function);

/* The loader skips a symbol whose value is 0, and adds the bias to any other, modulo 2^64. */
void mp_edit_export(mp_edit *edit, const char *name, const void *original, const void *function)
{
    const uintptr_t bias = edit->object.bias;
    const char *names = dynamic_table(&edit->object, DT_STRTAB);
    symbol_range left = candidates(&edit->object, name);
    for (ElfW(Sym) * symbol; (symbol = next_export(&edit->object, name, &left));) {
        if (!is_function(symbol) || bias + symbol->st_value != (uintptr_t)original ||
            (mp_export_edit_gate &&
             !mp_export_edit_gate(symbol, names + symbol->st_name, original, function)))
            continue;
        if (!edit->end)
            open_exports(edit);
        mp_edit_word(edit, &symbol->st_value, function ? (uintptr_t)function - bias : 0);
    }
}

typedef struct {
    mp_edit *edit;
    mp_binder *binder;
} rebinding;

static bool rebind(const ElfW(Rela) * import, const char *name, void *context)
{
    const rebinding *job = context;
    size_t type = ELF64_R_TYPE(import->r_info);
    if ((type != CALL_SLOT && type != GOT_SLOT && type != POINTER) || import->r_addend)
        return false;
    void *slot = (void *)(job->edit->object.bias + import->r_offset), *bound;
    memcpy(&bound, slot, sizeof bound);
    void *wanted = job->binder(&job->edit->object, name, bound);
    if (wanted != bound)
        mp_edit_word(job->edit, slot, (uintptr_t)wanted);
    return false;
}

void mp_edit_imports(mp_edit *edit, mp_binder *binder)
{
    visit_imports(&edit->object, rebind, &(rebinding){edit, binder});
}

bool mp_edit_end(mp_edit *edit)
{
    protect_again(edit);
    return !edit->refused;
}

/* Without dl_iterate_phdr: it is the object that begins nearest below one of its functions. */
static mp_object find_c_library(void)
{
    const uintptr_t inside = (uintptr_t)gnu_get_libc_version;
    const struct link_map *nearest = NULL;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (map->l_addr <= inside && (!nearest || map->l_addr > nearest->l_addr))
            nearest = map;
    return mp_object_with_header(nearest ? (const void *)nearest->l_addr : NULL);
}

static void *bind_directly(const mp_object *self, const char *name, void *bound)
{
    const mp_object c_library = find_c_library();
    const ElfW(Sym) *symbol = find_export(self, name) ? NULL : find_export(&c_library, name);
    void *address = symbol ? (void *)(c_library.bias + symbol->st_value) : NULL;
    /* Such a symbol is a function that picks the best version for this processor. */
    if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return is_function(symbol) ? address : bound;
}

void mp_bind_own_imports(void)
{
    mp_edit edit = {.object = mp_own_object()};
    mp_edit_imports(&edit, bind_directly);
    mp_edit_end(&edit);
}
