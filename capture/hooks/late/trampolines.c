#include "capture/hooks/late/trampolines.h"

#include "capture/base/linkage.h"
#include "capture/stacks/native/instructions.h"
#include "lib/base/os.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

enum { MOST_TRAMPOLINES = 2, PLACES_TO_TRY = 64, ISLAND_SIZE = 64, RESUME_OFFSET = 16 };

/* The island is a few instructions within the jump's reach. It begins by going on to the hook. At
 * RESUME_OFFSET it does what the first instruction did, and goes on to the second. */
typedef struct {
    uint8_t *function, *island;
    uint64_t plain_word, jump_word; /* the function's first eight bytes */
    bool is_on;
} trampoline;

static trampoline trampolines[MOST_TRAMPOLINES];
static size_t trampoline_count;

static bool is_in_way_of_main_stack(uintptr_t address)
{
    const uint64_t most = (uint64_t)1 << 30, gap = 2 << 20;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_STACK, &limit);
    return getauxval(AT_RANDOM) - address < (limit.rlim_cur < most ? limit.rlim_cur : most) + gap;
}

static size_t island_span(const uint8_t *island, uintptr_t *start)
{
    uintptr_t page = getauxval(AT_PAGESZ);
    *start = (uintptr_t)island & ~(page - 1);
    return ((uintptr_t)island + ISLAND_SIZE - *start + page - 1) & ~(page - 1);
}

/* Writable memory for an island that begins in the `size` bytes from `lowest`, or NULL. */
static uint8_t *map_island(uintptr_t lowest, uintptr_t size)
{
    for (uintptr_t i = 0; i < PLACES_TO_TRY; i++) {
        uint8_t *island = (uint8_t *)(lowest + size / PLACES_TO_TRY * i);
        uintptr_t start;
        size_t span = island_span(island, &start);
        if (is_in_way_of_main_stack(start))
            continue;
        long got = syscall(SYS_mmap, start, span, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0L);
        if ((uintptr_t)got == start)
            return island;
        /* An old kernel takes the address for a hint. */
        if (got != -1)
            syscall(SYS_munmap, got, span);
    }
    return NULL;
}

static bool seal_island(uint8_t *island)
{
    uintptr_t start;
    size_t span = island_span(island, &start);
    __builtin___clear_cache((char *)island, (char *)island + ISLAND_SIZE);
    bool sealed = syscall(SYS_mprotect, start, span, PROT_READ | PROT_EXEC) == 0;
    if (!sealed)
        syscall(SYS_munmap, start, span);
    return sealed;
}

static bool write_code(uint8_t *code, uint64_t word)
{
    mp_edit edit = {0};
    mp_segment_at((uintptr_t)code, &edit.object);
    mp_edit_word(&edit, code, word);
    __builtin___clear_cache((char *)code, (char *)code + sizeof word);
    return mp_edit_end(&edit);
}

#ifdef __x86_64__

enum { JUMP = 0xe9, JUMP_SIZE = 5, SHORT_JUMP = 0xeb, SHORT_JUMP_SIZE = 2, SHORT_REACH = 127 };

static bool starts_with(const uint8_t *code, const char *bytes, size_t size)
{
    return memcmp(code, bytes, size) == 0;
}

/* mov offset(%rip), into %rax, %rcx, %rdx or %rbx. */
static bool loads_relative(const uint8_t *code)
{
    return starts_with(code, "\x48\x8b", 2) && (code[2] & 0xe7) == 0x05;
}

/* Of the instructions that functions begin with. 0 for any other, which may not bear moving. */
static size_t first_instruction_size(const uint8_t *code)
{
    bool is_wide = (code[0] & 0xfa) == 0x48;
    if ((code[0] & 0xf8) == 0x50) /* push */
        return 1;
    if (code[0] == 0x41 && (code[1] & 0xf8) == 0x50)
        return 2;
    if (is_wide && (code[1] == 0x85 || code[1] == 0x89) && code[2] >= 0xc0) /* test, mov */
        return 3;
    if (starts_with(code, "\xf3\x0f\x1e\xfa", 4) || starts_with(code, "\x48\x83\xec", 3))
        return 4; /* endbr64, sub from %rsp */
    return starts_with(code, "\x48\x81\xec", 3) || loads_relative(code) ? 7 : 0;
}

