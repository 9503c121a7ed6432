#include "libfmt/event_encoder.h"

#include "lib/base/bytes.h"
#include "lib/base/memory.h"

#include <endian.h>

/* No event takes more bytes than this. */
enum { MAX_EVENT_BYTES = 96, SLOT_BITS = 17 };
_Static_assert(MP_ENCODER_SLOTS == 1 << SLOT_BITS, "slots are indexed by a hash's top bits");

/* No block event's key has this bit. */
static const uint64_t WIDE = (uint64_t)MP_BLOCK_SIZE_LIMIT << 10;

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

/* Neighbouring blocks get neighbouring slots: they never collide, and they share cache lines. */
static inline uint32_t slot_of_address(uint64_t address)
{
    uint32_t region = (uint32_t)(address / MP_STEP_UNIT >> SLOT_BITS);
    return ((uint32_t)address / MP_STEP_UNIT + (region * 0x9e3779b1u >> (32 - SLOT_BITS))) %
           MP_ENCODER_SLOTS;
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
    /* Only for speed. One sweep brings the table into the cache sooner than many misses would, and
     * leaves no stale positions to look up. */
    if (e->count > MP_MAX_EVENTS / 8)
        memset(e->position_in_slot, 0, sizeof e->position_in_slot);
    memset(e, 0, offsetof(mp_event_encoder, spare_below));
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

static inline uint64_t key_of(const mp_event *event)
{
    bool is_block = (event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_FREE) &&
                    event->address && event->kind < 32 && event->size < MP_BLOCK_SIZE_LIMIT &&
                    !(event->weight | event->value | event->text);
    return is_block ? mp_block_key(event->stack, (uint32_t)event->size,
                                   (uint32_t)event->type << 5 | event->kind)
                    : WIDE;
}

/* Gives its use by the event that brings it, whose code has no number. */
static __attribute__((noinline)) mp_shape_use add_shape(mp_event_encoder *e, const mp_event *event,
                                                        uint64_t key, uint32_t slot)
{
    uint32_t index = e->shape_count++;
    uint8_t bin =
        event->type == MP_EVENT_ALLOC ? mp_alloc_bin(event->size, uses_even_bins(event->kind)) : 0;
    uint8_t code[sizeof(uint32_t)] = {0};
    uint8_t code_size = (uint8_t)(put_number(code, (index + 1) << 2) - code);
    e->shape_in_slot[slot] = (uint16_t)index;
    e->shapes[index] = (mp_shape){key, {mp_load32(code), code_size, bin, (uint16_t)slot}};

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
    return (mp_shape_use){.code_size = 1, .bin = bin};
}

/* NULL if the slot is empty. What an earlier record left there may seem to be in use, but at most
 * two slots agree with each shape, so some are always empty. */
static inline const mp_shape *shape_in(const mp_event_encoder *e, uint32_t slot)
{
    uint32_t index = e->shape_in_slot[slot];
    bool agrees = index < e->shape_count && e->shapes[index].use.slot == (uint16_t)slot;
    return agrees ? &e->shapes[index] : NULL;
}

static __attribute__((noinline)) mp_shape_use find_wide_shape(mp_event_encoder *e,
                                                              const mp_event *event)
{
    const mp_wide_shape wanted = {event->size,
                                  (uint64_t)event->stack << 32 | (uint32_t)!event->address << 16 |
                                      (uint32_t)event->type << 8 | event->kind,
                                  event->weight, event->value, event->text};
    uint64_t numbers = event->size + event->weight + event->value + event->text;
    uint32_t slot = slot_of(numbers * 0x2545f491 + wanted.traits);
    for (const mp_shape *shape; (shape = shape_in(e, slot)); slot = (slot + 1) % MP_ENCODER_SLOTS)
        if (shape->key & WIDE &&
            memcmp(&e->wide_shapes[shape->key - WIDE], &wanted, sizeof wanted) == 0)
            return shape->use;
    e->wide_shapes[e->wide_count] = wanted;
    return add_shape(e, event, WIDE + e->wide_count++, slot);
}

static __attribute__((noinline)) mp_shape_use search_block_shape(mp_event_encoder *e, uint64_t key)
{
    uint32_t slot = slot_of(key);
    for (const mp_shape *shape; (shape = shape_in(e, slot)); slot = (slot + 1) % MP_ENCODER_SLOTS)
        if (shape->key == key)
            return shape->use;
    const mp_event event = {.address = 1,
                            .size = (uint32_t)key >> 10,
                            .stack = (uint32_t)(key >> 32),
                            .type = key >> 5 & 31,
                            .kind = key & 31};
    return add_shape(e, &event, key, slot);
}

static ALWAYS_INLINE void find_block_shape(mp_event_encoder *e, uint64_t key, mp_shape_use *use)
{
    size_t index = e->shape_in_slot[slot_of(key)];
    if (LIKELY(index < e->shape_count && e->shapes[index].key == key))
        *use = e->shapes[index].use;
    else
        *use = search_block_shape(e, key);
}

/* Notes the address at a position, and gives the position at which it may have been seen last. */
static ALWAYS_INLINE uint16_t sight(mp_event_encoder *e, size_t position, uint64_t address)
{
    uint16_t *slot = &e->position_in_slot[slot_of_address(address)], earlier = *slot;
    *slot = (uint16_t)position;
    e->address[position] = address;
    __builtin_prefetch(&e->address[earlier]);
    __builtin_prefetch(&e->bin[earlier]);
    return earlier;
}

/* How far back the next event's address was seen, or 0. */
static ALWAYS_INLINE uint32_t distance_to(const mp_event_encoder *e, const progress *at,
                                          uint64_t address, uint32_t earlier)
{
    return e->address[earlier] == address && LIKELY(earlier < at->count) ? at->count - earlier : 0;
}

/* The stored form of a step, or UINT64_MAX if the addresses are not whole units apart. */
static inline uint64_t step_between(uint64_t from, uint64_t to)
{
    uint64_t difference = to - from;
    return LIKELY(difference % MP_STEP_UNIT == 0) ? mp_zigzag(difference) / MP_STEP_UNIT + 1
                                                  : UINT64_MAX;
}

static ALWAYS_INLINE unsigned put_reference(progress *at, uint32_t distance)
{
    at->references = put_small_number(at->references, distance);
    return MP_MODE_EARLIER;
}

static ALWAYS_INLINE unsigned put_step_or_reference(mp_event_encoder *e, progress *at,
                                                    uint64_t address, size_t bin, uint32_t distance)
{
    uint64_t bin_step = step_between(e->latest[bin], address);
    uint64_t plain_step = step_between(at->literal, address);
    uint64_t step = bin_step <= plain_step ? bin_step : plain_step;
    if (step < 0x80) {
        *at->deltas++ = (uint8_t)step;
    } else if (distance && distance < step) {
        return put_reference(at, distance);
    } else if (LIKELY(step != UINT64_MAX)) {
        at->deltas = put_number(at->deltas, step);
    } else {
        *at->deltas++ = 0;
        at->deltas = mp_put_uvar(at->deltas, address);
    }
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

/* Gives the mode, for the address that was sighted at this position. Only an alloc has a bin. */
static ALWAYS_INLINE unsigned put_address(mp_event_encoder *e, progress *at, uint32_t earlier,
                                          size_t bin, bool frees)
{
    uint64_t address = e->address[at->count];
    e->bin[at->count] = (uint8_t)bin;
    if (!bin) {
        uint32_t distance = distance_to(e, at, address, earlier);
        return distance && frees ? put_free_of(e, at, distance)
                                 : put_step_or_reference(e, at, address, 0, distance);
    }
    uint32_t top = e->spare_top[bin];
    unsigned mode = MP_MODE_PREDICTED;
    if (top && e->address[top - 1] == address) {
        e->spare_top[bin] = e->spare_below[top - 1];
    } else {
        uint32_t distance = distance_to(e, at, address, earlier);
        /* Distances repeat more than steps do, except in the pools that have even bins. */
        mode = distance && bin < MP_BINS / 2 ? put_reference(at, distance)
                                             : put_step_or_reference(e, at, address, bin, distance);
    }
    e->latest[bin] = address;
    return mode;
}

/* It stores 4 bytes for any code. */
static ALWAYS_INLINE void put_code(progress *at, const mp_shape_use *shape, unsigned mode)
{
    uint32_t bits = htole32(shape->code | mode);
    memcpy(at->codes, &bits, sizeof bits);
    at->codes += shape->code_size;
    at->count++;
}

void mp_event_encoder_add(mp_event_encoder *e, const mp_event *event)
{
    progress at = begin_run(e, event->time, event->tid);
    uint64_t key = key_of(event);
    mp_shape_use shape;
    if (key == WIDE)
        shape = find_wide_shape(e, event);
    else
        find_block_shape(e, key, &shape);
    unsigned mode = 0;
    if (event->address)
        mode = put_address(e, &at, sight(e, at.count, event->address), shape.bin,
                           event->type == MP_EVENT_FREE);
    else
        e->address[at.count] = 0;
    put_code(&at, &shape, mode);
    end_run(e, &at);
}

typedef struct {
    mp_shape_use shape;
    uint16_t earlier;
} prepared_block;

/* The look-ups that miss the cache, in a loop with no hard branch, so that they overlap. */
static __attribute__((noinline)) void
prepare_blocks(mp_event_encoder *e, const mp_block_event *events, size_t count, prepared_block *out)
{
    size_t position = e->count;
    for (const prepared_block *end = out + count; out < end; events++, out++, position++) {
        if (!LIKELY(events->tid == e->tid))
            switch_thread(e, (uint32_t)position, events->tid);
        out->earlier = sight(e, position, events->address);
        find_block_shape(e, events->key, &out->shape);
    }
}

void mp_event_encoder_add_blocks(mp_event_encoder *e, uint64_t time, const mp_block_event *events,
                                 size_t count)
{
    prepared_block run[MP_ENCODER_RUN];
    if (!count)
        return;
    progress at = begin_run(e, time, events->tid);
    prepare_blocks(e, events, count, run);
    for (const prepared_block *next = run; next < run + count; next++)
        put_code(&at, &next->shape, put_address(e, &at, next->earlier, next->shape.bin, true));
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
