#include "libfmt/decode/event_check.h"

#ifdef MP_HAVE_AVX2_PATH
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#include "libfmt/decode/lanes_avx2.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/* An event's *deed* is what its code makes it do: its shape's traits, and some of these. */
enum {
    IS_BAD = 1 << 10,      /* its shape does not allow the mode */
    HAS_STEP = 1 << 11,    /* among the deltas */
    HAS_OPERAND = 1 << 12, /* among the references */
    FROM_TARGET = 1 << 13, /* mode 3 */
    MOVES_SPARE = 1 << 14  /* it is a free that refers, or an alloc from a spare list */
};

enum { MODES = 4, EVENTS_AT_ONCE = 1024 };

typedef struct {
    mp_event_columns *columns;
    uint32_t *deeds; /* of each event; its code until then */
    uint32_t *operands, *operands_end;
    uint32_t *deed_of_code;
    uint32_t code_limit, steps, target;
    int32_t spare[MP_BINS]; /* the lists' lengths */
} event_checker;

/* Gives the numbers' end, or NULL if one is bad or there are more than `most`. It may write 2 *
 * LANES beyond those. The column before this one ends with a whole number, or else fails itself. A
 * code or an operand of more than three bytes is too large to be right. */
static uint32_t *unpack(mp_cursor *column, uint32_t *out, size_t most)
{
    const uint32_t *const full = out + most;
    const uint8_t *next = column->next, *const end = column->end;
    lanes bad = {0};
    for (; end - next >= LANES && out <= full; next += LANES)
        out = unpack_eight(next, 3, out, &bad);
    if (out > full || end[-1] > 0x7f)
        return NULL;
    uint8_t rest[LOOKS_BACK + LANES];
    memset(rest, 0x80, sizeof rest);
    memcpy(rest, next - LOOKS_BACK, (size_t)(LOOKS_BACK + end - next));
    lanes bad_in_rest = {0};
    out = unpack_eight(rest + LOOKS_BACK, 3, out, &bad_in_rest);
    column->next = end;
    const unsigned used = (1u << (end - next)) - 1;
    return set_of(bad) || set_of(bad_in_rest) & used || out > full ? NULL : out;
}

static uint32_t deed_of(uint32_t traits, uint32_t mode)
{
    const bool frees = traits & MP_TRAIT_FREE;
    if (!(traits & MP_TRAIT_ADDRESS))
        return mode ? IS_BAD : traits;
    if (mode < MP_MODE_EARLIER)
        return traits | HAS_STEP;
    if (mode == MP_MODE_EARLIER)
        return traits | HAS_OPERAND | (frees ? MOVES_SPARE : 0);
    if (!frees && !(traits & MP_TRAIT_BIN))
        return IS_BAD;
    return traits | FROM_TARGET | MOVES_SPARE | (frees ? HAS_OPERAND : 0);
}

static uint32_t read_code(event_checker *c, uint32_t code)
{
    if (code >= MODES)
        return code < c->code_limit ? c->deed_of_code[code] : IS_BAD;
    mp_event shape;
    uint16_t traits;
    if (mp_columns_next_shape(c->columns, &shape, &traits))
        return IS_BAD;
    for (uint32_t mode = 0; mode < MODES; mode++)
        c->deed_of_code[c->code_limit++] = deed_of(traits, mode);
    return deed_of(traits, code);
}

/* Turns codes into deeds, and pads those with 0. */
static bool read_codes(event_checker *c, uint32_t count)
{
    lanes all = {0}, steps = {0};
    for (uint32_t *at = c->deeds, *const end = at + count; at < end; at += LANES) {
        const lanes codes = load(at);
        const lanes is_known = (codes >= MODES) & (codes < (int32_t)c->code_limit);
        if (LIKELY(end - at >= LANES && set_of(is_known) == 0xff))
            store(at, look_up(c->deed_of_code, codes));
        else
            for (int lane = 0; lane < LANES; lane++)
                at[lane] = lane < end - at ? read_code(c, at[lane]) : 0;
        all |= load(at);
        steps -= having(load(at), HAS_STEP);
    }
    for (int lane = 0; lane < LANES; lane++)
        c->steps += (uint32_t)steps[lane];
    return !set_of(having(all, IS_BAD));
}

/* The events that move a spare list, which have to be followed one by one. Each refers to a
 * position, or with FROM_TARGET to so far from the target. */
typedef struct {
    uint32_t positions[EVENTS_AT_ONCE], places[EVENTS_AT_ONCE];
    size_t count;
} spare_moves;

