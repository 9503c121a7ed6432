#include "lib/keeper/running/unwinder.h"

#include "lib/base/os.h"
#include "lib/base/vector.h"
#include "lib/symbols/binary.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* DWARF's numbers. */
#ifdef __aarch64__
enum { FP_REGISTER = 29, SP_REGISTER = 31, HAS_LINK = 1, ADDRESS_BITS = 48 };
#else
enum { FP_REGISTER = 6, SP_REGISTER = 7, HAS_LINK = 0, ADDRESS_BITS = 57 };
#endif

enum { MOST_FRAMES = 256, MOST_RULES = 1 << 16, MOST_RANGES = 4096 };

/* An executable mapping of a file. */
typedef struct {
    uint64_t start, end, offset, bias;
    char *path;
    bool opened;
    Elf *elf;
    Dwarf_CFI *tables;
    uint32_t module;
} code_range;

typedef enum { STEP_UNKNOWN, STEP_FROM_SP, STEP_FROM_FP, STEP_OUTERMOST, STEP_OURS } step_kind;

/* A slot is an offset from the caller's stack pointer, or 0 if the value is in its register. */
typedef struct {
    uint32_t frame;
    step_kind kind;
    int64_t caller_sp, return_slot, fp_slot;
} step_rule;

struct mp_copy_unwinder {
    uint32_t process;
    mp_definer *definer;
    uint64_t epoch;
    MP_VECTOR(code_range) ranges;
    MP_VECTOR(step_rule) rules;
    mp_map rule_at;
};

mp_copy_unwinder *mp_copy_unwinder_new(mp_definer *definer)
{
    mp_copy_unwinder *u = malloc(sizeof *u);
    if (u)
        *u = (mp_copy_unwinder){.definer = definer};
    return u;
}

static void forget(mp_copy_unwinder *u)
{
    for (size_t i = 0; i < u->ranges.count; i++) {
        dwarf_cfi_end(u->ranges.items[i].tables);
        elf_end(u->ranges.items[i].elf);
        free(u->ranges.items[i].path);
    }
    MP_CLEAR(NULL, u->ranges);
    MP_CLEAR(NULL, u->rules);
    mp_map_clear(NULL, &u->rule_at);
}

void mp_copy_unwinder_free(mp_copy_unwinder *u)
{
    if (u)
        forget(u);
    free(u);
}

static void add_range(mp_copy_unwinder *u, char *line)
{
    char *at;
    code_range range = {.start = strtoull(line, &at, 16)};
    range.end = strtoull(at + (*at == '-'), &at, 16);
    char *path = strchr(at, '/');
    if (!path || strspn(at, " rw-") != 3 || at[3] != 'x')
        return;
    range.offset = strtoull(at + 5, NULL, 16);
    range.path = strndup(path, strcspn(path, "\n"));
    if (range.path && !MP_PUSH(NULL, u->ranges, range))
        free(range.path);
}

bool mp_copy_unwinder_refresh(mp_copy_unwinder *u, uint32_t process, uint64_t epoch)
{
    if (u->ranges.count && process == u->process && epoch == u->epoch &&
        u->rules.count < MOST_RULES)
        return true;
    forget(u);
    u->process = process;
    u->epoch = epoch;
    char path[MP_PROC_PATH_MAX], *line = NULL;
    FILE *maps = fopen(mp_proc_path(path, u->process, "maps"), "re");
    if (!maps)
        return false;
    for (size_t room = 0; u->ranges.count < MOST_RANGES && getline(&line, &room, maps) > 0;)
        add_range(u, line);
    free(line);
    fclose(maps);
    return u->ranges.count;
}

static bool find_bias(code_range *range)
{
    GElf_Phdr part;
    for (int i = 0; gelf_getphdr(range->elf, i, &part); i++) {
        if (part.p_type == PT_LOAD && part.p_flags & PF_X &&
            range->offset < part.p_offset + part.p_filesz &&
            part.p_offset < range->offset + (range->end - range->start)) {
            range->bias = range->start - range->offset + part.p_offset - part.p_vaddr;
            return true;
        }
    }
    return false;
}

/* The kernel adds " (deleted)" to the name of a file that another has replaced. */
static bool has_been_replaced(const mp_copy_unwinder *u, const code_range *range)
{
    char link[2 * MP_PROC_PATH_MAX], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, u->process, range->start,
             range->end);
    return readlink(link, path, sizeof path - 1) > 0 && strcmp(path, range->path) != 0;
}

/* The process may have another root than the keeper. */
static void open_range(const mp_copy_unwinder *u, code_range *range)
{
    char path[MP_PROC_PATH_MAX + PATH_MAX];
    int cause;
    range->opened = true;
    snprintf(path, sizeof path, "/proc/%u/root%s", u->process, range->path);
    if (!(range->elf = mp_open_elf(path, &cause)) || has_been_replaced(u, range) ||
        !find_bias(range))
        return;
    mp_module module = {.path = range->path, .bias = range->bias};
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(range->elf, &id);
    if (size > 0 && (size_t)size <= sizeof module.build_id) {
        memcpy(module.build_id, id, (size_t)size);
        module.build_id_size = (uint8_t)size;
    }
    range->module = mp_definer_module(u->definer, &module);
    range->tables = dwarf_getcfi_elf(range->elf);
}

