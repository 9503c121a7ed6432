#include "capture/stacks/native/cfi.h"
#include "capture/stacks/native/rules.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

enum { ADDRESS = 0x10000, FUNCTION = ADDRESS + 0x100, RBP = 6, RSP = 7, RIP = 16 };

/* clang-format off */
static const uint8_t sample[] = {
    1, 0x1b, 0x03, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, /* the header */
    0, 1, 0, 0, 42, 0, 0, 0,                      /* its one row */
    18, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, RIP, 1, 0x1b,
    0x0c, RSP, 8, 0x80 | RIP, 1,                  /* CFA = rsp + 8, with rip beneath it */
    29, 0, 0, 0, 26, 0, 0, 0, 206, 0, 0, 0, 32, 0, 0, 0, 0,
    0x41, 0x0e, 16, 0x80 | RBP, 2,                /* +1: rbp is pushed */
    0x43, 0x0d, RBP,                              /* +4: CFA = rbp + 16 */
    0x4a, 0x0a, 0x0c, RSP, 8, 0xc0 | RBP,         /* +14: an early return */
    0x41, 0x0b,                                   /* +15: as before it */
};
/* clang-format on */

static bool row_at(const uint8_t *data, size_t size, uint64_t pc, mp_cfi_row *row)
{
    mp_dwarf_cursor bytes = {data, size, ADDRESS, false};
    mp_cfi_entry entry;
    return mp_cfi_find_entry(&(mp_cfi_tables){bytes, bytes}, pc, &entry) &&
           mp_cfi_find_row(&entry, pc, RBP, row);
}

START_TEST(each_address_gets_its_own_row)
{
    static const struct {
        unsigned at, base, offset;
        bool saved;
    } expected[] = {{0, RSP, 8, false},  {1, RSP, 16, true},  {3, RSP, 16, true},
                    {4, RBP, 16, true},  {13, RBP, 16, true}, {14, RSP, 8, false},
                    {15, RBP, 16, true}, {31, RBP, 16, true}};
    mp_cfi_row row;
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        ck_assert(row_at(sample, sizeof sample, FUNCTION + expected[i].at, &row));
        ck_assert_uint_eq(row.cfa.base, expected[i].base);
        ck_assert_uint_eq(row.cfa.offset, expected[i].offset);
        ck_assert_int_eq((int64_t)row.return_address.offset, -8);
        ck_assert_int_eq(row.wanted.kind, expected[i].saved ? MP_CFI_AT_SUM : MP_CFI_UNCHANGED);
    }
    ck_assert(!row_at(sample, sizeof sample, FUNCTION - 1, &row));
    ck_assert(!row_at(sample, sizeof sample, FUNCTION + 32, &row));
}
END_TEST

START_TEST(cut_tables_give_no_row)
{
    mp_cfi_row row;
    for (size_t size = 1; size < sizeof sample; size++) {
        uint8_t *copy = malloc(size); /* so that a sanitizer sees an overrun */
        memcpy(copy, sample, size);
        ck_assert(!row_at(copy, size, FUNCTION + 20, &row));
        free(copy);
    }
}
END_TEST

static uint64_t interrupted_pc;

static bool get(mp_cfi_machine *machine, uint64_t number, uint64_t *value)
{
    (void)machine;
    *value = number == RSP ? 1000 : interrupted_pc;
    return number == RSP || number == RIP;
}

static bool load(mp_cfi_machine *machine, uint64_t address, uint64_t *value)
{
    (void)machine;
    *value = 2 * address;
    return address != 0;
}

static int64_t evaluate(const uint8_t *code, uint32_t size)
{
    mp_cfi_rule rule = {.kind = MP_CFI_IS_EXPRESSION, .expression_size = size, .expression = code};
    uint64_t value;
    return mp_cfi_evaluate(&rule, &(mp_cfi_machine){get, load}, NULL, &value) ? (int64_t)value : -1;
}

#define EVALUATE(...) evaluate((const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

