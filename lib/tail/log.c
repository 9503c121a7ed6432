#include "lib/tail/log.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "lib/base/memory.h"
#include "lib/tail/space.h"
#include "libfmt/payloads.h"

/* An entry is a u32 check, a u32 id, a u32 of 256 x size + table, and the body. */
enum { ID_AT = 4, KIND_AT = 8 };

static uint32_t check_of(const uint8_t *fields, const uint8_t *body, size_t size, uint64_t position)
{
    uint64_t sum = mp_hash(body, size) + mp_load64(fields) * 0x9e3779b97f4a7c15u +
                   position * 0xc2b2ae3d27d4eb4fu;
    return (uint32_t)(sum >> 32);
}

static size_t before_wrap(uint64_t position, size_t size)
{
    size_t room = MP_LOG_SIZE - (size_t)(position % MP_LOG_SIZE);
    return size < room ? size : room;
}

static void copy_in(uint8_t *log, uint64_t position, const uint8_t *data, size_t size)
{
    size_t first = before_wrap(position, size);
    memcpy(log + position % MP_LOG_SIZE, data, first);
    if (first < size)
        memcpy(log, data + first, size - first);
}

static bool reserve(mp_tail *tail, const uint8_t *log, uint64_t position, size_t size)
{
    uint64_t limit = atomic_load_explicit(&tail->log_limit, memory_order_relaxed);
    size_t first = before_wrap(position, size);
    return (!limit || position % MP_LOG_SIZE + size <= limit) &&
           mp_tail_reserve(tail, log + position % MP_LOG_SIZE, first) == 0 &&
           (first == size || mp_tail_reserve(tail, log, size - first) == 0);
}

/* Finds a place for an entry, which no other writer will then use. False if there is no room. */
static bool claim(mp_tail *tail, mp_party party, uint64_t repeated, size_t size, uint64_t *position)
{
    uint64_t claimed = atomic_load(&tail->log_claims[party]), at;
    do {
        uint64_t head = atomic_load(&tail->log_heads[party]);
        at = MP_HIGHER(claimed, head);
        /* The start of the ring has space. What is skipped fails its checks, like any earlier lap.
         */
        if (!reserve(tail, tail->logs[party], at, size)) {
            at += -at % MP_LOG_SIZE;
            if (!reserve(tail, tail->logs[party], at, size))
                return false;
        }
        if (at + size - repeated > MP_LOG_SIZE)
            return false;
    } while (!atomic_compare_exchange_weak(&tail->log_claims[party], &claimed, at + size));
    *position = at;
    return true;
}

/* False if a later entry was published first: a drain may then have passed this one unfinished. */
static bool publish(_Atomic uint64_t *head, uint64_t position, size_t size)
{
    for (uint64_t seen = atomic_load(head); seen <= position;)
        if (atomic_compare_exchange_weak(head, &seen, position + size))
            return true;
    return false;
}

bool mp_log_append(mp_tail *tail, mp_party party, uint64_t repeated, uint8_t table, uint32_t id,
                   const uint8_t *body, size_t size)
{
    uint8_t start[MP_LOG_ENTRY_OVERHEAD];
    mp_store32(start + ID_AT, id);
    mp_store32(start + KIND_AT, (uint32_t)size << 8 | table);
    bool written = false;
    mp_tail_pin(tail);
    for (uint64_t position; claim(tail, party, repeated, sizeof start + size, &position);) {
        mp_store32(start, check_of(start + ID_AT, body, size, position));
        copy_in(tail->logs[party], position, start, sizeof start);
        copy_in(tail->logs[party], position + sizeof start, body, size);
        written = true;
        if (publish(&tail->log_heads[party], position, sizeof start + size))
            break;
    }
    mp_tail_unpin(tail);
    return written;
}

static size_t body_size(const uint8_t *entry)
{
    return mp_load32(entry + KIND_AT) >> 8;
}

/* Moves the sound entries to the front. Returns their size, and in *taken how much was looked at.
 */
