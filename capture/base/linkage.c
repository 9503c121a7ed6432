#include "capture/base/linkage.h"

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
} object_tour;

static int visit_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    const object_tour *tour = context;
    return tour->visit(&(mp_object){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum},
                       tour->context);
}

void mp_visit_objects(mp_object_visitor *visit, void *context)
{
    dl_iterate_phdr(visit_object, &(object_tour){visit, context});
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

mp_object mp_own_object(void)
{
    mp_object self;
    mp_segment_at((uintptr_t)find_segment, &self);
    return self;
}

static uintptr_t dynamic_value(const mp_object *object, ElfW(Sxword) wanted)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *tag = (const ElfW(Dyn) *)(object->bias + object->segments[i].p_vaddr);
        for (; tag->d_tag != DT_NULL; tag++)
            if (tag->d_tag == wanted)
                return tag->d_un.d_val;
    }
    return 0;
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

typedef struct {
    size_t first, end;
} symbol_range;

/* The symbols among which a name must be, if the object exports it. */
static symbol_range candidates(const mp_object *object, const char *name)
{
    const uint32_t *table = dynamic_table(object, DT_GNU_HASH);
    if (!table) {
        table = dynamic_table(object, DT_HASH);
        return (symbol_range){0, table ? table[1] : 0};
    }
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
    const uint32_t *buckets = table + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof *table);
    uint32_t first = bucket_count ? buckets[hash % bucket_count] : 0, last = first;
    if (!first)
        return (symbol_range){0, 0};
    while (!(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return (symbol_range){first, last + 1};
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
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            symbol->st_value && strcmp(names + symbol->st_name, name) == 0)
            return symbol;
    }
    return NULL;
}

void *mp_object_function(const mp_object *object, const char *name)
{
    void *function = NULL;
    symbol_range left = candidates(object, name);
    for (const ElfW(Sym) * symbol; (symbol = next_export(object, name, &left));) {
        function = (void *)(object->bias + symbol->st_value);
        const ElfW(Half) *versions = dynamic_table(object, DT_VERSYM);
        if (!versions || !(versions[left.first - 1] & OTHER_VERSION))
            break;
    }
    return function;
}

/* Returns true to end the tour. */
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
    return strcmp(name, wanted) == 0;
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
static bool make_writable(mp_edit *edit, uintptr_t word)
{
    if (word >= edit->start && word + sizeof word <= edit->end)
        return true;
    uintptr_t page_size = getauxval(AT_PAGESZ), start = word & ~(page_size - 1);
    uintptr_t end = (word + sizeof word + page_size - 1) & ~(page_size - 1);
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

static void overwrite(mp_edit *edit, void *word, uintptr_t value)
{
    if (make_writable(edit, (uintptr_t)word))
        memcpy(word, &value, sizeof value);
    else
        edit->refused = true;
}

/* The loader skips a symbol whose value is 0, and adds the bias to any other, modulo 2^64. */
void mp_edit_export(mp_edit *edit, const char *name, const void *original, const void *function)
{
    const uintptr_t bias = edit->object.bias;
    symbol_range left = candidates(&edit->object, name);
    for (ElfW(Sym) * symbol; (symbol = next_export(&edit->object, name, &left));)
        if (bias + symbol->st_value == (uintptr_t)original)
            overwrite(edit, &symbol->st_value, function ? (uintptr_t)function - bias : 0);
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
        overwrite(job->edit, slot, (uintptr_t)wanted);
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