static uint8_t *put_far_jump(uint8_t *out, const void *target)
{
    return mempcpy(mempcpy(out, "\xff\x25\0\0\0\0", 6), &target, sizeof target);
}

static uint8_t *put_moved_instruction(uint8_t *out, const uint8_t *code, size_t size)
{
    if (!loads_relative(code))
        return mempcpy(out, code, size);
    int32_t offset;
    memcpy(&offset, code + 3, sizeof offset);
    const uint8_t *address = code + size + offset, number = code[2] >> 3;
    out = mempcpy(out, (uint8_t[]){0x48, 0xb8 + number}, 2); /* movabs, then a load through it */
    out = mempcpy(out, &address, sizeof address);
    return mempcpy(out, (uint8_t[]){0x48, 0x8b, (uint8_t)(number << 3 | number)}, 3);
}

/* What assemblers and linkers align code with, where there is room for a jump. */
static size_t filler_size(const uint8_t *code)
{
    static const struct {
        const char *bytes;
        size_t size;
    } fillers[] = {{"\x0f\x1f\x44\0\0", 5},
                   {"\x0f\x1f\x80\0\0\0\0", 7},
                   {"\x0f\x1f\x84\0\0\0\0\0", 8},
                   {"\xcc\xcc\xcc\xcc\xcc", 5}};
    size_t prefixes = 0;
    while (prefixes < 7 && (code[prefixes] == 0x66 || code[prefixes] == 0x2e))
        prefixes++;
    for (size_t i = 0; i < sizeof fillers / sizeof *fillers; i++)
        if (starts_with(code + prefixes, fillers[i].bytes, fillers[i].size))
            return prefixes + fillers[i].size;
    return 0;
}

/* Filler that never runs, within a short jump: before the function, or after a return or a jump. */
static uint8_t *find_dead_filler(uint8_t *function)
{
    enum { ALIGNMENT = 16, LONGEST_FILLER = 10 };
    bool begins_page = (uintptr_t)function % getauxval(AT_PAGESZ) < ALIGNMENT;
    for (size_t back = JUMP_SIZE; !begins_page && back < ALIGNMENT; back++) {
        /* A long gap has two fillers, of which the second may be too short. */
        size_t size = filler_size(function - back);
        if (size == back || (size >= LONGEST_FILLER && size < back))
            return function - back;
    }
    mp_frame_state state = {0};
    while (state.pc < SHORT_REACH) {
        int32_t distance;
        mp_flow flow = mp_follow_instruction(function + state.pc, &state, &distance);
        if (flow == MP_FLOW_STOP)
            break;
        if ((flow == MP_FLOW_JUMP || flow == MP_FLOW_LEAVE) && state.pc <= SHORT_REACH &&
            filler_size(function + state.pc))
            return function + state.pc;
    }
    return NULL;
}

