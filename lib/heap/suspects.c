#include "lib/heap/suspects.h"

#include <stdlib.h>

enum {
    MANY_CALLERS = 3,
    MOST_LINES = 2, /* on which a wrapper allocates */
    MANY_SIZES = 3,
    MANY_PATHS = 1000,
    MANY_PATHS_WITHOUT_LINE = 100, /* such a function is seldom the reader's own */
    GATEWAY_PART = 3               /* it holds at least 1 / this of the peak */
};

/* What the stacks that end in a function show of it. */
typedef struct {
    uint32_t callers[MANY_CALLERS], lines[MOST_LINES + 1];
    uint64_t size_classes; /* a bit for each power of two that is some path's mean size */
    bool does_more;        /* than call an allocator */
} conduct;

/* What a line holds at the peak through libraries. Paths are counted for each stream apart. */
typedef struct {
    uint64_t bytes;
    uint32_t stream, paths, most_paths;
} traffic;

typedef struct {
    mp_names *names;
    const mp_ledger *ledger;
    uint64_t *size_classes; /* by named stack; 0 for one that is no site */
    conduct *functions;     /* by frame */
    traffic *lines;         /* by frame */
} inquiry;

enum { IS_SITE = 1 }; /* in size_classes, whose other bits are sizes */

static void note_traffic(inquiry *all, const mp_site *site, uint32_t frame)
{
    uint64_t bytes = mp_site_at_peak(all->ledger, site).bytes;
    if (!bytes || site->memory != MP_MEMORY_HEAP || mp_site_is_unseen(site))
        return;
    traffic *line = &all->lines[mp_names_frame(all->names, frame)->same_line];
    line->bytes += bytes;
    line->paths = line->stream == site->stream ? line->paths + 1 : 1;
    line->stream = site->stream;
    line->most_paths = MP_HIGHER(line->most_paths, line->paths);
}

static void note_sites(inquiry *all, const uint32_t *stacks)
{
    const mp_named_stack *named = mp_names_stack(all->names, 0);
    for (size_t i = 1; i < all->ledger->sites.count; i++) {
        const mp_site *site = &all->ledger->sites.items[i];
        uint32_t stack = stacks ? stacks[i] : site->tag;
        mp_amount sum = mp_site_sum(all->ledger, site, MP_SUM_ALLOCATED);
        uint64_t blocks = sum.blocks / MP_ONE_BLOCK, size = blocks ? sum.bytes / blocks : 0;
        all->size_classes[stack] |=
            IS_SITE | (size ? UINT64_C(1) << (63 - __builtin_clzll(size)) : 0);
        if (named[stack].suspects.inner && !named[stack].has_python)
            note_traffic(all, site, named[stack].suspects.frames[0]);
    }
}

/* A set has 0 in its free places, and takes no more once it is full. */
static void add_to_set(uint32_t *set, size_t size, uint32_t id)
{
    size_t i = 0;
    while (i < size && set[i] && set[i] != id)
        i++;
    if (i < size)
        set[i] = id;
}

static bool has_trait(const inquiry *all, uint32_t frame, mp_trait trait)
{
    return mp_names_facts(all->names, frame)->traits & trait;
}

/* Looks at the suspect that is `level` calls out, if all those inside it are wrappers. */
static void note_conduct(inquiry *all, uint32_t stack, size_t level)
{
    const mp_suspects *suspects = &mp_names_stack(all->names, stack)->suspects;
    const uint32_t *frames = suspects->frames;
    size_t at = 0;
    while (at < level && mp_names_facts(all->names, frames[at])->excuse == MP_EXCUSE_WRAPPER)
        at++;
    const mp_named_frame *frame = mp_names_frame(all->names, frames[at]);
    conduct *its = &all->functions[frame->same_function];
    uint32_t caller = frames[at + 1];
    /* An arena's `grow` has one caller, its `take`, which has the many. */
    if (at + 2 < MP_SUSPECTS && frames[at + 2] && has_trait(all, frames[at], MP_TRAIT_ALLOCATES) &&
        has_trait(all, caller, MP_TRAIT_ALLOCATES))
        caller = frames[at + 2];
    add_to_set(its->callers, MANY_CALLERS, mp_names_frame(all->names, caller)->same_function);
    add_to_set(its->lines, MOST_LINES + 1, frame->line ? frame->same_line : frames[at]);
    its->size_classes |= all->size_classes[stack];
    its->does_more |= suspects->is_indirect;
}

static bool acts_as_wrapper(const inquiry *all, uint32_t frame)
{
    const conduct *its = &all->functions[mp_names_frame(all->names, frame)->same_function];
    if (!its->callers[MANY_CALLERS - 1])
        return false;
    return has_trait(all, frame, MP_TRAIT_ALLOCATES) ||
           (!its->does_more && !its->lines[MOST_LINES] &&
            __builtin_popcountll(its->size_classes & ~(uint64_t)IS_SITE) >= MANY_SIZES);
}

static bool acts_as_gateway(const inquiry *all, uint32_t frame)
{
    const mp_named_frame *named = mp_names_frame(all->names, frame);
    const traffic *line = &all->lines[named->same_line];
    return line->most_paths >= (named->line ? MANY_PATHS : MANY_PATHS_WITHOUT_LINE) &&
           line->bytes >= mp_level_hooked_peak(&all->ledger->levels[MP_MEMORY_HEAP]) / GATEWAY_PART;
}

static void excuse_all(inquiry *all, bool (*acts)(const inquiry *, uint32_t), mp_excuse excuse)
{
    uint32_t count = mp_names_frame_count(all->names);
    for (uint32_t frame = 1; frame < count; frame++)
        if (acts(all, frame) && !has_trait(all, frame, MP_TRAIT_CLAIMED))
            mp_names_excuse(all->names, frame, excuse);
}

bool mp_excuse_suspects(mp_names *names, const mp_ledger *ledger, const uint32_t *stacks)
{
    uint32_t frame_count = mp_names_frame_count(names), stack_count = mp_names_stack_count(names);
    inquiry all = {names, ledger, calloc(stack_count, sizeof *all.size_classes),
                   calloc(frame_count, sizeof *all.functions),
                   calloc(frame_count, sizeof *all.lines)};
    bool ok = all.size_classes && all.functions && all.lines;
    if (ok) {
        note_sites(&all, stacks);
        for (size_t level = 0; level + 1 < MP_SUSPECTS; level++) {
            for (uint32_t stack = 1; stack < stack_count; stack++)
                if (all.size_classes[stack])
                    note_conduct(&all, stack, level);
            excuse_all(&all, acts_as_wrapper, MP_EXCUSE_WRAPPER);
        }
        excuse_all(&all, acts_as_gateway, MP_EXCUSE_GATEWAY);
        mp_names_update_headlines(names);
    }
    free(all.size_classes);
    free(all.functions);
    free(all.lines);
    return ok;
}
