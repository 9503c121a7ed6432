/* The variable-length numbers of every version of memray's format. */
#include "lib/import/memray/state.h"

#include "lib/base/bytes.h"

uint64_t mp_memray_number(mp_memray *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = mp_input_byte(in->input);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    mp_job_damaged(in->job, "a malformed number");
    return 0;
}

uint64_t mp_memray_change(mp_memray *in, uint64_t *last)
{
    return *last += mp_unzigzag(mp_memray_number(in));
}
