/* A preload library that walks every allocation's stack four ways: reusing the previous trace,
 * afresh, by a shortcut, and with the oracle. It also holds what is inferred from each call's code
 * against its unwind data. It prints its counts at exit. */
#include "capture/stacks/native/inference.h"
#include "capture/stacks/native/modules.h"
#include "capture/stacks/shortcuts.h"
#include "tests/programs/unwind/oracle.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *block);

enum { MAX_FRAMES = 512, ALWAYS_ASK = 20000 };

static bool ready;
static atomic_ulong walks, frames, kept, cut, guessed, shortened, wrong, sites, inferred;
static _Thread_local bool busy;
static _Thread_local mp_trace reused, fresh;
static _Thread_local mp_native_frame theirs[MAX_FRAMES], before[MAX_FRAMES];

static void complain(const char *what, size_t frame)
{
    if (wrong++ >= 5)
        return;
    fprintf(stderr, "%s at frame %zu of\n", what, frame);
    for (size_t i = reused.depth; i-- > 0;) {
        const mp_loaded_module *module = mp_module_at(reused.frames[i].pc);
        fprintf(stderr, "  %s %#lx\n", module ? module->path : "generated",
                reused.frames[i].pc - (module ? module->object.bias : 0));
    }
}

static bool lacks_data(uintptr_t pc)
{
    const mp_image *image = mp_image_at(pc);
    mp_cfi_entry entry;
    return !image || !mp_cfi_find_entry(&image->tables, pc, &entry);
}

static void ask_oracle(mp_registers from)
{
    oracle_stack stack = {theirs, MAX_FRAMES, 0, from.sp};
    oracle_walk(&stack);
    size_t same = oracle_agreement(&stack, &reused);
    /* libunwind loses the stack pointer at the first frame that has no unwind data. */
    if (same > 0 && same < reused.depth && lacks_data(reused.frames[reused.depth - same].pc))
        guessed++;
    else if (same != stack.depth || same != reused.depth)
        complain("the oracle differs", same);
}

/* The shortcuts lead to a digest of the frames, in place of an id. */
static void try_shortcut(mp_registers from)
{
    static _Thread_local mp_shortcuts *shortcuts;
    if (!shortcuts && !(shortcuts = __libc_calloc(1, sizeof *shortcuts)))
        abort();
    uint64_t digest = fresh.cut, seed = mp_digest(0, mp_loader.epoch);
    for (size_t i = 0; i < fresh.depth; i++)
        digest = mp_digest(digest, fresh.frames[i].pc);
    uint32_t id = (uint32_t)(digest >> 32) | 1;
    uint32_t found =
        mp_shortcuts_find(shortcuts, MP_PYTHON_SHORTCUT_BITS, &reused.own, &from, seed);
    shortened += found != 0;
    if (!found)
        mp_shortcuts_learn(shortcuts, MP_PYTHON_SHORTCUT_BITS, &reused, &from, seed, id);
    else if (found != id)
        complain("a shortcut led to another stack", 0);
}

static bool is_new_site(uintptr_t pc)
{
    static _Atomic uintptr_t seen[1 << 18];
    return atomic_exchange(&seen[pc % (sizeof seen / sizeof *seen)], pc) != pc;
}

/* The latest fresh walk's steps are still in its trace, innermost first. */
static void try_inference(void)
{
    for (size_t i = 0; i + 1 < fresh.depth; i++) {
        const mp_walk_step *step = &fresh.steps[i];
        if (!is_new_site(step->frame.pc) || !(mp_rules_find(step->frame.pc) & MP_RULE_SIMPLE) ||
            lacks_data(step->frame.pc))
            continue;
        mp_stack_window window = mp_window_at(&fresh.own, step->frame.sp, true);
        mp_cfi_row row;
        mp_inference found = mp_infer_row(mp_image_at(step->frame.pc), step, step->frame.pc + 1,
                                          &fresh.own, &window, &row);
        sites++;
        if (found == MP_INFERRED_NOTHING)
            continue;
        inferred++;
        uintptr_t slot = step->fp + MP_WORD, fp = 0;
        if (found == MP_INFERRED_ROW) {
            uintptr_t cfa =
                (row.cfa.base == MP_REG_SP ? step->frame.sp : step->fp) + row.cfa.offset;
            slot = cfa + row.return_address.offset;
            fp = row.wanted.kind == MP_CFI_UNCHANGED ? step->fp : mp_peek(cfa + row.wanted.offset);
        }
        if (slot != mp_rule_return_slot(mp_rules_find(step->frame.pc), step[1].frame.sp) ||
            (found == MP_INFERRED_ROW && fp != step[1].fp))
            complain("the code and its unwind data differ", i);
    }
}

static void compare(mp_registers from)
{
    mp_unwind(&reused, from);
    fresh.reusable = 0;
    mp_unwind(&fresh, from);
    if (reused.depth >= MAX_FRAMES)
        abort();
    size_t size = reused.depth * sizeof *before;
    if (fresh.depth != reused.depth || fresh.cut != reused.cut ||
        memcmp(fresh.frames, reused.frames, size) != 0)
        complain("reuse changed the stack", 0);
    if (memcmp(before, reused.frames, reused.kept * sizeof *before) != 0)
        complain("kept is too high", reused.kept);
    memcpy(before, reused.frames, size);
    try_shortcut(from);
    try_inference();

    frames += reused.depth;
    kept += reused.kept;
    cut += reused.cut;
    if (++walks <= ALWAYS_ASK || walks % 61 == 0) /* the oracle is slow */
        ask_oracle(from);
}

static void observe(mp_registers from, const void *freed)
{
    if (!ready || busy)
        return;
    int saved_errno = errno;
    busy = true;
    if (mp_called_by_loader(from.pc))
        mp_modules_note_loader_call(freed, NULL);
    if (!freed)
        compare(from);
    busy = false;
    errno = saved_errno;
}

EXPORT void *malloc(size_t size)
{
    observe(MP_CALLER_REGISTERS(), NULL);
    return __libc_malloc(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    observe(MP_CALLER_REGISTERS(), NULL);
    return __libc_calloc(count, size);
}

EXPORT void free(void *block)
{
    if (block)
        observe(MP_CALLER_REGISTERS(), block);
    __libc_free(block);
}

__attribute__((constructor)) static void start(void)
{
    ready = mp_unwind_init();
}

__attribute__((destructor)) static void finish(void)
{
    busy = true;
    fprintf(stderr, "sites=%lu inferred=%lu ", sites, inferred);
    fprintf(stderr, "walks=%lu frames=%lu kept=%lu cut=%lu guessed=%lu shortened=%lu wrong=%lu\n",
            +walks, +frames, +kept, +cut, +guessed, +shortened, +wrong);
}
