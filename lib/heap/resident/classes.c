#include "lib/heap/resident/classes.h"

#include "lib/base/memory.h"
#include "lib/base/paths.h"

#include <string.h>

enum {
    WORD = 8,
    ALIGNMENT = 16,
    /* A free chunk of glibc's keeps its sizes and links at its start, even through a trim. */
    FREE_CHUNK_HEAD = 48,
    JEMALLOC_LARGE_PAGES = 4,
    TCMALLOC_PAGE = 8 << 10,
    TCMALLOC_BATCH_BYTES = 64 << 10,
    TCMALLOC_MOST_IN_BATCH = 32,
    MIMALLOC_SLICE = 64 << 10,
    MIMALLOC_LARGEST_CLASS = 128 << 10,
    PYTHON_ARENA = 1 << 20
};

/* No real block is this large or this high, and sums below it cannot wrap. */
#define LIMIT (UINT64_C(1) << 62)

#define NAME(kind, name) name,

const char *mp_allocator_name(mp_allocator_kind allocator)
{
    static const char *const names[] = {MP_ALLOCATOR_KINDS(NAME)};
    return names[allocator];
}

void mp_platform_add_library(mp_platform *platform, const char *path)
{
    const char *file = mp_base_name(path);
    for (unsigned kind = MP_JEMALLOC; kind < MP_MALLOC_KINDS; kind++) {
        const char *name = mp_allocator_name(kind);
        if (strncmp(file, "lib", 3) != 0 || strncmp(file + 3, name, strlen(name)) != 0)
            continue;
        platform->loaded |= 1U << kind;
        platform->has_mimalloc_3 |= kind == MP_MIMALLOC && strstr(file, ".so.3");
    }
}

static uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return round_down(value + unit - 1, unit);
}

/* jemalloc and mimalloc both have four classes for each doubling. */
static uint64_t quarter_class(uint64_t size)
{
    if (size <= WORD)
        return WORD;
    uint64_t quarter = (UINT64_C(1) << (63 - __builtin_clzll(size - 1))) / 4;
    return round_up(size, MP_HIGHER(quarter, ALIGNMENT));
}

/* Above 256 bytes gperftools merges the classes that would fit as many blocks in a span. */
static uint64_t tcmalloc_class(uint64_t size)
{
    static const uint16_t classes[] = {
        288,  320,  352,  384,  416,  448,  480,   512,   576,   640,   704,   768,   896,
        1024, 1152, 1280, 1408, 1536, 1792, 2048,  2304,  2560,  2816,  3072,  3328,  4096,
        4608, 5120, 6144, 6656, 8192, 9216, 10240, 12288, 13312, 16384, 20480, 24576, 26624};
    if (size <= 256)
        return size <= WORD ? WORD : round_up(size, ALIGNMENT);
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (size <= classes[i])
            return classes[i];
    return round_up(size, TCMALLOC_PAGE);
}

uint64_t mp_slot_size(mp_allocator_kind allocator, uint64_t size)
{
    size = MP_LOWER(size, LIMIT);
    switch (allocator) {
    case MP_GLIBC:
        return MP_HIGHER(round_up(size + WORD, ALIGNMENT), MP_LEAST_CHUNK);
    case MP_TCMALLOC:
        return tcmalloc_class(size);
    case MP_PYMALLOC:
        return round_up(MP_HIGHER(size, 1), ALIGNMENT);
    case MP_MIMALLOC:
        return size > MIMALLOC_LARGEST_CLASS ? round_up(size, MIMALLOC_SLICE) : quarter_class(size);
    case MP_JEMALLOC:
        return quarter_class(size);
    default:
        return round_up(size, WORD);
    }
}

bool mp_fits_pool(uint64_t address, uint64_t size)
{
    enum { POOL = 16 << 10, POOL_BEFORE_3_10 = 4 << 10, HEADER = 48 };
    uint64_t slot = mp_slot_size(MP_PYMALLOC, size), first = address - HEADER;
    return first % POOL % slot == 0 || first % POOL_BEFORE_3_10 % slot == 0;
}

