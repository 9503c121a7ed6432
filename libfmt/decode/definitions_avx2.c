#include "libfmt/decode/definitions.h"

#ifdef MP_HAVE_AVX2_PATH
#include "lib/base/memory.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#include "libfmt/decode/lanes_avx2.h"

enum { FEWEST_BYTES = 32, MOST_BYTES = 1024, LONGEST = 4 };

/* Decodes the stacks that end in so many bytes. It takes none if one of them is bad or unusual. */
static size_t take_stacks(mp_definition_decoder *decoder, size_t size, mp_stack_definition *stacks)
{
    uint32_t numbers[MOST_BYTES + LANES], *end = numbers;
    const uint8_t *next = decoder->run.next;
    lanes bad = {0};
    for (const uint8_t *stop = next + size; next < stop; next += LANES)
        end = unpack_eight(next, LONGEST, end, &bad);
    const size_t count = (size_t)(end - numbers) / 2;
    if (set_of(bad) || decoder->next_id + count > INT32_MAX)
        return 0;

    const lanes of_distances = {-1, 0, -1, 0, -1, 0, -1, 0};
    lanes ids = (lanes){0, 0, 1, 1, 2, 2, 3, 3} + (int32_t)decoder->next_id;
    const size_t taken = count - count % (LANES / 2);
    for (size_t i = 0; i < taken; i += LANES / 2, ids += LANES / 2) {
        const lanes pairs = load(numbers + 2 * i);
        bad |= of_distances & ((pairs == 0) | (pairs > ids));
        store(&stacks[i].parent, choose(of_distances, ids - pairs, pairs));
    }
    if (set_of(bad) || !taken)
        return 0;
    for (size_t extra = (size_t)(end - numbers) - 2 * taken; extra || next[-1] > 0x7f;)
        extra -= *--next < 0x80;
    decoder->run.next = next;
    decoder->next_id += taken;
    return taken;
}

size_t mp_next_stacks_avx2(mp_definition_decoder *decoder, mp_stack_definition *stacks, size_t room)
{
    size_t count = 0;
    for (size_t taken = 1; taken; count += taken) {
        /* A stack takes at least two bytes. */
        const size_t most = 2 * MP_LOWER(room - count, MOST_BYTES / 2);
        const size_t size = MP_LOWER(mp_left(&decoder->run), most) / LANES * LANES;
        taken = size >= FEWEST_BYTES ? take_stacks(decoder, size, stacks + count) : 0;
    }
    return count;
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
