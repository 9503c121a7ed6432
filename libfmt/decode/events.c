#include "libfmt/decode/events.h"

#include "libfmt/columns.h"
#include "libfmt/event_types.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ALWAYS_INLINE inline __attribute__((always_inline))

enum { HEAD_SIZE = 3, UNKNOWN_MASK_BITS = 0x80 };

/* All that the loop over events needs of a shape. An alloc's bin is never 0. */
enum { TRAIT_BIN = 0xff, TRAIT_ADDRESS = 0x100, TRAIT_FREE = 0x200 };

typedef struct {
    mp_cursor columns[MP_COLUMNS];
    mp_events *events;
    struct mp_event_links *links;
    uint64_t shape_count, stack, literal, target, latest[MP_BINS];
    uint16_t spare_top[MP_BINS]; /* the position of a free, which is never 0 */
} decoder;

static mp_rule check_times(mp_cursor runs, const mp_record *record, uint64_t tick)
{
    uint64_t time_left = record->last_time - record->first_time, covered = 0;
    while (mp_left(&runs)) {
        uint64_t advance = mp_get_uvar(&runs), count = mp_get_uvar(&runs), step;
        if (runs.bad)
            return MP_RULE_EVENTS_COLUMNS;
        if (__builtin_mul_overflow(advance, tick, &step) || step > time_left ||
            (!covered && advance) || !count || count > record->event_count - covered)
            return MP_RULE_EVENTS_TIME;
        time_left -= step;
        covered += count;
    }
    return time_left || covered != record->event_count ? MP_RULE_EVENTS_TIME : MP_RULE_NONE;
}

static mp_rule check_threads(mp_cursor runs, const mp_record *record)
{
    uint64_t tid = 0, covered = 0;
    while (mp_left(&runs)) {
        tid += mp_unzigzag(mp_get_uvar(&runs));
        uint64_t count = mp_get_uvar(&runs);
        if (runs.bad)
            return MP_RULE_EVENTS_COLUMNS;
        if (tid > UINT32_MAX || !count || count > record->event_count - covered)
            return MP_RULE_EVENTS_THREAD;
        covered += count;
    }
    return covered != record->event_count ? MP_RULE_EVENTS_THREAD : MP_RULE_NONE;
}

static uint64_t number_if(mp_cursor *numbers, unsigned mask, unsigned bit, unsigned listed)
{
    uint64_t value = mask & bit ? mp_get_uvar(numbers) : 0;
    return listed & bit ? value : 0;
}

static __attribute__((noinline)) mp_rule add_shape(decoder *d)
{
    mp_cursor head = mp_get_bytes(&d->columns[MP_COLUMN_HEADS], HEAD_SIZE);
    if (head.bad)
        return MP_RULE_EVENTS_COLUMNS;
    mp_event shape = {.type = head.next[0], .kind = head.next[1]};
    unsigned mask = head.next[2];
    int type_mask = mp_event_type_mask(shape.type);
    if (type_mask < 0 || mask & UNKNOWN_MASK_BITS)
        return MP_RULE_EVENTS_TYPE;
    unsigned listed = (unsigned)type_mask;

    mp_cursor *stacks = &d->columns[MP_COLUMN_STACKS], *numbers = &d->columns[MP_COLUMN_NUMBERS];
    if (mask & MP_HAS_STACK)
        d->stack += mp_unzigzag(mp_get_uvar(stacks));
    if (d->stack > UINT32_MAX)
        return MP_RULE_EVENTS_SHAPE;
    shape.size = number_if(numbers, mask, MP_HAS_SIZE, listed);
    shape.weight = number_if(numbers, mask, MP_HAS_WEIGHT, listed);
    shape.value = number_if(numbers, mask, MP_HAS_VALUE, listed);
    uint64_t text = number_if(numbers, mask, MP_HAS_TEXT, MP_HAS_TEXT);
    if (stacks->bad || numbers->bad)
        return MP_RULE_EVENTS_COLUMNS;
    if (text > UINT32_MAX)
        return MP_RULE_EVENTS_SHAPE;
    shape.text = listed & MP_HAS_TEXT ? (uint32_t)text : 0;
    shape.stack = mask & listed & MP_HAS_STACK ? (uint32_t)d->stack : 0;
    shape.address = mask & listed & MP_HAS_ADDRESS ? UINT64_MAX : 0;

    uint32_t traits = shape.type == MP_EVENT_FREE ? TRAIT_FREE : 0;
    if (shape.type == MP_EVENT_ALLOC)
        traits = mp_alloc_bin(shape.size, mask & MP_HAS_EVEN_BINS);
    traits |= mask & MP_HAS_ADDRESS ? TRAIT_ADDRESS : 0;
    d->links[d->shape_count].traits_of_shape = (uint16_t)traits;
    d->events->shapes.items[d->shape_count++] = shape;
    d->events->has_gap |= shape.type == MP_EVENT_GAP;
    return MP_RULE_NONE;
}