static uint64_t with_jump(const uint8_t *code, const uint8_t *target)
{
    uint8_t bytes[sizeof(uint64_t)];
    int32_t distance = (int32_t)(target - (code + JUMP_SIZE));
    memcpy(bytes, code, sizeof bytes);
    bytes[0] = JUMP;
    memcpy(bytes + 1, &distance, sizeof distance);
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* For a jump of which only the first `size` bytes may be written. The bytes that follow become the
 * high part of its distance, and so say where the island must lie. */
static uint8_t *map_island_for(const uint8_t *jump, size_t size)
{
    uintptr_t end = (uintptr_t)jump + JUMP_SIZE;
    if (size >= JUMP_SIZE)
        return map_island(end - INT32_MAX, UINT32_MAX - 1);
    int32_t distance;
    memcpy(&distance, jump + 1, sizeof distance);
    int64_t choices = (int64_t)1 << 8 * (size - 1);
    return map_island(end + (uintptr_t)(distance & -choices), (uintptr_t)choices);
}

static bool build(trampoline *d, const void *hook)
{
    size_t size = first_instruction_size(d->function);
    bool needs_filler = size >= SHORT_JUMP_SIZE && size < JUMP_SIZE;
    uint8_t *filler = needs_filler ? find_dead_filler(d->function) : NULL;
    d->island = filler ? map_island_for(filler, JUMP_SIZE)
                : size ? map_island_for(d->function, size)
                       : NULL;
    if (!d->island)
        return false;
    put_far_jump(d->island, hook);
    put_far_jump(put_moved_instruction(d->island + RESUME_OFFSET, d->function, size),
                 d->function + size);
    if (!seal_island(d->island))
        return false;
    if (!filler) {
        d->jump_word = with_jump(d->function, d->island);
        return true;
    }
    uint8_t distance = (uint8_t)(filler - (d->function + SHORT_JUMP_SIZE));
    d->jump_word = (d->plain_word & ~(uint64_t)0xffff) | (uint64_t)distance << 8 | SHORT_JUMP;
    return write_code(filler, with_jump(filler, d->island));
}

#else

enum { REACH = (1 << 27) - (1 << 20) };

static uint32_t branch(const void *from, const void *to)
{
    return 0x14000000 | ((uint32_t)(((intptr_t)to - (intptr_t)from) / 4) & 0x3ffffff);
}

/* A hint, a store of a pair, a sum with a constant, or a move. */
static bool bears_moving(uint32_t instruction)
{
    return (instruction & 0xfffff01f) == 0xd503201f || (instruction & 0xfe400000) == 0xa8000000 ||
           (instruction & 0xbf800000) == 0x91000000 || (instruction & 0xffe0ffe0) == 0xaa0003e0;
}

static bool build(trampoline *d, const void *hook)
{
    const uint32_t *code = (const uint32_t *)d->function, first = *code;
    bool tests_for_zero = (first & 0x7e000000) == 0x34000000;
    if (!tests_for_zero && !bears_moving(first))
        return false;
    uintptr_t lowest = ((uintptr_t)code - REACH) & ~(uintptr_t)(ISLAND_SIZE - 1);
    if (!(d->island = map_island(lowest, 2 * (uintptr_t)REACH)))
        return false;
    uint32_t *out = (uint32_t *)d->island;
    out[0] = 0x58000050; /* ldr x16, the address below */
    out[1] = 0xd61f0200; /* br x16 */
    memcpy(out + 2, &hook, sizeof hook);
    out += RESUME_OFFSET / sizeof *out;
    /* A test's own reach is too short, so it goes two instructions on, and from there further. */
    out[0] = tests_for_zero ? (first & 0xff00001f) | 2 << 5 : first;
    out[1] = branch(out + 1, code + 1);
    if (tests_for_zero)
        out[2] = branch(out + 2, code + ((int32_t)(first << 8) >> 13));
    d->jump_word = (d->plain_word & ~(uint64_t)UINT32_MAX) | branch(code, d->island);
    return seal_island(d->island);
}

#endif

static trampoline *trampoline_of(const void *function)
{
    for (trampoline *d = trampolines; d < trampolines + trampoline_count; d++)
        if (d->function == function)
            return d;
    return NULL;
}

void *mp_trampoline_prepare(void *function, void *hook)
{
    enum { CACHE_LINE = 64 }; /* only within one is a store seen whole */
    trampoline *d = trampoline_of(function);
    if (!d && trampoline_count < MOST_TRAMPOLINES &&
        (uintptr_t)function % CACHE_LINE <= CACHE_LINE - sizeof(uint64_t)) {
        trampoline fresh = {.function = function};
        memcpy(&fresh.plain_word, function, sizeof fresh.plain_word);
        if (build(&fresh, hook))
            *(d = &trampolines[trampoline_count++]) = fresh;
    }
    return d ? d->island + RESUME_OFFSET : function;
}

void mp_trampolines_switch(bool on)
{
    for (trampoline *d = trampolines; d < trampolines + trampoline_count; d++) {
        /* A debugger may have set a breakpoint there. */
        const uint64_t *expected = on ? &d->plain_word : &d->jump_word;
        if (memcmp(d->function, expected, sizeof *expected) == 0 &&
            write_code(d->function, on ? d->jump_word : d->plain_word))
            d->is_on = on;
    }
}

bool mp_has_trampoline(const void *function)
{
    const trampoline *d = trampoline_of(function);
    return d && d->is_on;
}