static size_t keep_sound_entries(uint8_t *entries, size_t size, uint64_t position, bool more,
                                 size_t *taken)
{
    size_t kept = 0;
    size_t at = 0;
    size_t reserve = more ? MP_LOG_ENTRY_OVERHEAD + MP_MAX_DEFINITION : MP_LOG_ENTRY_OVERHEAD;
    while (at + reserve <= size) {
        uint8_t *entry = entries + at;
        size_t body = body_size(entry);
        size_t whole = MP_LOG_ENTRY_OVERHEAD + body;
        if (body > MP_MAX_DEFINITION || whole > size - at || !mp_load32(entry + ID_AT) ||
            mp_load32(entry) !=
                check_of(entry + ID_AT, entry + MP_LOG_ENTRY_OVERHEAD, body, position + at)) {
            at++;
            continue;
        }
        memmove(entries + kept, entry, whole);
        kept += whole;
        at += whole;
    }
    *taken = more ? at : size;
    return kept;
}

static uint8_t *put_run(uint8_t *out, uint8_t table, uint32_t first_id, const uint8_t *run,
                        size_t size)
{
    if (!size)
        return out;
    out = mp_put_run(out, table, first_id, size);
    memcpy(out, run, size);
    return out + size;
}

/* A stack is two numbers, and each ends in a byte below 128. */
static uint32_t definitions_in(const uint8_t *entry)
{
    if (entry[KIND_AT] != MP_TABLE_STACK)
        return 1;
    uint32_t numbers = 0;
    for (size_t i = 0, size = body_size(entry); i < size; i++)
        numbers += entry[MP_LOG_ENTRY_OVERHEAD + i] < 0x80;
    return numbers / 2;
}

static uint8_t *put_table(uint8_t *out, uint8_t table, mp_log_scratch *scratch, size_t size)
{
    uint32_t first_id = 0;
    uint32_t next_id = 0;
    size_t run_size = 0;
    const uint8_t *end = scratch->entries + size;
    for (const uint8_t *entry = scratch->entries; entry < end;
         entry += MP_LOG_ENTRY_OVERHEAD + body_size(entry)) {
        if (entry[KIND_AT] != table)
            continue;
        uint32_t id = mp_load32(entry + ID_AT);
        if (id != next_id) {
            out = put_run(out, table, first_id, scratch->run, run_size);
            first_id = id;
            run_size = 0;
        }
        memcpy(scratch->run + run_size, entry + MP_LOG_ENTRY_OVERHEAD, body_size(entry));
        run_size += body_size(entry);
        next_id = id + definitions_in(entry);
    }
    return put_run(out, table, first_id, scratch->run, run_size);
}

/* How many of the bytes from `position` on come before a hole. */
static size_t before_hole(const mp_tail *tail, const uint8_t *log, uint64_t position, size_t size)
{
    size_t first = before_wrap(position, size);
    size_t reserved = mp_tail_reserved_prefix(tail, log + position % MP_LOG_SIZE, first);
    return reserved < first ? reserved : first + mp_tail_reserved_prefix(tail, log, size - first);
}

size_t mp_log_encode(const mp_tail *tail, mp_party party, uint64_t *position, uint64_t end,
                     size_t most, mp_log_scratch *scratch, uint8_t out[MP_LOG_BATCH])
{
    const uint8_t *log = tail->logs[party];
    if (end - *position > MP_LOG_SIZE)
        *position = end - MP_LOG_SIZE;
    /* No entry reaches into a hole. */
    while (*position != end && !before_hole(tail, log, *position, 1))
        *position += MP_LOWER(MP_SPACE_UNIT - *position % MP_SPACE_UNIT, end - *position);
    size_t size = before_hole(tail, log, *position, (size_t)MP_LOWER(end - *position, most));
    bool more = size == most && end - *position > most;
    size_t first = before_wrap(*position, size);
    memcpy(scratch->entries, log + *position % MP_LOG_SIZE, first);
    memcpy(scratch->entries + first, log, size - first);

    size_t taken;
    size = keep_sound_entries(scratch->entries, size, *position, more, &taken);
    *position += taken;
    uint8_t *next = out;
    for (unsigned table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++)
        next = put_table(next, (uint8_t)table, scratch, size);
    return (size_t)(next - out);
}
