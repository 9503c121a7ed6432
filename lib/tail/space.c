#include "lib/tail/space.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The parts of the gate: a flag, the number of pins, and the number of pins there have been. */
#define TRIMMING UINT64_C(1)
#define PIN (UINT64_C(1) << 1)
#define VISIT (UINT64_C(1) << 24)

enum {
    BASE_LOG = 20 << 10, /* the longest entry fits once another has not */
    BASE_CHUNK = 16 << 10,
    BASE_HOST_BLOCKS = 4,
    BASE_OWN_RANGES = 512,
    /* Any chunk of the fewest events fits in this, so a trim never leaves the drain stuck. */
    KEPT_CHUNK = 48 << 10,
    FIRST_SLOT = 1,
    FIRST_CHUNK = MP_MAX_STREAM_HEADER + 1024,
    LONGEST_WRITE = 32 << 10,
    UNITS = offsetof(mp_tail, parked) / MP_SPACE_UNIT
};

/* Units, from the first to before the last. */
typedef struct {
    size_t first, end;
} unit_range;

static size_t offset_in(const mp_tail *tail, const void *part)
{
    return (size_t)((const char *)part - (const char *)tail);
}

static unit_range units_of(const mp_tail *tail, const void *part, size_t size)
{
    size_t start = offset_in(tail, part), first = start / MP_SPACE_UNIT;
    return (unit_range){first, size ? (start + size - 1) / MP_SPACE_UNIT + 1 : first};
}

static uint64_t bit_of(size_t unit)
{
    return UINT64_C(1) << unit % 64;
}

static bool is_listed(const _Atomic uint64_t *list, size_t unit)
{
    return atomic_load(&list[unit / 64]) & bit_of(unit);
}

static bool is_leaving(const mp_tail *tail, size_t unit)
{
    return atomic_load(&tail->gate) & TRIMMING && is_listed(tail->leaving, unit);
}

void mp_tail_pin(mp_tail *tail)
{
    atomic_fetch_add(&tail->gate, VISIT + PIN);
}

void mp_tail_unpin(mp_tail *tail)
{
    atomic_fetch_sub(&tail->gate, PIN);
}

size_t mp_tail_reserved_prefix(const mp_tail *tail, const void *part, size_t size)
{
    unit_range units = units_of(tail, part, size);
    /* In this order, since a trim lists its holes before it lowers its flag. */
    for (size_t unit = units.first; unit < units.end; unit++)
        if (is_leaving(tail, unit) || is_listed(tail->holes, unit))
            return unit == units.first ? 0 : unit * MP_SPACE_UNIT - offset_in(tail, part);
    return size;
}

/* Has the kernel add 0 to a word of the unit. That finds space as a store would, but fails with an
 * error in place of a signal. Unlike fallocate it needs no descriptor, and every file system and
 * kernel has it. */