START_TEST(the_plt_expression_follows_the_push)
{
    /* rsp + 8 + ((rip & 15) >= 11 << 3) */
    for (interrupted_pc = 32; interrupted_pc < 48; interrupted_pc++)
        ck_assert_int_eq(EVALUATE(0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22),
                         interrupted_pc < 43 ? 1008 : 1016);
}
END_TEST

START_TEST(expressions_load_and_keep_their_operands_in_order)
{
    ck_assert_int_eq(EVALUATE(0x77, 0x78, 0x06, 0x23, 8), 2 * 992 + 8);
    ck_assert_int_eq(EVALUATE(0x39, 0x32, 0x1c), 7);
    ck_assert_int_eq(EVALUATE(0x39, 0x32, 0x16, 0x1c), -7);
    ck_assert_int_eq(EVALUATE(0x09, 0xfd, 0x08, 0xfd, 0x1e), -3 * 253);
}
END_TEST

START_TEST(bad_expressions_are_refused)
{
    ck_assert_int_eq(EVALUATE(0x22), -1);             /* no operands */
    ck_assert_int_eq(EVALUATE(0x30, 0x06), -1);       /* unreadable */
    ck_assert_int_eq(EVALUATE(0x70, 0), -1);          /* an unknown register */
    ck_assert_int_eq(EVALUATE(0x2f, 0xfd, 0xff), -1); /* a jump to itself */
    ck_assert_int_eq(EVALUATE(0x0c, 1), -1);          /* a cut constant */
    ck_assert_int_eq(EVALUATE(0x31, 0x12, 0x12, 0x12, 0x12, 0x12, 0x12, 0x12, 0x12), -1);
}
END_TEST

START_TEST(a_full_cache_forgets_but_never_confuses_rules)
{
    enum { KEYS = 50, STRIDE = MP_RULE_SETS << MP_INSTRUCTION_SHIFT };
    ck_assert(mp_rules_init());
    for (mp_frame_rule key = 1; key <= KEYS; key++) {
        mp_rules_add(key * STRIDE, key);
        ck_assert_uint_eq(mp_rules_find(key * STRIDE), key);
    }
    for (mp_frame_rule key = 1; key <= KEYS; key++) {
        mp_frame_rule found = mp_rules_find(key * STRIDE);
        ck_assert(found == key || found == MP_RULE_UNKNOWN);
        ck_assert_uint_eq(mp_rules_find(key * STRIDE + (1UL << 50)), MP_RULE_UNKNOWN);
    }
    mp_rules_forget(KEYS * STRIDE, KEYS * STRIDE + 8);
    ck_assert_uint_eq(mp_rules_find(KEYS * STRIDE), MP_RULE_UNKNOWN);
    ck_assert_uint_eq(mp_rules_find((KEYS - 1) * STRIDE), KEYS - 1);
}
END_TEST

START_TEST(the_cache_grows_until_it_holds_many_rules_and_large_frames)
{
    enum { KEYS = 20000 };
    const uintptr_t base = 0x7f1234560000;
    ck_assert(mp_rules_init());
    size_t misses = 0;
    for (int round = 0; round < 3; round++) {
        misses = 0;
        for (uintptr_t key = 0; key < KEYS; key++) {
            mp_frame_rule rule = (mp_frame_rule)key << MP_RULE_OFFSET_SHIFT | MP_RULE_SIMPLE;
            if (!mp_rules_find(base + key * 4)) {
                misses++;
                mp_rules_add(base + key * 4, rule);
            }
            mp_frame_rule found = mp_rules_find(base + key * 4);
            ck_assert(found == rule || found == MP_RULE_UNKNOWN);
        }
    }
    ck_assert_uint_eq(misses, 0);
}
END_TEST

SUITE("unwind_cfi", the_cache_grows_until_it_holds_many_rules_and_large_frames,
      each_address_gets_its_own_row, cut_tables_give_no_row, the_plt_expression_follows_the_push,
      expressions_load_and_keep_their_operands_in_order, bad_expressions_are_refused,
      a_full_cache_forgets_but_never_confuses_rules)
