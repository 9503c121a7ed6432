/* Reads the input as unwind tables. Random bytes seldom form an index and two linked entries, so
 * they are also run directly as an entry's instructions and as an expression. */
#include "capture/unwind/cfi.h"

#include <stdlib.h>

enum { ADDRESS = 0x10000, WANTED = 6 };

static bool get(mp_cfi_machine *machine, uint64_t number, uint64_t *value)
{
    (void)machine;
    *value = number * ADDRESS;
    return number < 32;
}

static bool load(mp_cfi_machine *machine, uint64_t address, uint64_t *value)
{
    (void)machine;
    *value = ~address;
    return address % 8 == 0;
}

static void evaluate(const mp_cfi_rule *rule)
{
    mp_cfi_machine machine = {get, load};
    uint64_t cfa = ADDRESS, value;
    mp_cfi_evaluate(rule, &machine, NULL, &value);
    mp_cfi_evaluate(rule, &machine, &cfa, &value);
}

static void run_entry(const mp_cfi_entry *entry, uint64_t pc)
{
    mp_cfi_row row;
    if (!mp_cfi_find_row(entry, pc, WANTED, &row))
        return;
    if (row.cfa.kind != MP_CFI_IS_SUM && row.cfa.kind != MP_CFI_IS_EXPRESSION)
        abort();
    evaluate(&row.cfa);
    evaluate(&row.return_address);
    evaluate(&row.wanted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mp_dwarf_cursor bytes = {data, size, ADDRESS, false};
    mp_cfi_tables tables = {bytes, bytes};
    mp_cfi_entry entry;
    mp_cfi_frames_address(bytes);
    for (uint64_t pc = ADDRESS; pc < ADDRESS + 256; pc += 85)
        if (mp_cfi_find_entry(&tables, pc, &entry))
            run_entry(&entry, pc);

    entry = (mp_cfi_entry){
        .program = bytes, .code_unit = 1, .data_unit = (uint64_t)-8, .return_column = 16};
    run_entry(&entry, ADDRESS);
    evaluate(&(mp_cfi_rule){
        .kind = MP_CFI_AT_EXPRESSION, .expression_size = (uint32_t)size, .expression = data});
    return 0;
}
