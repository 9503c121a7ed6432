#include "libfmt/event_encoder.h"

#include "lib/base/bytes.h"
#include "lib/base/memory.h"

#include <endian.h>

/* No event takes more bytes than this. */
enum { MAX_EVENT_BYTES = 96, SLOT_BITS = 17 };
_Static_assert(MP_ENCODER_SLOTS == 1 << SLOT_BITS, "slots are indexed by a hash's top bits");

/* Traits that no block event has. */
enum { LACKS_ADDRESS = 1 << 16, HAS_MORE_NUMBERS = 1 << 17 };

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* What changes with every event. As a local it stays in registers, which members of the encoder
 * cannot while bytes are being stored. */
typedef struct {
    uint8_t *codes, *deltas, *references;
    uint64_t literal;
    uint32_t count, target;
} progress;

static inline uint32_t slot_of(uint64_t key)
{
    return (uint32_t)(key * 0x9e3779b97f4a7c15u >> (64 - SLOT_BITS));
}

/* Where an address's latest position is kept, and the tag that it is kept with. */
typedef struct {
    uint32_t slot, tag;
} sighting;

/* Neighbouring blocks get neighbouring slots: they never collide, and they share cache lines. The
 * tag spares a cache miss where the slot holds another address, or is from another record. */
static inline sighting sighting_of(uint64_t address, uint32_t generation)
{
    uint64_t units = address / MP_STEP_UNIT;
    uint64_t region = (units >> SLOT_BITS) * 0x9e3779b97f4a7c15u;
    return (sighting){(uint32_t)(units + (region >> (64 - SLOT_BITS))) % MP_ENCODER_SLOTS,
                      ((uint32_t)region << 16) + generation};
}

static inline void put(mp_event_encoder *e, int column, uint64_t value)
{
    e->end[column] = mp_put_uvar(e->end[column], value);
}

/* mp_put_uvar without a branch on the length, which is hard to predict. It stores up to 4 bytes
 * for any number. */
static inline uint8_t *put_number(uint8_t *out, uint64_t value)
{
    if (!LIKELY(value < 1 << 28))
        return mp_put_uvar(out, value);
    uint32_t bits = (uint32_t)value;
    bits += (bits & 0x0fffc000) * 3;
    bits += bits & 0x3f803f80;
    unsigned extra = (31 ^ (unsigned)__builtin_clz(bits | 1)) / 8;
    bits = htole32(bits | 0x808080u >> (24 - 8 * extra));
    memcpy(out, &bits, sizeof bits);
    return out + extra + 1;
}

/* The same where a number seldom takes more than two bytes. */
static inline uint8_t *put_small_number(uint8_t *out, uint32_t value)
{
    if (!LIKELY(value < 1 << 14))
        return put_number(out, value);
    uint32_t more = (value + (1 << 14) - 0x80) >> 14;
    uint16_t bits = htole16((uint16_t)(value + (value & 0x3f80) + more * 0x80));
    memcpy(out, &bits, sizeof bits);
    return out + more + 1;
}

static size_t column_size(const mp_event_encoder *e, int column)
{
    return (size_t)(e->end[column] - e->columns[column]);
}

void mp_event_encoder_begin(mp_event_encoder *e, uint64_t tick, uint32_t max_events)
{
    memset(e, 0, offsetof(mp_event_encoder, spare_below));
    e->generation = (e->generation | UINT16_MAX) + 1;
    e->tick = tick;
    e->max_events = max_events;
    for (int column = 0; column < MP_COLUMNS; column++)
        e->end[column] = e->columns[column];
}

static __attribute__((noinline)) void close_time_run(mp_event_encoder *e)
{
    put(e, MP_COLUMN_TIMES, e->run_advance);
    put(e, MP_COLUMN_TIMES, e->count - e->time_run_start);
    e->time_run_start = e->count;
}

