#include "lib/heap/out_of_memory.h"

#include "lib/base/text.h"

#include <inttypes.h>

mp_oom_sentence mp_out_of_memory(uint32_t pid, uint64_t limit)
{
    mp_oom_sentence said;
    snprintf(said.text, sizeof said.text,
             "process %" PRIu32 " ran out of memory, and the kernel killed it; its cgroup%s%s", pid,
             limit ? "'s limit was " : " had no limit in sight",
             limit ? mp_text_bytes(limit).text : "");
    return said;
}