typedef struct {
    uint64_t value;
    const uint8_t *next; /* NULL if the number is malformed */
} parsed;

static __attribute__((noinline)) parsed parse_long(const uint8_t *next, const uint8_t *end)
{
    mp_cursor column = {next, end, false};
    uint64_t value = mp_get_uvar(&column);
    return (parsed){value, column.bad ? NULL : column.next};
}

static ALWAYS_INLINE bool get_long(const uint8_t **next, const mp_cursor *column, uint64_t *value)
{
    parsed number = parse_long(*next, column->end);
    *value = number.value;
    *next = number.next;
    return number.next != NULL;
}

/* mp_get_uvar for the hot loop, where the processor can predict a number's length. */
static ALWAYS_INLINE bool get_regular(const uint8_t **next, const mp_cursor *column,
                                      uint64_t *value)
{
    const uint8_t *p = *next;
    if (LIKELY(p < column->end && p[0] < 0x80)) {
        *value = p[0];
        *next = p + 1;
        return true;
    }
    if (LIKELY(column->end - p >= 2 && (uint8_t)(p[1] - 1) < 0x7f)) {
        *value = p[0] - 0x80u + ((uint64_t)p[1] << 7);
        *next = p + 2;
        return true;
    }
    return get_long(next, column, value);
}

/* Where it cannot, up to four bytes take no branch on their length. A last byte of 0 makes a number
 * overlong, unless it is the only one. */
static ALWAYS_INLINE bool get(bool regular, const uint8_t **next, const mp_cursor *column,
                              uint64_t *value)
{
    if (regular)
        return get_regular(next, column, value);
    if (!LIKELY(column->end - *next >= 4))
        return get_long(next, column, value);
    uint32_t bits = mp_load32(*next), ends = ~bits & 0x80808080;
    if (!LIKELY(ends))
        return get_long(next, column, value);
    unsigned last = (unsigned)__builtin_ctz(ends) - 7;
    bits &= (ends ^ (ends - 1)) & 0x7f7f7f7f;
    bool is_shortest = (bits | 1) >> last;
    bits -= (bits & 0x7f007f00) >> 1;
    *value = bits - (bits >> 16) * 0xc000;
    *next += last / 8 + 1;
    return is_shortest;
}

/* The same in fewer steps, where a number seldom takes more than two bytes. */
static ALWAYS_INLINE bool get_small(bool regular, const uint8_t **next, const mp_cursor *column,
                                    uint64_t *value)
{
    if (regular)
        return get_regular(next, column, value);
    const uint8_t *p = *next;
    if (!LIKELY(column->end - p >= 2))
        return get_long(next, column, value);
    uint32_t more = p[0] >> 7, high = (p[1] - 1u) & (0 - more);
    if (!LIKELY(high < 0x7f))
        return get_long(next, column, value);
    *value = p[0] + (high << 7);
    *next = p + 1 + more;
    return true;
}

