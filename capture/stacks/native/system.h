/* The unwinder's memory, and its reads of memory that is not its own. All of it is signal-safe. */
#ifndef MP_UNWIND_SYSTEM_H
#define MP_UNWIND_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The smallest page. Larger ones only make some probes redundant. */
#define MP_PROBE_SIZE ((uintptr_t)4096)
#define MP_WORD sizeof(uintptr_t)

static inline uintptr_t mp_page_floor(uintptr_t address)
{
    return address & ~(MP_PROBE_SIZE - 1);
}

/* Zeroed pages that no hook sees, or NULL. */
void *mp_unwind_map(size_t size);
void mp_unwind_unmap(void *pages, size_t size);

/* The first page in [start, end) that cannot be read, or else the end of the last page. One system
 * call a page. */
uintptr_t mp_readable_until(uintptr_t start, uintptr_t end);
bool mp_is_readable(uintptr_t start, size_t size);

/* A word of a stack, which may be unaligned and may lie in a sanitizer's red zone. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t mp_peek(uintptr_t address)
{
    typedef uintptr_t __attribute__((aligned(1), may_alias)) any_word;
    return *(const any_word *)address;
}

#endif