/* The fewest pages that hold a quarter of a batch, and leave at most an eighth unused. */
uint64_t mp_tcmalloc_span(uint64_t slot)
{
    uint64_t least = MP_LOWER(TCMALLOC_BATCH_BYTES / slot, TCMALLOC_MOST_IN_BATCH) / 4;
    uint64_t span = round_up(slot * MP_HIGHER(least, 1), TCMALLOC_PAGE);
    while (span % slot > span / 8)
        span += TCMALLOC_PAGE;
    return span;
}

/* Slots fill a slab of `length` bytes from its start, which is at a multiple of `unit`. What is too
 * short for one more goes with the last. */
static void pin_slab(mp_placement *place, uint64_t length, uint64_t unit)
{
    uint64_t address = place->slot_start, slot = place->slot_end - address;
    for (uint64_t offset = address % unit; offset + slot <= length && offset <= address;
         offset += unit) {
        if (offset % slot)
            continue;
        place->pinned_start = address - offset;
        place->pinned_end = place->pinned_start + length;
        if (offset + 2 * slot > length)
            place->slot_end = place->pinned_end;
        return;
    }
}

static void pin_units(mp_placement *place, uint64_t unit)
{
    place->pinned_start = round_down(place->slot_start, unit);
    place->pinned_end = round_up(place->slot_end, unit);
}

static uint64_t less(uint64_t address, uint64_t bytes)
{
    return address - MP_LOWER(address, bytes);
}

/* The size of the unit that mimalloc calls a page, or 0 for a block that has one to itself. */
static uint64_t mimalloc_page(uint64_t slot, bool is_version_3)
{
    enum { KIB = 1024 };
    uint64_t largest_small = is_version_3 ? 10 * KIB : 16 * KIB;
    uint64_t largest_medium = is_version_3 ? 80 * KIB : 128 * KIB;
    if (slot <= largest_medium)
        return slot <= largest_small ? MIMALLOC_SLICE : 512 * KIB;
    return is_version_3 && slot <= 512 * KIB ? 4096 * KIB : 0;
}

mp_placement mp_place_block(mp_allocator_kind allocator, uint64_t address, uint64_t size,
                            mp_platform platform)
{
    const uint64_t page = platform.page;
    address = MP_LOWER(address, LIMIT);
    uint64_t slot = mp_slot_size(allocator, size);
    mp_placement place = {.slot_start = address, .slot_end = address + slot};
    pin_units(&place, allocator == MP_MIMALLOC ? MIMALLOC_SLICE : page);
    if (allocator == MP_GLIBC) {
        place.slot_start = less(address, WORD);
        place.slot_end = place.slot_start + slot;
        place.pinned_start = round_down(less(address, ALIGNMENT), page);
        place.pinned_end = round_up(place.slot_end - WORD + FREE_CHUNK_HEAD, page);
    } else if (allocator == MP_JEMALLOC && slot < JEMALLOC_LARGE_PAGES * page) {
        /* A slab is the least common multiple of the slot and the page. */
        pin_slab(&place, slot / MP_LOWER(slot & (0 - slot), page) * page, page);
    } else if (allocator == MP_JEMALLOC) {
        /* A large block starts at a random cache line, for which it gets one more page. */
        place.slot_start = place.pinned_start;
        place.slot_end = place.pinned_end = place.slot_start + slot + page;
    } else if (allocator == MP_TCMALLOC && slot < TCMALLOC_BATCH_BYTES) {
        pin_slab(&place, mp_tcmalloc_span(slot), TCMALLOC_PAGE);
    } else if (allocator == MP_MIMALLOC &&
               mimalloc_page(slot, platform.has_mimalloc_3) > MIMALLOC_SLICE) {
        /* An address does not tell where such a page starts, so the block is put in its middle. */
        uint64_t length = mimalloc_page(slot, platform.has_mimalloc_3);
        place.pinned_start = round_down(less(address, length / 2), MIMALLOC_SLICE);
        place.pinned_end = place.pinned_start + length;
    } else if (allocator == MP_PYMALLOC) {
        /* Only whole arenas are given back, and an address does not tell where one starts. */
        place.pinned_start = less(address, PYTHON_ARENA);
        place.pinned_end = address + PYTHON_ARENA;
    }
    return place;
}