/* Checks the references that do not depend on the target, and lists the moves. */
static bool read_operands(event_checker *c, uint32_t first, uint32_t end, spare_moves *moves)
{
    const uint32_t *const all_deeds = c->deeds, *const last = c->operands_end;
    uint32_t *next = c->operands;
    size_t count = 0;
    lanes positions = (lanes){0, 1, 2, 3, 4, 5, 6, 7} + (int32_t)first, bad = {0};
    for (uint32_t at = first; at < end && next <= last; at += LANES, positions += LANES) {
        const lanes deeds = load(all_deeds + at), from_target = having(deeds, FROM_TARGET);
        const lanes has_operand = having(deeds, HAS_OPERAND);
        const lanes operands = arrange(load(next), dealing[set_of(has_operand)]) & has_operand;
        next += __builtin_popcount(set_of(has_operand));

        const lanes looks_back = has_operand & ~from_target;
        const lanes is_earlier = (operands > 0) & (operands <= positions);
        const lanes earlier = positions - (operands & is_earlier);
        bad |= looks_back & ~(is_earlier & having(look_up(all_deeds, earlier), MP_TRAIT_ADDRESS));

        const unsigned moving = set_of(having(deeds, MOVES_SPARE));
        const lanes places = choose(from_target, operands >> 1 ^ -(operands & 1), earlier);
        store(moves->positions + count, arrange(positions, packing[moving]));
        store(moves->places + count, arrange(places, packing[moving]));
        count += (size_t)__builtin_popcount(moving);
    }
    c->operands = next;
    moves->count = count;
    return next <= last && !set_of(bad);
}

/* An alloc is taken to refer to the target. That passes whenever a list has an address, since the
 * free that put it there has set the target. */
static bool follow_moves(event_checker *c, const spare_moves *moves)
{
    const uint32_t *const deeds = c->deeds;
    uint32_t target = c->target;
    for (size_t i = 0; i < moves->count; i++) {
        const uint32_t position = moves->positions[i], deed = deeds[position];
        target = (target & (0 - (deed / FROM_TARGET & 1))) + moves->places[i];
        if (!LIKELY(target < position && deeds[target] & MP_TRAIT_ADDRESS))
            return false;
        const uint32_t frees = deed / MP_TRAIT_FREE & 1; /* and then its own bin is 0 */
        int32_t *spare = &c->spare[(deed | (deeds[target] & (0 - frees))) & MP_TRAIT_BIN];
        *spare += 2 * (int32_t)frees - 1;
        if (!LIKELY(*spare >= 0))
            return false;
    }
    c->target = target;
    return true;
}

/* Numbers of up to eight bytes, none of them 0, are well formed and a step each. */
static bool read_steps(mp_cursor *deltas, uint32_t count)
{
    uint64_t found = 0;
    while (mp_left(deltas)) {
        __m256i bytes = _mm256_setzero_si256();
        if (mp_left(deltas) >= sizeof bytes)
            bytes = _mm256_loadu_si256((const __m256i *)deltas->next);
        const uint32_t ends = ~(uint32_t)_mm256_movemask_epi8(bytes);
        uint32_t long_runs = ~ends;
        for (int shift = 1; shift < 8; shift *= 2)
            long_runs &= long_runs >> shift;
        if (long_runs || _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()))) {
            if (!mp_get_uvar(deltas))
                mp_get_uvar(deltas);
            found++;
        } else {
            deltas->next += 32 - __builtin_clz(ends);
            found += (uint64_t)__builtin_popcount(ends);
        }
    }
    return !deltas->bad && found == count;
}

bool mp_events_are_sound_avx2(const mp_record *record, mp_event_columns *columns, uint32_t *scratch)
{
    const uint32_t count = record->event_count, room = count + 2 * LANES;
    event_checker c = {.columns = columns,
                       .deeds = scratch,
                       .operands = scratch + room,
                       .deed_of_code = scratch + 2 * (size_t)room,
                       .code_limit = MODES};
    if (unpack(&columns->of[MP_COLUMN_CODES], c.deeds, count) != c.deeds + count ||
        !(c.operands_end = unpack(&columns->of[MP_COLUMN_REFERENCES], c.operands, count)) ||
        !read_codes(&c, count))
        return false;
    spare_moves moves;
    for (uint32_t first = 0; first < count; first += EVENTS_AT_ONCE)
        if (!read_operands(&c, first,
                           first + EVENTS_AT_ONCE < count ? first + EVENTS_AT_ONCE : count,
                           &moves) ||
            !follow_moves(&c, &moves))
            return false;
    return c.operands == c.operands_end && read_steps(&columns->of[MP_COLUMN_DELTAS], c.steps) &&
           mp_columns_are_spent(columns);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