/* Ends the run of one thread before the event at a position. */
static inline void switch_thread(mp_event_encoder *e, uint32_t position, uint32_t tid)
{
    uint8_t *end =
        put_number(e->end[MP_COLUMN_THREADS], mp_zigzag((uint64_t)e->tid - e->previous_tid));
    e->end[MP_COLUMN_THREADS] = put_small_number(end, position - e->thread_run_start);
    e->thread_run_start = position;
    e->previous_tid = e->tid;
    e->tid = tid;
}

/* Lowers max_events once there may not be room for two more runs. */
static __attribute__((noinline)) void check_size(mp_event_encoder *e)
{
    size_t size = 0;
    for (int column = 0; column < MP_COLUMNS; column++)
        size += column_size(e, column);
    bool nearly_full = size > MP_EVENTS_PAYLOAD_MAX - (2 * MP_ENCODER_RUN + 3) * MAX_EVENT_BYTES;
    if (nearly_full && e->max_events > e->count)
        e->max_events = e->count;
    e->next_size_check = e->count + MP_ENCODER_RUN;
}

static inline progress begin_run(mp_event_encoder *e, uint64_t time, uint32_t tid)
{
    if (e->count == 0) {
        e->first_time = e->last_time = time;
        e->tid = tid;
    }
    if (time != e->last_time) {
        close_time_run(e);
        e->run_advance = (time - e->last_time) / e->tick;
        e->last_time = time;
    }
    if (tid != e->tid)
        switch_thread(e, e->count, tid);
    return (progress){e->end[MP_COLUMN_CODES],
                      e->end[MP_COLUMN_DELTAS],
                      e->end[MP_COLUMN_REFERENCES],
                      e->literal,
                      e->count,
                      e->target};
}

static inline void end_run(mp_event_encoder *e, const progress *at)
{
    e->end[MP_COLUMN_CODES] = at->codes;
    e->end[MP_COLUMN_DELTAS] = at->deltas;
    e->end[MP_COLUMN_REFERENCES] = at->references;
    e->literal = at->literal;
    e->count = at->count;
    e->target = at->target;
    if (e->count >= e->next_size_check)
        check_size(e);
}

static inline bool uses_even_bins(uint8_t kind)
{
    return kind >= MP_CALL_PY_MALLOC;
}

static inline uint64_t traits_of(const mp_event *event)
{
    return mp_traits(event->stack, event->type, event->kind) |
           (event->address ? 0 : LACKS_ADDRESS) |
           (event->weight | event->value | event->text ? HAS_MORE_NUMBERS : 0);
}

static __attribute__((noinline)) void add_shape(mp_event_encoder *e, const mp_event *event,
                                                uint32_t slot)
{
    uint32_t index = e->shape_count++;
    e->shape_in_slot[slot] = (uint16_t)index;
    e->shape_keys[index] = (mp_shape_key){event->size, traits_of(event)};
    e->shape_rests[index] = (mp_shape_rest){event->weight, event->value, slot, event->text};
    e->bin_of_shape[index] =
        event->type == MP_EVENT_ALLOC ? mp_alloc_bin(event->size, uses_even_bins(event->kind)) : 0;

    unsigned mask = event->address ? MP_HAS_ADDRESS : 0;
    if (event->type == MP_EVENT_ALLOC && uses_even_bins(event->kind))
        mask |= MP_HAS_EVEN_BINS;
    if (event->stack) {
        mask |= MP_HAS_STACK;
        put(e, MP_COLUMN_STACKS, mp_zigzag((uint64_t)event->stack - e->previous_stack));
        e->previous_stack = event->stack;
    }
    const uint64_t numbers[] = {event->size, event->weight, event->value, event->text};
    for (unsigned i = 0; i < 4; i++) {
        if (numbers[i]) {
            mask |= (unsigned)MP_HAS_SIZE << i;
            put(e, MP_COLUMN_NUMBERS, numbers[i]);
        }
    }
    const uint8_t head[] = {event->type, event->kind, (uint8_t)mask};
    memcpy(e->end[MP_COLUMN_HEADS], head, sizeof head);
    e->end[MP_COLUMN_HEADS] += sizeof head;
}

