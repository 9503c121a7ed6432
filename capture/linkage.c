#include "capture/linkage.h"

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

static mp_object object_of(const struct dl_phdr_info *info)
{
    return (mp_object){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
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

typedef struct {
    uintptr_t address;
    mp_object object;
    const ElfW(Phdr) * segment;
} segment_search;

static int find_segment(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    segment_search *search = context;
    search->object = object_of(info);
    search->segment = segment_in(&search->object, PT_LOAD, search->address);
    return search->segment != NULL;
}

const ElfW(Phdr) * mp_segment_at(uintptr_t address, mp_object *object)
{
    segment_search search = {.address = address};
    dl_iterate_phdr(find_segment, &search);
    *object = search.segment ? search.object : (mp_object){0};
    return search.segment;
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

static ElfW(Sym) * exported(const mp_object *object, const char *name)
{
    ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    symbol_range range = candidates(object, name);
    for (size_t i = range.first; symbols && names && i < range.end; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            strcmp(names + symbols[i].st_name, name) == 0)
            return &symbols[i];
    return NULL;
}

void *mp_object_function(const mp_object *object, const char *name)
{
    const ElfW(Sym) *symbol = exported(object, name);
    return symbol && symbol->st_value ? (void *)(object->bias + symbol->st_value) : NULL;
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

static bool overwrite(const mp_object *object, void *word, uintptr_t value)
{
    uintptr_t page_size = getauxval(AT_PAGESZ), page = (uintptr_t)word & ~(page_size - 1);
    uintptr_t size = (uintptr_t)word + sizeof value - page;
    long protection = protection_of(object, (uintptr_t)word, page_size);
    bool guarded = !(protection & PROT_WRITE);
    if (guarded && syscall(SYS_mprotect, page, size, protection | PROT_WRITE) != 0)
        return false;
    memcpy(word, &value, sizeof value);
    if (guarded)
        syscall(SYS_mprotect, page, size, protection);
    return true;
}

/* The loader skips a symbol whose value is 0, and adds the bias to any other, modulo 2^64. */
bool mp_object_redefine(const mp_object *object, const char *name, void *function)
{
    ElfW(Sym) *symbol = exported(object, name);
    return symbol &&
           overwrite(object, &symbol->st_value, function ? (uintptr_t)function - object->bias : 0);
}

typedef struct {
    mp_binder *binder;
    bool complete;
} rebinding;

static void rebind_table(rebinding *job, const mp_object *object, ElfW(Sxword) table_tag,
                         size_t first, ElfW(Sxword) size_tag)
{
    const ElfW(Rela) *table = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    size_t count = table && symbols && names ? dynamic_value(object, size_tag) / sizeof *table : 0;
    for (size_t i = first; i < count; i++) {
        size_t type = ELF64_R_TYPE(table[i].r_info);
        if ((type != CALL_SLOT && type != GOT_SLOT && type != POINTER) || table[i].r_addend)
            continue;
        void *slot = (void *)(object->bias + table[i].r_offset), *bound;
        memcpy(&bound, slot, sizeof bound);
        void *wanted =
            job->binder(object, names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, bound);
        if (wanted != bound && !overwrite(object, slot, (uintptr_t)wanted))
            job->complete = false;
    }
}

static int rebind_object(struct dl_phdr_info *info, size_t size, void *job)
{
    (void)size;
    mp_object object = object_of(info);
    rebind_table(job, &object, DT_RELA, dynamic_value(&object, DT_RELACOUNT), DT_RELASZ);
    rebind_table(job, &object, DT_JMPREL, 0, DT_PLTRELSZ);
    return 0;
}

bool mp_rebind_imports(mp_binder *binder)
{
    rebinding job = {binder, true};
    dl_iterate_phdr(rebind_object, &job);
    return job.complete;
}
