#include "libfmt/encode/events.h"

#include "libfmt/bytes.h"

/* The size is added up once in so many events, none of which takes more than so many bytes. */
enum { SIZE_CHECK_EVENTS = 128, MAX_EVENT_BYTES = 96, SLOT_BITS = 17 };
_Static_assert(MP_ENCODER_SLOTS == 1 << SLOT_BITS, "slots are indexed by a hash's top bits");

static inline uint32_t slot_of(uint64_t key)
{
    return (uint32_t)(key * 0x9e3779b97f4a7c15u >> (64 - SLOT_BITS));
}

/* Neighbouring blocks get neighbouring slots: they never collide, and they share cache lines. */
static inline uint32_t slot_of_address(uint64_t address)
{
    uint64_t units = address / MP_STEP_UNIT;
    return (uint32_t)(units + slot_of(units >> SLOT_BITS)) % MP_ENCODER_SLOTS;
}

static inline void put(mp_event_encoder *e, int column, uint64_t value)
{
    e->end[column] = mp_put_uvar(e->end[column], value);
}

static size_t column_size(const mp_event_encoder *e, int column)
{
    return (size_t)(e->end[column] - e->columns[column]);
}

void mp_event_encoder_begin(mp_event_encoder *e, uint64_t tick, uint32_t max_events)
{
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

static __attribute__((noinline)) void close_thread_run(mp_event_encoder *e)
{
    put(e, MP_COLUMN_THREADS, mp_zigzag((uint64_t)e->tid - e->previous_tid));
    put(e, MP_COLUMN_THREADS, e->count - e->thread_run_start);
    e->thread_run_start = e->count;
    e->previous_tid = e->tid;
}

static __attribute__((noinline)) void check_size(mp_event_encoder *e, const mp_event *event)
{
    if (e->count == 0) {
        e->first_time = e->last_time = event->time;
        e->tid = event->tid;
    }
    size_t size = 0;
    for (int column = 0; column < MP_COLUMNS; column++)
        size += column_size(e, column);
    if (size > MP_EVENTS_PAYLOAD_MAX - (SIZE_CHECK_EVENTS + 3) * MAX_EVENT_BYTES)
        e->max_events = e->count + 1;
    e->next_size_check = e->count + SIZE_CHECK_EVENTS;
}

static inline bool uses_even_bins(const mp_event *event)
{
    return event->kind >= MP_CALL_PY_MALLOC;
}

/* In an order that keeps compilers from merging the loads. One load of two bytes that were just
 * stored apart waits for both stores. */
static inline uint32_t traits_of(const mp_event *event)
{
    return (uint32_t)event->kind << 16 | (uint32_t)event->type << 1 | (event->address != 0);
}

static __attribute__((noinline)) void add_shape(mp_event_encoder *e, const mp_event *event,
                                                uint32_t slot)
{
    e->shape_in_slot[slot] = (uint16_t)e->shape_count;
    e->shapes[e->shape_count++] =
        (mp_encoder_shape){event->size, event->weight, event->value,    event->stack,
                           slot,        event->text,   traits_of(event)};

    unsigned mask = event->address ? MP_HAS_ADDRESS : 0;
    if (event->type == MP_EVENT_ALLOC && uses_even_bins(event))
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

/* The shape's number, or 0 if it is new. */
static inline __attribute__((always_inline)) uint32_t find_or_add_shape(mp_event_encoder *e,
                                                                        const mp_event *event)
{
    uint32_t traits = traits_of(event);
    uint64_t key = (event->size + event->value + event->text) * 0x2545f4914f6cdd1du +
                   ((uint64_t)event->stack << 24 | traits);
    for (uint32_t slot = slot_of(key + event->weight);; slot = (slot + 1) % MP_ENCODER_SLOTS) {
        uint32_t index = e->shape_in_slot[slot];
        const mp_encoder_shape *shape = &e->shapes[index];
        if (index >= e->shape_count || shape->slot != slot) {
            add_shape(e, event, slot);
            return 0;
        }
        if (shape->size == event->size && shape->stack == event->stack && shape->traits == traits &&
            shape->weight == event->weight && shape->value == event->value &&
            shape->text == event->text)
            return index + 1;
    }
}

/* Nearly half of all events have the shape of the previous free. */
static inline uint32_t shape_of(mp_event_encoder *e, const mp_event *event)
{
    if (event->size | event->stack | event->weight | event->value | event->text)
        return find_or_add_shape(e, event);
    if (e->bare_shape && e->bare_traits == traits_of(event))
        return e->bare_shape;
    e->bare_traits = traits_of(event);
    return e->bare_shape = find_or_add_shape(e, event);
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

/* `distance` is how far back the address was last seen, or 0. */
static inline unsigned put_step_or_reference(mp_event_encoder *e, uint64_t address, uint8_t bin,
                                             uint32_t distance)
{
    uint64_t bin_step = step_between(e->latest[bin], address);
    uint64_t plain_step = step_between(e->literal, address);
    uint64_t step = bin_step <= plain_step ? bin_step : plain_step;
    if (distance && step >= 0x80 && distance < step) {
        put(e, MP_COLUMN_REFERENCES, distance);
        return MP_MODE_EARLIER;
    }
    if (step == UINT64_MAX) {
        put(e, MP_COLUMN_DELTAS, 0);
        step = address;
    }
    put(e, MP_COLUMN_DELTAS, step);
    e->literal = e->latest[bin] = address;
    return bin_step <= plain_step ? MP_MODE_BIN_STEP : MP_MODE_STEP;
}

static inline unsigned put_free_of(mp_event_encoder *e, uint32_t position)
{
    uint64_t distance = e->count - position;
    uint64_t from_target = mp_zigzag((uint64_t)position - e->target);
    put(e, MP_COLUMN_REFERENCES, distance <= from_target ? distance : from_target);
    e->target = position;

    uint8_t bin = e->bin[position];
    if (bin) {
        e->spare_below[e->count] = (uint16_t)e->spare_top[bin];
        e->spare_top[bin] = e->count + 1;
    }
    return distance <= from_target ? MP_MODE_EARLIER : MP_MODE_PREDICTED;
}

static inline unsigned put_address(mp_event_encoder *e, const mp_event *event)
{
    uint64_t address = event->address;
    uint16_t *seen = &e->position_of_address[slot_of_address(address)];
    uint32_t position = *seen;
    *seen = (uint16_t)e->count;

    uint8_t bin = 0;
    if (event->type == MP_EVENT_ALLOC) {
        bin = e->bin[e->count] = mp_alloc_bin(event->size, uses_even_bins(event));
        uint32_t top = e->spare_top[bin];
        if (top && e->address[top - 1] == address) {
            e->spare_top[bin] = e->spare_below[top - 1];
            e->latest[bin] = address;
            return MP_MODE_PREDICTED;
        }
    }
    bool known = position < e->count && e->address[position] == address;
    if (known && event->type == MP_EVENT_FREE)
        return put_free_of(e, position);
    unsigned mode = put_step_or_reference(e, address, bin, known ? e->count - position : 0);
    if (bin)
        e->latest[bin] = address;
    return mode;
}

void mp_event_encoder_add(mp_event_encoder *e, const mp_event *event)
{
    if (e->count == e->next_size_check)
        check_size(e, event);
    if (event->time != e->last_time) {
        close_time_run(e);
        e->run_advance = (event->time - e->last_time) / e->tick;
        e->last_time = event->time;
    }
    if (event->tid != e->tid) {
        close_thread_run(e);
        e->tid = event->tid;
    }
    uint64_t shape = shape_of(e, event);
    e->address[e->count] = event->address;
    e->bin[e->count] = 0;
    put(e, MP_COLUMN_CODES, shape << 2 | (event->address ? put_address(e, event) : 0));
    e->count++;
}

size_t mp_event_encoder_finish(mp_event_encoder *e, uint8_t out[MP_EVENTS_PAYLOAD_MAX])
{
    close_time_run(e);
    close_thread_run(e);
    uint8_t *end = mp_put_uvar(out, e->tick);
    for (int column = 0; column < MP_COLUMNS; column++)
        end = mp_put_uvar(end, column_size(e, column));
    for (int column = 0; column < MP_COLUMNS; column++) {
        memcpy(end, e->columns[column], column_size(e, column));
        end += column_size(e, column);
    }
    return (size_t)(end - out);
}
