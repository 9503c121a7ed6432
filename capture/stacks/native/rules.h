/* The cache from an address to the rule for leaving its frame.
 *
 * An entry is one atomic word that holds both key and rule, so it needs no lock and a fork cannot
 * tear it. A full set evicts. The table starts small, and is twice replaced by a larger, empty one.
 * The fewer sets it has, the more bits the key takes, so a small one holds no rule of a large
 * frame.
 */
#ifndef MP_UNWIND_RULES_H
#define MP_UNWIND_RULES_H

#include "capture/stacks/native/arch.h"
#include "capture/stacks/native/cfi.h"
#include "capture/stacks/native/system.h"

#include <stdatomic.h>

/* A simple rule has these flags, the depth of its lowest slot in MP_RULE_DEPTH, and the CFA's
 * offset in words above that. */
typedef uint32_t mp_frame_rule;
enum {
    MP_RULE_SIMPLE = 1,
    MP_RULE_USES_FP = 2,
    MP_RULE_RESTORES_FP = 4,
    MP_RULE_DEPTH = 0xfff8,
    MP_RULE_OFFSET_SHIFT = 16,
    MP_RULE_BITS = 31,
};

/* The other rules. The last two are for code that has no unwind data. */
enum { MP_RULE_UNKNOWN = 0, MP_RULE_FRAME_POINTER = 2, MP_RULE_DEAD_END = 4 };

enum { MP_RULE_SET_BITS = 15, MP_RULE_SETS = 1 << MP_RULE_SET_BITS, MP_RULE_WAYS = 4 };
typedef _Atomic uint64_t mp_rule_set[MP_RULE_WAYS];

typedef struct {
    mp_rule_set *sets;
    uintptr_t mask; /* for the number of a set */
} mp_rule_cache;

extern __attribute__((visibility("hidden"))) const mp_rule_cache *_Atomic mp_rules;

bool mp_rules_init(void);
void mp_rules_add(uintptr_t pc, mp_frame_rule rule);

/* For a rule that might not be found again. It goes in the largest table, which is not replaced. */
void mp_rules_keep(uintptr_t pc, mp_frame_rule rule);

void mp_rules_forget(uintptr_t start, uintptr_t end);

/* MP_RULE_UNKNOWN unless the row, whose wanted register is the frame pointer, is simple. */
mp_frame_rule mp_rule_from_row(const mp_cfi_row *row);

static inline _Atomic uint64_t *mp_rule_set_of(const mp_rule_cache *cache, uintptr_t pc)
{
    return cache->sets[pc >> MP_INSTRUCTION_SHIFT & cache->mask];
}

/* The bits of an address that its set does not tell. An entry has them above the rule. */
static inline uint64_t mp_rule_tag(const mp_rule_cache *cache, uintptr_t pc)
{
    return pc >> MP_INSTRUCTION_SHIFT & ~cache->mask;
}

static inline mp_frame_rule mp_rules_find(uintptr_t pc)
{
    const mp_rule_cache *cache = atomic_load_explicit(&mp_rules, memory_order_acquire);
    _Atomic uint64_t *set = mp_rule_set_of(cache, pc);
    const uint64_t tag = mp_rule_tag(cache, pc);
#pragma GCC unroll 4
    for (unsigned way = 0; way < MP_RULE_WAYS; way++) {
        uint64_t entry = atomic_load_explicit(&set[way], memory_order_relaxed);
        if (__builtin_expect((entry >> MP_RULE_OFFSET_SHIFT ^ tag) <= cache->mask, true))
            return (mp_frame_rule)(entry ^ tag << MP_RULE_OFFSET_SHIFT);
    }
    return MP_RULE_UNKNOWN;
}

static inline uintptr_t mp_rule_cfa_offset(mp_frame_rule rule)
{
    return (rule >> MP_RULE_OFFSET_SHIFT) * MP_WORD;
}

/* The lowest slot. It holds the frame pointer if the rule restores that. */
static inline uintptr_t mp_rule_fp_slot(mp_frame_rule rule, uintptr_t cfa)
{
    return cfa - (rule & MP_RULE_DEPTH);
}

static inline uintptr_t mp_rule_return_slot(mp_frame_rule rule, uintptr_t cfa)
{
    if (MP_RETURN_ADDRESS_ON_TOP)
        return cfa - MP_WORD;
    return mp_rule_fp_slot(rule, cfa) + (rule & MP_RULE_RESTORES_FP ? MP_WORD : 0);
}

#endif
