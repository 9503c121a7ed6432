/* Call frame information: pure functions over the bytes of .eh_frame_hdr and .eh_frame, which they
 * do not trust. They read nothing outside the given ranges, and take time linear in them. */
#ifndef MP_UNWIND_CFI_H
#define MP_UNWIND_CFI_H

#include "capture/stacks/native/dwarf_cursor.h"

typedef struct {
    mp_dwarf_cursor header; /* starts at .eh_frame_hdr */
    mp_dwarf_cursor frames; /* contains .eh_frame */
} mp_cfi_tables;

/* One function's entry, with what it inherits from its common entry. */
typedef struct {
    mp_dwarf_cursor prologue, program;
    uint64_t start, code_unit, data_unit, return_column;
    uint8_t pointer_encoding;
    bool signal_frame;
} mp_cfi_entry;

typedef enum {
    MP_CFI_UNCHANGED,
    MP_CFI_UNDEFINED,
    MP_CFI_IS_SUM, /* base + offset */
    MP_CFI_AT_SUM,
    MP_CFI_IS_EXPRESSION,
    MP_CFI_AT_EXPRESSION,
} mp_cfi_kind;

/* As a base: the canonical frame address, which is the caller's stack pointer. */
enum { MP_CFI_CFA = UINT16_MAX };

/* How to find one of the caller's registers. */
typedef struct {
    uint8_t kind;
    uint16_t base;
    uint32_t expression_size;
    union {
        uint64_t offset;
        const uint8_t *expression;
    };
} mp_cfi_rule;

/* A row holds only one ordinary register, to spare the host's stack. */
typedef struct {
    mp_cfi_rule cfa, return_address, wanted;
} mp_cfi_row;

/* Where .eh_frame starts, or 0. */
uint64_t mp_cfi_frames_address(mp_dwarf_cursor header);

bool mp_cfi_find_entry(const mp_cfi_tables *tables, uint64_t pc, mp_cfi_entry *entry);
bool mp_cfi_find_row(const mp_cfi_entry *entry, uint64_t pc, unsigned wanted, mp_cfi_row *row);

/* A frame's registers and memory. Either function may refuse. */
typedef struct mp_cfi_machine {
    bool (*get)(struct mp_cfi_machine *machine, uint64_t number, uint64_t *value);
    bool (*load)(struct mp_cfi_machine *machine, uint64_t address, uint64_t *value);
} mp_cfi_machine;

/* Applies a sum or an expression. `cfa` is NULL for the rule that defines it. */
bool mp_cfi_evaluate(const mp_cfi_rule *rule, mp_cfi_machine *machine, const uint64_t *cfa,
                     uint64_t *value);

#endif
