/* Another process's address space: its mappings, and the words in them.
 *
 * Only pages that are in RAM or in swap are read. The others hold zeros or a file's bytes, and
 * reading them would cost the process memory. */
#ifndef MP_KEEPER_SEARCH_SPACE_H
#define MP_KEEPER_SEARCH_SPACE_H

#include "lib/keeper/search/ranges.h"

#include <sys/types.h>

typedef struct {
    uint64_t start, end;
    uint64_t inode;
    bool readable, writable, executable, shared;
    bool has_file;
    bool is_heap, is_stack; /* the kernel's [heap] and [stack] */
    bool is_c_library, is_tcmalloc;
    bool may_hold_pointers;
    bool in_original; /* it is read there, even if there is a copy */
} mp_space_mapping;

typedef struct {
    MP_VECTOR(mp_space_mapping) mappings; /* ascending */
    mp_search_ranges present;             /* in those that may hold pointers */
    int fd, original_fd;
    uint64_t *cache, *tags;
    uint64_t *run, run_start, run_end; /* a part of a long read, which bypasses the cache */
    pid_t unshared;                    /* the process, if no fork shares its pages; else 0 */
    uint64_t next_line, lines_ahead;
    bool has_failed;
} mp_address_space;

/* Each of these gives 0 or an errno. `proc_id` names a living thread in /proc. */

/* Only asks for the right to read. mp_space_close must follow, whatever the result. */
int mp_space_open(mp_address_space *space, uint32_t proc_id);

/* Lists the mappings. The process must not be changing them. */
int mp_space_list(mp_address_space *space, uint32_t proc_id);

/* Reads private memory in a forked copy from now on. ENOENT if that lacks a part which is not in
 * `ignored`, as it does after MADV_DONTFORK. */
int mp_space_use_copy(mp_address_space *space, uint32_t copy, const mp_search_ranges *ignored);

/* Finds the pages to read. `copy` is `proc_id` if there is none. */
int mp_space_find_pages(mp_address_space *space, uint32_t proc_id, uint32_t copy,
                        const mp_search_ranges *ignored);

void mp_space_close(mp_address_space *space);

const mp_space_mapping *mp_space_mapping_at(const mp_address_space *space, uint64_t address);

/* Whether a read may have found the process gone, or running another program. */
bool mp_space_has_vanished(const mp_address_space *space);

/* Reads any memory, at any time, past the cache. */
bool mp_space_peek(const mp_address_space *space, uint64_t address, void *out, size_t size);

/* These need the pages to have been found. The first two are those of mp_marked_memory. */
const uint64_t *mp_space_read(void *space, uint64_t address, uint64_t *count);
bool mp_space_is_vtable(void *space, uint64_t word);
uint64_t mp_space_word(mp_address_space *space, uint64_t address);

#endif
