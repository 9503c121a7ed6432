#include "capture/stacks/native/rules.h"

mp_rule_set *mp_rule_sets;

bool mp_rules_init(void)
{
    mp_rule_sets = mp_unwind_map(MP_RULE_SETS * sizeof(mp_rule_set));
    return mp_rule_sets != NULL;
}

void mp_rules_add(uintptr_t pc, mp_frame_rule rule)
{
    static atomic_uint evictions;
    if (mp_rule_tag(pc) >> (64 - MP_RULE_BITS))
        return;
    _Atomic uint64_t *set = mp_rule_set_of(pc);
    unsigned way = 0;
    while (way < MP_RULE_WAYS && atomic_load_explicit(&set[way], memory_order_relaxed) != 0)
        way++;
    if (way == MP_RULE_WAYS)
        way = atomic_fetch_add_explicit(&evictions, 1, memory_order_relaxed) % MP_RULE_WAYS;
    atomic_store_explicit(&set[way], mp_rule_tag(pc) << MP_RULE_BITS | rule, memory_order_relaxed);
}

void mp_rules_forget(uintptr_t start, uintptr_t end)
{
    uint64_t first_tag = mp_rule_tag(start), tags = mp_rule_tag(end) - first_tag;
    uintptr_t sets = ((end - start) >> MP_INSTRUCTION_SHIFT) + 1;
    for (uintptr_t i = 0; i < sets && i < MP_RULE_SETS; i++) {
        _Atomic uint64_t *set = mp_rule_set_of(start + (i << MP_INSTRUCTION_SHIFT));
        for (unsigned way = 0; way < MP_RULE_WAYS; way++) {
            uint64_t entry = atomic_load_explicit(&set[way], memory_order_relaxed);
            if ((entry >> MP_RULE_BITS) - first_tag <= tags)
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