static inline uint32_t home_of_shape(uint64_t numbers, uint64_t traits)
{
    return slot_of(numbers * 0x2545f491 + traits);
}

/* A shape's number is 0 if it is new. */
typedef struct {
    uint16_t number;
    uint8_t bin;
} found_shape;

static __attribute__((noinline)) found_shape shape_of(mp_event_encoder *e, const mp_event *event)
{
    uint64_t traits = traits_of(event);
    uint64_t numbers = event->size + event->weight + event->value + event->text;
    for (uint32_t slot = home_of_shape(numbers, traits);; slot = (slot + 1) % MP_ENCODER_SLOTS) {
        uint32_t index = e->shape_in_slot[slot];
        const mp_shape_key *key = &e->shape_keys[index];
        const mp_shape_rest *rest = &e->shape_rests[index];
        if (index >= e->shape_count || rest->slot != slot) {
            add_shape(e, event, slot);
            return (found_shape){0, e->bin_of_shape[e->shape_count - 1]};
        }
        if (key->size == event->size && key->traits == traits && rest->weight == event->weight &&
            rest->value == event->value && rest->text == event->text)
            return (found_shape){(uint16_t)(index + 1), e->bin_of_shape[index]};
    }
}

static __attribute__((noinline)) found_shape search_shape_of_block(mp_event_encoder *e,
                                                                   const mp_block_event *event)
{
    return shape_of(e, &(mp_event){.address = event->address,
                                   .size = event->size,
                                   .stack = (uint32_t)(event->traits >> 32),
                                   .type = (uint8_t)(event->traits >> 8),
                                   .kind = (uint8_t)event->traits});
}

static inline void find_shape_of_block(mp_event_encoder *e, const mp_block_event *event,
                                       found_shape *found)
{
    size_t index = e->shape_in_slot[home_of_shape(event->size, event->traits)];
    if (LIKELY(index < e->shape_count && e->shape_keys[index].size == event->size &&
               e->shape_keys[index].traits == event->traits))
        *found = (found_shape){(uint16_t)(index + 1), e->bin_of_shape[index]};
    else
        *found = search_shape_of_block(e, event);
}

/* The stored form of a step, or UINT64_MAX if the addresses are not whole units apart. */
static inline uint64_t step_between(uint64_t from, uint64_t to)
{
    uint64_t difference = to - from;
    if (difference % MP_STEP_UNIT)
        return UINT64_MAX;
    uint64_t sign = 0 - (difference >> 63);
    return mp_zigzag(difference >> 4 | sign << 60) + 1;
}

/* How far back from a position the address was last seen, or 0. `seen` is from its slot. */
static inline uint32_t distance_to(const mp_event_encoder *e, uint32_t position, uint64_t address,
                                   uint32_t seen, uint32_t tag)
{
    uint32_t earlier = seen ^ tag;
    return earlier < position && LIKELY(e->address[earlier] == address) ? position - earlier : 0;
}

static ALWAYS_INLINE unsigned put_step_or_reference(mp_event_encoder *e, progress *at,
                                                    uint64_t address, uint8_t bin,
                                                    uint32_t distance)
{
    uint64_t bin_step = step_between(e->latest[bin], address);
    uint64_t plain_step = step_between(at->literal, address);
    uint64_t step = bin_step <= plain_step ? bin_step : plain_step;
    if (distance && step >= 0x80 && distance < step) {
        at->references = put_small_number(at->references, distance);
        return MP_MODE_EARLIER;
    }
    if (step == UINT64_MAX) {
        *at->deltas++ = 0;
        step = address;
    }
    at->deltas = put_number(at->deltas, step);
    at->literal = e->latest[bin] = address;
    return bin_step <= plain_step ? MP_MODE_BIN_STEP : MP_MODE_STEP;
}