static bool touch(mp_tail *tail, size_t unit)
{
    void *word = (char *)tail + unit * MP_SPACE_UNIT;
    return syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0L, 0L, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static int touch_holes(mp_tail *tail, unit_range units)
{
    for (size_t unit = units.first; unit < units.end; unit++) {
        if (is_leaving(tail, unit))
            return EBUSY;
        if (is_listed(tail->holes, unit) && !touch(tail, unit))
            return ENOSPC;
    }
    return 0;
}

static void unlist_holes(mp_tail *tail, unit_range units)
{
    for (size_t unit = units.first; unit < units.end; unit++)
        if (is_listed(tail->holes, unit))
            atomic_fetch_and(&tail->holes[unit / 64], ~bit_of(unit));
}

int mp_tail_reserve(mp_tail *tail, const void *part, size_t size)
{
    unit_range units = units_of(tail, part, size);
    int error = touch_holes(tail, units);
    if (!error)
        unlist_holes(tail, units);
    return error;
}

int mp_tail_borrow_block(mp_tail *tail, mp_block *block, uint64_t head)
{
    unit_range units = units_of(tail, block, sizeof *block);
    mp_tail_pin(tail);
    int error = touch_holes(tail, units);
    if (!error) {
        /* A drain reads the head as soon as the block is no hole. */
        atomic_store_explicit(&block->head, head, memory_order_release);
        atomic_store_explicit(&block->borrowed, true, memory_order_relaxed);
        unlist_holes(tail, units);
    }
    mp_tail_unpin(tail);
    return error;
}

static void add_to_base(uint64_t holes[MP_SPACE_WORDS], size_t start, size_t size)
{
    for (size_t unit = start / MP_SPACE_UNIT; unit * MP_SPACE_UNIT < start + size; unit++)
        holes[unit / 64] &= ~bit_of(unit);
}

static void list_first_holes(uint64_t holes[MP_SPACE_WORDS])
{
    memset(holes, 0xff, MP_SPACE_WORDS * sizeof *holes);
    add_to_base(holes, 0, offsetof(mp_tail, logs[MP_PARTY_HOST]) + BASE_LOG);
    add_to_base(holes, offsetof(mp_tail, blocks), sizeof(mp_block));
    add_to_base(holes, offsetof(mp_tail, blocks[MP_OUTSIDE_BLOCKS]),
                BASE_HOST_BLOCKS * sizeof(mp_block));
    for (size_t i = 0; i < 2 * MP_PARTIES; i++) {
        size_t slot = offsetof(mp_tail, slots) + i * sizeof(mp_drain_slot);
        add_to_base(holes, slot, offsetof(mp_drain_state, releases));
        add_to_base(holes, slot + offsetof(mp_drain_slot, chunk),
                    i == FIRST_SLOT ? FIRST_CHUNK : BASE_CHUNK);
    }
    add_to_base(holes, offsetof(mp_tail, own), BASE_OWN_RANGES * sizeof(uint64_t));
}

static bool is_in_base(const uint64_t holes[MP_SPACE_WORDS], size_t unit)
{
    return !(holes[unit / 64] & bit_of(unit));
}

bool mp_tail_reserve_base(mp_tail *tail)
{
    uint64_t holes[MP_SPACE_WORDS];
    list_first_holes(holes);
    for (size_t unit = 0; unit < UNITS; unit++)
        if (is_in_base(holes, unit) && !touch(tail, unit))
            return false;
    for (size_t word = 0; word < MP_SPACE_WORDS; word++)
        tail->holes[word] = holes[word];
    return true;
}

bool mp_tail_write_base(int fd)
{
    static char zeros[LONGEST_WRITE]; /* not const, which would put them in the library's file */
    uint64_t holes[MP_SPACE_WORDS];
    list_first_holes(holes);
    for (size_t unit = 0; unit < UNITS;) {
        size_t start = unit * MP_SPACE_UNIT, size = 0;
        for (; size < sizeof zeros && is_in_base(holes, unit); unit++)
            size += MP_SPACE_UNIT;
        if (!size)
            unit++;
        else if (mp_os_pwrite(fd, zeros, size, start) != (long)size)
            return false;
    }
    return mp_os_pwrite(fd, holes, sizeof holes, offsetof(mp_tail, holes)) == sizeof holes;
}

size_t mp_tail_reserved_size(const mp_tail *tail)
{
    size_t size = 0;
    for (size_t unit = 0; unit < UNITS; unit++)
        size += is_listed(tail->holes, unit) ? 0 : MP_SPACE_UNIT;
    return size;
}

/* Lists the units that lie wholly in the part. */
static void plan_to_trim(mp_tail *tail, const void *part, size_t size)
{
    size_t start = offset_in(tail, part), end = (start + size) / MP_SPACE_UNIT;
    for (size_t unit = (start + MP_SPACE_UNIT - 1) / MP_SPACE_UNIT; unit < end; unit++)
        if (!is_listed(tail->holes, unit))
            atomic_fetch_or(&tail->leaving[unit / 64], bit_of(unit));
}

static void plan_logs(mp_tail *tail, const mp_drain_state *state)
{
    for (mp_party party = 0; party < MP_PARTIES; party++) {
        /* A unit is needed if it holds any byte from `repeated` up to the head. */
        uint64_t first = state->logs[party].repeated / MP_SPACE_UNIT * MP_SPACE_UNIT;
        uint64_t needed = atomic_load(&tail->log_heads[party]) - first;
        for (size_t at = BASE_LOG; at < MP_LOG_SIZE; at += MP_SPACE_UNIT)
            if ((at - first) % MP_LOG_SIZE >= needed)
                plan_to_trim(tail, tail->logs[party] + at, MP_SPACE_UNIT);
    }
}

static void plan_chunks(mp_tail *tail, uint64_t commit, const mp_drain_state *state)
{
    for (size_t i = 0; i < 2 * MP_PARTIES; i++) {
        size_t kept = i / 2 == MP_PARTY_HOST ? KEPT_CHUNK : BASE_CHUNK;
        if (i == commit % (2 * MP_PARTIES))
            kept = MP_HIGHER(kept, state->chunk_size);
        plan_to_trim(tail, tail->slots[i].chunk + kept, MP_CHUNK_SIZE - kept);
    }
}

static void plan_blocks(mp_tail *tail, const mp_drain_state *state, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        mp_block *block = &tail->blocks[i];
        bool is_keepers = i < MP_OUTSIDE_BLOCKS;
        bool is_base = is_keepers ? i == 0 : i < MP_OUTSIDE_BLOCKS + BASE_HOST_BLOCKS;
        if (!is_base && mp_tail_is_reserved(tail, block, sizeof *block) &&
            (is_keepers || !atomic_load(&block->borrowed)) &&
            atomic_load(&block->head) == state->cursors[i])
            plan_to_trim(tail, block, sizeof *block);
    }
}