static ALWAYS_INLINE bool take_step(decoder *d, bool regular, uint64_t mode, size_t bin,
                                    uint64_t *address)
{
    mp_cursor *deltas = &d->columns[MP_COLUMN_DELTAS];
    uint64_t step;
    if (!get(regular, &deltas->next, deltas, &step) ||
        (!step && !get_long(&deltas->next, deltas, address)))
        return false;
    if (step)
        *address = (mode ? d->literal : d->latest[bin]) + mp_unzigzag(step - 1) * MP_STEP_UNIT;
    d->literal = d->latest[bin] = *address;
    return true;
}

static ALWAYS_INLINE mp_rule decode_addresses(decoder *d, bool regular, size_t count)
{
    mp_cursor *codes = &d->columns[MP_COLUMN_CODES],
              *references = &d->columns[MP_COLUMN_REFERENCES];
    const uint8_t *next_code = codes->next;
    uint64_t *addresses = d->events->addresses.items;
    uint16_t *shape_of = d->events->shape_of.items;
    struct mp_event_links *links = d->links;

    for (size_t i = 0; i < count; i++) {
        uint64_t code, address = 0;
        if (!get_small(regular, &next_code, codes, &code))
            return MP_RULE_EVENTS_COLUMNS;
        uint64_t shape = (code >> 2) - 1, mode = code & 3;
        if (!LIKELY(shape < d->shape_count)) {
            mp_rule broken = code >> 2 ? MP_RULE_EVENTS_SHAPE : add_shape(d);
            if (broken)
                return broken;
            shape = d->shape_count - 1;
        }
        shape_of[i] = (uint16_t)shape;
        size_t traits = links[shape].traits_of_shape, bin = traits & TRAIT_BIN;
        links[i].traits = (uint16_t)traits;
        if (!LIKELY(traits & TRAIT_ADDRESS)) {
            if (mode)
                return MP_RULE_EVENTS_ADDRESS;
        } else if (mode == MP_MODE_PREDICTED && bin) {
            size_t top = d->spare_top[bin];
            if (!top)
                return MP_RULE_EVENTS_ADDRESS;
            d->spare_top[bin] = links[top].spare_below;
            d->latest[bin] = address = addresses[top];
        } else if (mode >= MP_MODE_EARLIER) {
            uint64_t operand;
            if (mode == MP_MODE_PREDICTED && !(traits & TRAIT_FREE))
                return MP_RULE_EVENTS_ADDRESS;
            if (!get(regular, &references->next, references, &operand))
                return MP_RULE_EVENTS_COLUMNS;
            uint64_t earlier = mode == MP_MODE_PREDICTED ? d->target + mp_unzigzag(operand)
                               : operand <= i            ? i - operand
                                                         : i;
            if (earlier >= i || !(links[earlier].traits & TRAIT_ADDRESS))
                return MP_RULE_EVENTS_ADDRESS;
            address = addresses[earlier];
            if (LIKELY(traits & TRAIT_FREE)) { /* the list of bin 0 is never taken from */
                uint16_t *top = &d->spare_top[links[earlier].traits & TRAIT_BIN];
                d->target = earlier;
                links[i].spare_below = *top;
                *top = (uint16_t)i;
            } else if (bin) {
                d->latest[bin] = address;
            }
        } else if (!take_step(d, regular, mode, bin, &address)) {
            return MP_RULE_EVENTS_COLUMNS;
        }
        addresses[i] = address;
    }
    codes->next = next_code;
    for (int column = MP_COLUMN_HEADS; column < MP_COLUMNS; column++)
        if (mp_left(&d->columns[column]))
            return MP_RULE_EVENTS_COLUMNS;
    return MP_RULE_NONE;
}

