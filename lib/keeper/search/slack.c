#include "lib/keeper/search/slack.h"

#include "lib/keeper/attach/layout.h"

#include <string.h>

enum {
    WORD = 8,
    CHUNK_FLAGS = 7,
    MOST_CHUNK_SLACK = 64,
    ALIGNMENT = 16,
    CLASS_SHARE = 4 /* a size class is at most this part larger than the one before it */
};

static bool tells_of_slack(const char *name)
{
    static const char *const names[] = {
        "malloc_usable_size", "nallocx",        "sallocx",      "xallocx",
        "tc_malloc_size",     "tc_nallocx",     "mi_good_size", "mi_malloc_usable_size",
        "malloc_good_size",   "mi_usable_size", "mi_umalloc",   "mi_urealloc"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

bool mp_may_use_slack(const mp_address_space *space)
{
    const mp_layout layout = {.remote.fd = space->fd};
    const mp_space_mapping *first = NULL; /* of the latest file's mappings */
    for (size_t i = 0; i < space->mappings.count; i++) {
        const mp_space_mapping *mapping = &space->mappings.items[i];
        if (mapping->has_file && (!first || first->inode != mapping->inode))
            first = mapping;
        if (mapping->has_file && mapping->executable &&
            mp_layout_imports_any(&layout, &(mp_mapped_object){.start = first->start},
                                  tells_of_slack))
            return true;
    }
    return false;
}

uint64_t mp_usable_size(void *space, uint64_t start, uint64_t size)
{
    uint64_t chunk = mp_space_word(space, start - WORD) & ~(uint64_t)CHUNK_FLAGS;
    if (chunk % ALIGNMENT == 0 && chunk >= size + WORD && chunk - WORD - size < MOST_CHUNK_SLACK)
        return chunk - WORD;
    return (size + size / CLASS_SHARE + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}
