/* What mprun and the reports say of a process that the kernel killed for want of memory. */
#ifndef MP_HEAP_OUT_OF_MEMORY_H
#define MP_HEAP_OUT_OF_MEMORY_H

#include <stdint.h>

typedef struct {
    char text[128];
} mp_oom_sentence;

/* It starts in lower case, and has no full stop. `limit` is its cgroup's, or 0. */
mp_oom_sentence mp_out_of_memory(uint32_t pid, uint64_t limit);

#endif