static ALWAYS_INLINE unsigned put_free_of(mp_event_encoder *e, progress *at, uint32_t distance)
{
    uint32_t position = at->count - distance;
    uint32_t step = position - at->target, from_target = step << 1 ^ (0 - (step >> 31));
    at->references = put_small_number(at->references, MP_LOWER(distance, from_target));
    at->target = position;

    uint8_t bin = e->bin[position]; /* the list of bin 0 is never taken from */
    e->spare_below[at->count] = (uint16_t)e->spare_top[bin];
    e->spare_top[bin] = at->count + 1;
    return MP_MODE_EARLIER + (distance > from_target);
}

/* Gives the mode. Only an alloc has a bin. */
static ALWAYS_INLINE unsigned put_address(mp_event_encoder *e, progress *at, uint64_t address,
                                          sighting place, uint8_t bin, bool frees)
{
    uint32_t seen = e->sighting_of_address[place.slot];
    e->sighting_of_address[place.slot] = place.tag | at->count;
    e->address[at->count] = address;
    e->bin[at->count] = bin;
    if (!bin) {
        uint32_t distance = distance_to(e, at->count, address, seen, place.tag);
        return distance && frees ? put_free_of(e, at, distance)
                                 : put_step_or_reference(e, at, address, 0, distance);
    }
    uint32_t top = e->spare_top[bin];
    unsigned mode = MP_MODE_PREDICTED;
    if (top && e->address[top - 1] == address)
        e->spare_top[bin] = e->spare_below[top - 1];
    else
        mode = put_step_or_reference(e, at, address, bin,
                                     distance_to(e, at->count, address, seen, place.tag));
    e->latest[bin] = address;
    return mode;
}

void mp_event_encoder_add(mp_event_encoder *e, const mp_event *event)
{
    progress at = begin_run(e, event->time, event->tid);
    found_shape shape = shape_of(e, event);
    unsigned mode = 0;
    if (event->address)
        mode = put_address(e, &at, event->address, sighting_of(event->address, e->generation),
                           shape.bin, event->type == MP_EVENT_FREE);
    else
        e->address[at.count] = 0;
    at.codes = put_small_number(at.codes, (uint32_t)shape.number << 2 | mode);
    at.count++;
    end_run(e, &at);
}

typedef struct {
    uint64_t address;
    sighting place;
    found_shape shape;
    uint32_t tid;
} prepared_block;

/* The look-ups that miss the cache come first, in a loop with no hard branch, so that they overlap.
 */
void mp_event_encoder_add_blocks(mp_event_encoder *e, uint64_t time, const mp_block_event *events,
                                 size_t count)
{
    prepared_block run[MP_ENCODER_RUN], *end = run + count;
    if (end <= run)
        return;
    const uint32_t generation = e->generation;
    for (prepared_block *next = run; next < end; next++, events++) {
        next->address = events->address;
        next->tid = events->tid;
        next->place = sighting_of(events->address, generation);
        __builtin_prefetch(&e->sighting_of_address[next->place.slot]);
        find_shape_of_block(e, events, &next->shape);
    }
    progress at = begin_run(e, time, run->tid);
    for (prepared_block *next = run; next < end; next++, at.count++) {
        if (next->tid != e->tid)
            switch_thread(e, at.count, next->tid);
        unsigned mode = put_address(e, &at, next->address, next->place, next->shape.bin, true);
        at.codes = put_small_number(at.codes, (uint32_t)next->shape.number << 2 | mode);
    }
    end_run(e, &at);
}

size_t mp_event_encoder_finish(mp_event_encoder *e, uint8_t out[MP_EVENTS_PAYLOAD_MAX])
{
    close_time_run(e);
    switch_thread(e, e->count, 0);
    uint8_t *end = mp_put_uvar(out, e->tick);
    for (int column = 0; column < MP_COLUMNS; column++)
        end = mp_put_uvar(end, column_size(e, column));
    for (int column = 0; column < MP_COLUMNS; column++) {
        memcpy(end, e->columns[column], column_size(e, column));
        end += column_size(e, column);
    }
    return (size_t)(end - out);
}
