#include "capture/base/own_memory.h"

#include "capture/base/linkage.h"
#include "lib/base/os.h"
#include "lib/tail/space.h"

#include <sys/auxv.h>

enum { MOST_ATTEMPTS = 1500 };

/* The first place is the library's. Mappings that find no place pass for the allocator's. */
static _Atomic uint64_t ranges[MP_OWN_RANGES];
static _Atomic uint32_t used = 1;

atomic_bool mp_future_is_locked;

static uint64_t range_of(const void *start, size_t size)
{
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t units = (size + page - 1) / page * page / MP_OWN_UNIT;
    if (units >> MP_OWN_SIZE_BITS)
        return 0;
    return (uint64_t)(uintptr_t)start / MP_OWN_UNIT << MP_OWN_SIZE_BITS | units;
}

/* Another thread may be copying a later value to the same place. */
static void mirror(uint32_t place)
{
    atomic_fetch_add(&mp_host.mirror_users, 1);
    mp_tail *tail = mp_host.mirror;
    /* A scanner reads every place up to the last. */
    if (tail && mp_tail_reserve(tail, (void *)tail->own, (place + 1) * sizeof *tail->own) == 0) {
        do
            tail->own[place] = ranges[place];
        while (tail->own[place] != ranges[place]);
        mp_atomic_raise_to(&tail->own_count, place + 1);
    }
    atomic_fetch_sub(&mp_host.mirror_users, 1);
}

static void add(uint64_t range)
{
    for (uint32_t i = 1; i < MP_OWN_RANGES; i++) {
        uint64_t empty = 0;
        if (!ranges[i] && atomic_compare_exchange_strong(&ranges[i], &empty, range)) {
            mp_atomic_raise_to(&used, i + 1);
            mirror(i);
            return;
        }
    }
}

static void remove_at(const void *start)
{
    if (start == mp_host.mirror) {
        mp_host.mirror = NULL;
        /* Bounded, since the user may be this thread, interrupted by a signal. */
        for (unsigned attempt = 0; mp_host.mirror_users && attempt < MOST_ATTEMPTS; attempt++)
            mp_back_off(attempt);
    }
    for (uint32_t i = 1; i < used; i++) {
        if (mp_own_start(ranges[i]) == (uintptr_t)start) {
            ranges[i] = 0;
            mirror(i);
        }
    }
}

/* Under MCL_FUTURE a new mapping is locked, filled and held against the host's limit. One that is
 * unlocked stays so as it grows. */
static void *map_unlocked(size_t size, int flags, int fd)
{
    size_t first = mp_future_is_locked ? 1 : size;
    long start = syscall(SYS_mmap, NULL, first, PROT_READ | PROT_WRITE, flags, fd, 0L);
    if (start == -1 || (first == size && !mp_future_is_locked))
        return (void *)start;
    syscall(SYS_munlock, start, first);
    long grown = syscall(SYS_mremap, start, first, size, MREMAP_MAYMOVE);
    if (grown == -1)
        syscall(SYS_munmap, start, first);
    return (void *)grown;
}

static void note_mapping(const void *start, size_t size)
{
    if (size)
        add(range_of(start, size));
    else if (start)
        remove_at(start);
}

static uint64_t range_of_library(void)
{
    const mp_object self = mp_own_object();
    size_t size = 0;
    for (size_t i = 0; i < self.segment_count; i++)
        if (self.segments[i].p_type == PT_LOAD)
            size = self.segments[i].p_vaddr + self.segments[i].p_memsz;
    return range_of((const void *)self.bias, size);
}

void mp_own_memory_install(void)
{
    mp_os_mappings = (mp_os_mapping_hooks){map_unlocked, note_mapping};
}

uint64_t mp_own_memory_after(uint64_t address)
{
    uint64_t lowest = 0;
    for (uint32_t i = 0; i < used; i++) {
        uint64_t range = i ? ranges[i] : range_of_library();
        if (mp_own_end(range) > address && (!lowest || range < lowest))
            lowest = range;
    }
    return lowest;
}

void mp_own_memory_publish(mp_tail *tail)
{
    ranges[0] = range_of_library();
    mp_host.mirror = tail;
    for (uint32_t i = 0; i < used; i++)
        mirror(i);
    if (!mp_process.settings.no_resident)
        atomic_store(&tail->address, (uintptr_t)tail);
}
