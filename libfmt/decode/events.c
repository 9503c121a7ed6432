#include "libfmt/decode/events.h"

#include "libfmt/decode/event_check.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* One array serves events and shapes, of which there are no more than events. */
typedef struct {
    uint16_t traits, traits_of_shape;
    uint16_t spare_below; /* for a free that put its address on a list: the old top */
    uint16_t padding;
} event_links;

typedef struct {
    mp_event_columns columns;
    mp_events *events;
    event_links *links;
    uint64_t shape_count, literal, target, latest[MP_BINS];
    uint16_t spare_top[MP_BINS]; /* the position of a free, which is never 0 */
} decoder;

static __attribute__((noinline)) mp_rule add_shape(decoder *d)
{
    mp_event shape;
    mp_rule broken =
        mp_columns_next_shape(&d->columns, &shape, &d->links[d->shape_count].traits_of_shape);
    if (!broken)
        d->events->shapes.items[d->shape_count++] = shape;
    return broken;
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
    mp_cursor *deltas = &d->columns.of[MP_COLUMN_DELTAS];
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
    mp_cursor *codes = &d->columns.of[MP_COLUMN_CODES],
              *references = &d->columns.of[MP_COLUMN_REFERENCES];
    const uint8_t *next_code = codes->next;
    uint64_t *addresses = d->events->addresses.items;
    uint16_t *shape_of = d->events->shape_of.items;
    event_links *links = d->links;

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
        size_t traits = links[shape].traits_of_shape, bin = traits & MP_TRAIT_BIN;
        links[i].traits = (uint16_t)traits;
        if (!LIKELY(traits & MP_TRAIT_ADDRESS)) {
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
            if (mode == MP_MODE_PREDICTED && !(traits & MP_TRAIT_FREE))
                return MP_RULE_EVENTS_ADDRESS;
            if (!get(regular, &references->next, references, &operand))
                return MP_RULE_EVENTS_COLUMNS;
            uint64_t earlier = mode == MP_MODE_PREDICTED ? d->target + mp_unzigzag(operand)
                               : operand <= i            ? i - operand
                                                         : i;
            if (earlier >= i || !(links[earlier].traits & MP_TRAIT_ADDRESS))
                return MP_RULE_EVENTS_ADDRESS;
            address = addresses[earlier];
            if (LIKELY(traits & MP_TRAIT_FREE)) { /* the list of bin 0 is never taken from */
                uint16_t *top = &d->spare_top[links[earlier].traits & MP_TRAIT_BIN];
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
    return mp_columns_are_spent(&d->columns) ? MP_RULE_NONE : MP_RULE_EVENTS_COLUMNS;
}

/* A record that compresses well repeats itself, and so its numbers' lengths can be predicted. */
static __attribute__((noinline)) mp_rule decode_columns(decoder *d, const mp_record *record)
{
    return record->stored_size < record->raw_size / 2
               ? decode_addresses(d, true, record->event_count)
               : decode_addresses(d, false, record->event_count);
}

mp_status mp_events_decode(const mp_allocator *allocator, mp_event_scratch *scratch,
                           const mp_record *record, mp_cursor payload, mp_events *events,
                           mp_rule *broken)
{
    decoder d = {.events = events};
    events->count = events->next = events->tid = events->time_run_end = events->thread_run_end = 0;
    events->has_gap = false;
    *broken = mp_columns_split(payload, record, &d.columns);
    if (*broken)
        return MP_OK;

    const size_t count = record->event_count, shapes = d.columns.most_shapes;
#ifdef MP_HAVE_AVX2_PATH
    /* What fails the check is decoded, which tells the rule that it breaks. */
    if (events->only_checks && mp_event_check_exists()) {
        mp_event_columns checked = d.columns;
        if (!MP_RESERVE(allocator, *scratch,
                        mp_event_check_room(record, &checked) * sizeof(uint32_t)))
            return MP_NOMEM;
        if (mp_events_are_sound_avx2(record, &checked, (uint32_t *)scratch->items)) {
            events->has_gap = checked.has_gap;
            return MP_OK;
        }
    }
#endif
    size_t times = mp_left(&d.columns.of[MP_COLUMN_TIMES]);
    size_t threads = mp_left(&d.columns.of[MP_COLUMN_THREADS]);
    if (!MP_RESERVE(allocator, events->addresses, count) ||
        !MP_RESERVE(allocator, events->shape_of, count) ||
        !MP_RESERVE(allocator, events->shapes, shapes) ||
        !MP_RESERVE(allocator, events->runs, times + threads) ||
        !MP_RESERVE(allocator, *scratch, count * sizeof *d.links))
        return MP_NOMEM;
    d.links = (event_links *)scratch->items;
    *broken = decode_columns(&d, record);
    if (*broken)
        return MP_OK;

    memcpy(events->runs.items, d.columns.of[MP_COLUMN_TIMES].next, times + threads);
    events->times = mp_cursor_over(events->runs.items, times);
    events->threads = mp_cursor_over(events->runs.items + times, threads);
    events->count = record->event_count;
    events->tick = d.columns.tick;
    events->has_gap = d.columns.has_gap;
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
