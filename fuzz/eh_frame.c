/* Reads the input as unwind tables. Random bytes seldom form an index and two linked entries, so
 * they are also read through a sound index, and run as instructions and as an expression. */
#include "capture/stacks/native/cfi.h"

#include <stdlib.h>

enum { ADDRESS = 0x10000, ENTRY = 22, WANTED = 6 };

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

static void read_tables(mp_dwarf_cursor header, mp_dwarf_cursor frames)
{
    mp_cfi_entry entry;
    mp_cfi_frames_address(header);
    for (uint64_t pc = ADDRESS; pc < ADDRESS + 256; pc += 85)
        if (mp_cfi_find_entry(&(mp_cfi_tables){header, frames}, pc, &entry))
            run_entry(&entry, pc);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        uint8_t version, encodings[3];
        int32_t frames, count, function, entry;
    } index = {1, {MP_PE_U32, MP_PE_U32, MP_PE_FROM_HEADER | MP_PE_S32}, ADDRESS, 1, 0, ENTRY};
    mp_dwarf_cursor bytes = {data, size, ADDRESS, false};
    read_tables(bytes, bytes);
    read_tables((mp_dwarf_cursor){(const uint8_t *)&index, sizeof index, ADDRESS, false}, bytes);

    mp_cfi_entry entry = {
        .program = bytes, .code_unit = 1, .data_unit = (uint64_t)-8, .return_column = 16};
    run_entry(&entry, ADDRESS);
    evaluate(&(mp_cfi_rule){
        .kind = MP_CFI_AT_EXPRESSION, .expression_size = (uint32_t)size, .expression = data});
    return 0;
}
