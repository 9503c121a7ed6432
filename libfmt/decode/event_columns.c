#include "libfmt/decode/event_columns.h"

#include "lib/base/memory.h"
#include "libfmt/event_types.h"

enum { HEAD_SIZE = 3, UNKNOWN_MASK_BITS = 0x80 };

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

mp_rule mp_columns_split(mp_cursor payload, const mp_record *record, mp_event_columns *columns)
{
    *columns = (mp_event_columns){0};
    uint64_t tick = mp_get_uvar(&payload), sizes[MP_COLUMNS];
    for (int column = 0; column < MP_COLUMNS; column++)
        sizes[column] = mp_get_uvar(&payload);
    for (int column = 0; column < MP_COLUMNS; column++)
        columns->of[column] = mp_get_bytes(&payload, sizes[column]);
    if (payload.bad || mp_left(&payload) || !tick)
        return MP_RULE_EVENTS_COLUMNS;
    columns->tick = tick;
    columns->most_shapes =
        MP_LOWER(record->event_count, mp_left(&columns->of[MP_COLUMN_HEADS]) / HEAD_SIZE);
    mp_rule broken = check_times(columns->of[MP_COLUMN_TIMES], record, tick);
    return broken ? broken : check_threads(columns->of[MP_COLUMN_THREADS], record);
}

static uint64_t number_if(mp_cursor *numbers, unsigned mask, unsigned bit, unsigned listed)
{
    uint64_t value = mask & bit ? mp_get_uvar(numbers) : 0;
    return listed & bit ? value : 0;
}

mp_rule mp_columns_next_shape(mp_event_columns *columns, mp_event *out, uint16_t *out_traits)
{
    mp_cursor head = mp_get_bytes(&columns->of[MP_COLUMN_HEADS], HEAD_SIZE);
    if (head.bad)
        return MP_RULE_EVENTS_COLUMNS;
    mp_event shape = {.type = head.next[0], .kind = head.next[1]};
    unsigned mask = head.next[2];
    int type_mask = mp_event_type_mask(shape.type);
    if (type_mask < 0 || mask & UNKNOWN_MASK_BITS)
        return MP_RULE_EVENTS_TYPE;
    unsigned listed = (unsigned)type_mask;

    mp_cursor *stacks = &columns->of[MP_COLUMN_STACKS], *numbers = &columns->of[MP_COLUMN_NUMBERS];
    if (mask & MP_HAS_STACK)
        columns->stack += mp_unzigzag(mp_get_uvar(stacks));
    if (columns->stack > UINT32_MAX)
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
    shape.stack = mask & listed & MP_HAS_STACK ? (uint32_t)columns->stack : 0;
    shape.address = mask & listed & MP_HAS_ADDRESS ? UINT64_MAX : 0;

    uint32_t traits = shape.type == MP_EVENT_FREE ? MP_TRAIT_FREE : 0;
    if (shape.type == MP_EVENT_ALLOC)
        traits = mp_alloc_bin(shape.size, mask & MP_HAS_EVEN_BINS);
    traits |= mask & MP_HAS_ADDRESS ? MP_TRAIT_ADDRESS : 0;
    *out_traits = (uint16_t)traits;
    *out = shape;
    columns->has_gap |= shape.type == MP_EVENT_GAP;
    return MP_RULE_NONE;
}

bool mp_columns_are_spent(const mp_event_columns *columns)
{
    for (int column = MP_COLUMN_HEADS; column < MP_COLUMNS; column++)
        if (mp_left(&columns->of[column]))
            return false;
    return true;
}