typedef enum { PLACE_UNKNOWN, PLACE_UNDEFINED, PLACE_FOUND } register_place;

static register_place find_slot(Dwarf_Frame *frame, int number, int64_t *slot)
{
    Dwarf_Op room[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &operations, &count) != 0)
        return PLACE_UNKNOWN;
    if (!count)
        return operations ? PLACE_UNDEFINED : PLACE_FOUND;
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa ||
        operations[1].atom != DW_OP_plus_uconst)
        return PLACE_UNKNOWN;
    *slot = (int64_t)operations[1].number;
    return PLACE_FOUND;
}

static step_kind read_rule(Dwarf_Frame *frame, step_rule *rule)
{
    Dwarf_Op *base;
    size_t count;
    register_place back =
        find_slot(frame, dwarf_frame_info(frame, NULL, NULL, NULL), &rule->return_slot);
    if (back == PLACE_UNDEFINED)
        return STEP_OUTERMOST;
    if (back == PLACE_UNKNOWN || find_slot(frame, FP_REGISTER, &rule->fp_slot) == PLACE_UNKNOWN ||
        dwarf_frame_cfa(frame, &base, &count) != 0 || count != 1 || base->atom != DW_OP_bregx)
        return STEP_UNKNOWN;
    rule->caller_sp = (int64_t)base->number2;
    return base->number == SP_REGISTER   ? STEP_FROM_SP
           : base->number == FP_REGISTER ? STEP_FROM_FP
                                         : STEP_UNKNOWN;
}

static step_rule learn_rule(const mp_copy_unwinder *u, uint64_t pc)
{
    code_range *range = NULL;
    for (size_t i = 0; !range && i < u->ranges.count; i++)
        if (pc >= u->ranges.items[i].start && pc < u->ranges.items[i].end)
            range = &u->ranges.items[i];
    if (range && strstr(range->path, "/libmpcapture.so"))
        return (step_rule){.kind = STEP_OURS};
    if (range && !range->opened)
        open_range(u, range);
    mp_frame named = {.kind = MP_FRAME_NATIVE, .module = range ? range->module : 0, .address = pc};
    named.address -= named.module ? range->bias : 0;
    step_rule rule = {.frame = mp_definer_frame(u->definer, &named)};
    Dwarf_Frame *frame = NULL;
    if (range && named.module && dwarf_cfi_addrframe(range->tables, named.address, &frame) == 0)
        rule.kind = read_rule(frame, &rule);
    free(frame);
    return rule;
}

static step_rule rule_for(mp_copy_unwinder *u, uint64_t pc)
{
    size_t known = mp_map_find(&u->rule_at, pc);
    if (known != MP_NOWHERE)
        return u->rules.items[known];
    step_rule rule = learn_rule(u, pc);
    if (MP_PUSH(NULL, u->rules, rule))
        mp_map_add(NULL, &u->rule_at, pc, u->rules.count - 1);
    return rule;
}

static bool read_slot(const mp_stack_copy *copy, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - copy->sp;
    if (copy->size < sizeof *value || offset > copy->size - sizeof *value)
        return false;
    memcpy(value, copy->data + offset, sizeof *value);
    return true;
}

/* Moves the registers in `at` to the caller. */
static bool step_out(const mp_stack_copy *copy, const step_rule *rule, mp_stack_copy *at)
{
    if (rule->kind != STEP_FROM_SP && rule->kind != STEP_FROM_FP)
        return false;
    uint64_t sp = (rule->kind == STEP_FROM_SP ? at->sp : at->fp) + (uint64_t)rule->caller_sp;
    uint64_t back = HAS_LINK ? at->link : 0;
    if (sp < at->sp ||
        (rule->return_slot && !read_slot(copy, sp + (uint64_t)rule->return_slot, &back)))
        return false;
    /* A slot below the stack pointer has been popped already, so the register is right. */
    if (rule->fp_slot)
        read_slot(copy, sp + (uint64_t)rule->fp_slot, &at->fp);
    /* Without its signature, if it has one, and inside the call instruction. */
    at->pc = (back & ((UINT64_C(1) << ADDRESS_BITS) - 1)) - 1;
    at->sp = sp;
    at->link = 0;
    return back;
}

uint32_t mp_copy_unwind(mp_copy_unwinder *u, const mp_stack_copy *copy)
{
    uint32_t frames[MOST_FRAMES];
    size_t count = 0;
    mp_stack_copy at = *copy;
    step_rule rule;
    do {
        rule = rule_for(u, at.pc);
        frames[count++] = rule.frame;
    } while (count < MOST_FRAMES && step_out(copy, &rule, &at));
    if (rule.kind == STEP_OURS)
        return 0;
    return mp_definer_stack(u->definer, frames, count, rule.kind != STEP_OUTERMOST);
}
