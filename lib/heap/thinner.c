#include "lib/heap/thinner.h"

#include "lib/heap/replay/block_set.h"

/* The interval doubles for each 1/STEPS by which the room is exceeded, so memory soon levels off.
 */
enum { FIRST_INTERVAL = 1024, STEPS = 32, MOST_DOUBLINGS = 20 };
enum { STREAM_SHIFT = 40 };

void mp_thinner_adjust(mp_thinner *t, uint64_t used, uint64_t room)
{
    t->interval = 0;
    if (used > room)
        t->interval = (uint64_t)FIRST_INTERVAL
                      << MP_LOWER((used - room) / (room / STEPS + 1), MOST_DOUBLINGS);
}

/* Such a block is always kept, or its span's pages could pass for memory that no hook saw. */
static bool is_first_in_span(mp_thinner *t, size_t stream, uint64_t address)
{
    const uint64_t span = address >> MP_SPAN_BITS ^ (uint64_t)stream << STREAM_SHIFT;
    if (span == t->latest_span)
        return false;
    t->latest_span = span;
    return !mp_map_get(&t->spans, span) && mp_map_put(&t->spans, (mp_map_slot){span, 1, 0});
}

/* Below the interval, which is a power of two. The generator is Knuth's, of MMIX. */
static uint64_t draw(mp_thinner *t)
{
    t->random = t->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (t->random >> 32) * t->interval >> 32;
}

bool mp_thinner_keeps(mp_thinner *t, size_t stream, mp_event *block)
{
    const uint64_t bytes = MP_HIGHER(block->weight ? block->weight : block->size, 1);
    if (bytes >= t->interval || is_first_in_span(t, stream, block->address))
        return true;
    const bool counts = block->type == MP_EVENT_ALLOC && block->kind != MP_CALL_POOL_ALLOC;
    t->has_thinned = true;
    if (counts)
        mp_amount_add(&t->correction, block->weight ? mp_amount_of(block->size, block->weight, 1)
                                                    : (mp_amount){block->size, MP_ONE_BLOCK, 0});
    if (draw(t) >= bytes)
        return false;
    block->size = MP_HIGHER(block->size, 1);
    block->weight = t->interval;
    if (counts)
        mp_amount_subtract(&t->correction, mp_amount_of(block->size, block->weight, 1));
    return true;
}

void mp_thinner_free(mp_thinner *t)
{
    mp_map_clear(NULL, &t->spans);
}