/* Where the system cannot punch holes, the space merely stays taken. */
static void punch_planned(mp_tail *tail)
{
    size_t page = (size_t)getpagesize(), last = offsetof(mp_tail, own) / MP_SPACE_UNIT;
    for (size_t unit = 0; unit < last; unit++) {
        size_t start = (unit * MP_SPACE_UNIT + page - 1) / page * page;
        while (unit < last && is_listed(tail->leaving, unit))
            unit++;
        size_t end = unit * MP_SPACE_UNIT / page * page;
        if (start < end)
            syscall(SYS_madvise, (char *)tail + start, end - start, MADV_REMOVE);
    }
    for (size_t word = 0; word < MP_SPACE_WORDS; word++)
        atomic_fetch_or(&tail->holes[word], tail->leaving[word]);
}

/* Half of the blocks at a time: the others are enough for every lane meanwhile. */
void mp_tail_trim(mp_tail *tail, uint64_t commit, const mp_drain_state *state)
{
    for (size_t first = 0; first < MP_BLOCKS; first += MP_BLOCKS / 2) {
        uint64_t gate = atomic_load(&tail->gate);
        if (gate % VISIT || atomic_load(&tail->commit) != commit)
            return;
        for (size_t word = 0; word < MP_SPACE_WORDS; word++)
            tail->leaving[word] = 0;
        plan_logs(tail, state);
        plan_chunks(tail, commit, state);
        plan_blocks(tail, state, first, first + MP_BLOCKS / 2);
        /* Any pin since the gate was read may have outdated the plan. */
        if (!atomic_compare_exchange_strong(&tail->gate, &gate, gate | TRIMMING))
            return;
        punch_planned(tail);
        atomic_fetch_and(&tail->gate, ~TRIMMING);
    }
}

/* Damage to the list must hide no entries, so a block is believed wherever it has a head. */
void mp_tail_fill_holes(mp_tail *copy, const mp_drain_state *state)
{
    for (size_t i = 0; i < MP_BLOCKS; i++)
        if (!copy->blocks[i].head && !mp_tail_is_reserved(copy, &copy->blocks[i], sizeof(mp_block)))
            copy->blocks[i].head = state->cursors[i];
    copy->gate = 0;
    for (size_t word = 0; word < MP_SPACE_WORDS; word++)
        copy->holes[word] = 0;
}
