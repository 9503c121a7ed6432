#include "capture/stacks/native/rules.h"

enum { SMALL = 1 << 9, MEDIUM = 1 << 12, LARGE = MP_RULE_SETS, SIZES = 3 };

_Static_assert(MP_RULE_OFFSET_SHIFT + MP_RULE_SET_BITS == MP_RULE_BITS, "every rule fits at last");

static mp_rule_cache caches[SIZES];
const mp_rule_cache *_Atomic mp_rules;
static atomic_uint offered;

/* One mapping has all sizes, since only the pages in use cost anything. */
bool mp_rules_init(void)
{
    mp_rule_set *sets = mp_unwind_map((SMALL + MEDIUM + LARGE) * sizeof *sets);
    if (!sets)
        return false;
    caches[0] = (mp_rule_cache){sets, SMALL - 1};
    caches[1] = (mp_rule_cache){sets + SMALL, MEDIUM - 1};
    caches[2] = (mp_rule_cache){sets + SMALL + MEDIUM, LARGE - 1};
    offered = 0;
    mp_rules = caches;
    return true;
}

void mp_rules_add(uintptr_t pc, mp_frame_rule rule)
{
    /* Rules that do not fit or were evicted are offered again and again, so they make it grow. */
    unsigned count = atomic_fetch_add_explicit(&offered, 1, memory_order_relaxed);
    const mp_rule_cache *cache = mp_rules;
    if (cache < caches + SIZES - 1 && count > cache->mask * MP_RULE_WAYS / 2 &&
        atomic_compare_exchange_strong(&mp_rules, &cache, cache + 1))
        cache++;
    uint64_t tag = mp_rule_tag(cache, pc);
    if (tag >> (64 - MP_RULE_OFFSET_SHIFT) || rule >> MP_RULE_OFFSET_SHIFT > cache->mask)
        return;
    _Atomic uint64_t *set = mp_rule_set_of(cache, pc);
    unsigned way = 0;
    while (way < MP_RULE_WAYS && atomic_load_explicit(&set[way], memory_order_relaxed) != 0)
        way++;
    way = way < MP_RULE_WAYS ? way : count % MP_RULE_WAYS;
    atomic_store_explicit(&set[way], tag << MP_RULE_OFFSET_SHIFT | rule, memory_order_relaxed);
}

void mp_rules_keep(uintptr_t pc, mp_frame_rule rule)
{
    mp_rules = caches + SIZES - 1;
    mp_rules_add(pc, rule);
}

void mp_rules_forget(uintptr_t start, uintptr_t end)
{
    const mp_rule_cache *cache = mp_rules;
    uint64_t first_tag = mp_rule_tag(cache, start), tags = mp_rule_tag(cache, end) - first_tag;
    uintptr_t sets = ((end - start) >> MP_INSTRUCTION_SHIFT) + 1;
    for (uintptr_t i = 0; i < sets && i <= cache->mask; i++) {
        _Atomic uint64_t *set = mp_rule_set_of(cache, start + (i << MP_INSTRUCTION_SHIFT));
        for (unsigned way = 0; way < MP_RULE_WAYS; way++) {
            uint64_t entry = atomic_load_explicit(&set[way], memory_order_relaxed);
            if ((entry >> MP_RULE_OFFSET_SHIFT & ~cache->mask) - first_tag <= tags)
                atomic_store_explicit(&set[way], 0, memory_order_relaxed);
        }
    }
}

static bool is_saved_in_frame(const mp_cfi_rule *rule)
{
    return rule->kind == MP_CFI_AT_SUM && rule->base == MP_CFI_CFA && rule->offset != 0 &&
           (-rule->offset & ~(uint64_t)MP_RULE_DEPTH) == 0;
}

mp_frame_rule mp_rule_from_row(const mp_cfi_row *row)
{
    const mp_cfi_rule *cfa = &row->cfa;
    bool restores_fp = row->wanted.kind != MP_CFI_UNCHANGED;
    const mp_cfi_rule *lowest = restores_fp ? &row->wanted : &row->return_address;
    if (cfa->kind != MP_CFI_IS_SUM || (cfa->base != MP_REG_SP && cfa->base != MP_REG_FP) ||
        cfa->offset % MP_WORD != 0 ||
        cfa->offset / MP_WORD >> (MP_RULE_BITS - MP_RULE_OFFSET_SHIFT) != 0 ||
        !is_saved_in_frame(&row->return_address) || !is_saved_in_frame(lowest))
        return MP_RULE_UNKNOWN;

    mp_frame_rule rule = MP_RULE_SIMPLE | (cfa->base == MP_REG_FP ? MP_RULE_USES_FP : 0) |
                         (restores_fp ? MP_RULE_RESTORES_FP : 0);
    rule |= (mp_frame_rule)(-lowest->offset | cfa->offset / MP_WORD << MP_RULE_OFFSET_SHIFT);
    return mp_rule_return_slot(rule, 0) == row->return_address.offset ? rule : MP_RULE_UNKNOWN;
}