/* A record that compresses well repeats itself, and so its numbers' lengths can be predicted. */
static __attribute__((noinline)) mp_rule decode_columns(decoder *d, const mp_record *record)
{
    return record->stored_size < record->raw_size / 2
               ? decode_addresses(d, true, record->event_count)
               : decode_addresses(d, false, record->event_count);
}

static mp_rule split_columns(mp_cursor payload, const mp_record *record, decoder *d)
{
    uint64_t tick = mp_get_uvar(&payload), sizes[MP_COLUMNS];
    for (int column = 0; column < MP_COLUMNS; column++)
        sizes[column] = mp_get_uvar(&payload);
    for (int column = 0; column < MP_COLUMNS; column++)
        d->columns[column] = mp_get_bytes(&payload, sizes[column]);
    if (payload.bad || mp_left(&payload) || !tick)
        return MP_RULE_EVENTS_COLUMNS;
    d->events->tick = tick;
    mp_rule broken = check_times(d->columns[MP_COLUMN_TIMES], record, tick);
    return broken ? broken : check_threads(d->columns[MP_COLUMN_THREADS], record);
}

mp_status mp_events_decode(const mp_allocator *allocator, mp_event_scratch *scratch,
                           const mp_record *record, mp_cursor payload, mp_events *events,
                           mp_rule *broken)
{
    decoder d = {.events = events};
    events->count = events->next = events->tid = events->time_run_end = events->thread_run_end = 0;
    events->has_gap = false;
    *broken = split_columns(payload, record, &d);
    if (*broken)
        return MP_OK;

    size_t count = record->event_count;
    size_t shapes = MP_LOWER(count, mp_left(&d.columns[MP_COLUMN_HEADS]) / HEAD_SIZE);
    size_t times = mp_left(&d.columns[MP_COLUMN_TIMES]);
    size_t threads = mp_left(&d.columns[MP_COLUMN_THREADS]);
    if (!MP_RESERVE(allocator, events->addresses, count) ||
        !MP_RESERVE(allocator, events->shape_of, count) ||
        !MP_RESERVE(allocator, events->shapes, shapes) ||
        !MP_RESERVE(allocator, events->notes, shapes) ||
        !MP_RESERVE(allocator, events->runs, times + threads) ||
        !MP_RESERVE(allocator, *scratch, count))
        return MP_NOMEM;
    d.links = scratch->items;
    *broken = decode_columns(&d, record);
    if (*broken)
        return MP_OK;

    memcpy(events->runs.items, d.columns[MP_COLUMN_TIMES].next, times + threads);
    events->times = mp_cursor_over(events->runs.items, times);
    events->threads = mp_cursor_over(events->runs.items + times, threads);
    events->count = record->event_count;
    events->shapes.count = (size_t)d.shape_count;
    events->notes_tag = 0;
    events->time = record->first_time;
    mp_events_move_to(events, 0);
    return MP_OK;
}

size_t mp_events_take(mp_events *events, uint64_t before, mp_event *out, size_t capacity)
{
    const uint32_t first = events->next;
    const uint32_t stop = first + (uint32_t)MP_LOWER(capacity, events->count - first);
    while (events->next < stop && events->time < before) {
        const mp_events run = *events; /* a copy, which the stores cannot alias */
        const uint32_t end = MP_LOWER(mp_events_run_end(events), stop);
        for (uint32_t i = run.next; i < end; i++)
            mp_events_build(&run, i, out++);
        mp_events_move_to(events, end);
    }
    return events->next - first;
}

void mp_events_skip(mp_events *events, uint64_t before)
{
    while (mp_events_left(events) && events->time < before)
        mp_events_move_to(events, mp_events_run_end(events));
}

void mp_events_clear(const mp_allocator *allocator, mp_events *events)
{
    mp_release(allocator, events->addresses.items);
    mp_release(allocator, events->shape_of.items);
    mp_release(allocator, events->shapes.items);
    mp_release(allocator, events->notes.items);
    mp_release(allocator, events->runs.items);
    *events = (mp_events){0};
}
