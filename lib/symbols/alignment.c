#include "lib/symbols/alignment.h"

#include "lib/base/map.h"

#include <stdlib.h>

/* A pair is worth more than one new shift, and less than two unless its lines allocate alike. */
static const double pair_score = 3, likeness_score = 1.5, shift_cost = 2;

enum { MOST_CELLS = 1 << 22 };

typedef MP_VECTOR(mp_code_line *) line_list;

/* The best alignment that ends in these two lines. Chain 0 is the empty one. */
typedef struct {
    mp_code_line *before, *after;
    double score;
    uint32_t rest;
} chain;

typedef struct {
    MP_VECTOR(chain) chains;
    mp_map by_shift; /* the latest chain with each shift */
} aligner;

/* 1 for equal amounts, and next to nothing where one is twice the other. */
static double closeness(double a, double b)
{
    double ratio = a > 0 && b > 0 ? MP_LOWER(a, b) / MP_HIGHER(a, b) : 0;
    return ratio * ratio * ratio * ratio;
}

/* Equal totals need no equal sizes: one sampled object can stand for hundreds of blocks. */
static double worth(const mp_code_line *a, const mp_code_line *b)
{
    const double in_total = closeness(a->bytes, b->bytes);
    const double in_size = closeness(a->bytes * b->blocks, b->bytes * a->blocks);
    return pair_score + likeness_score * (in_total + MP_HIGHER(in_total, in_size));
}

/* `best` is the best chain above both lines. Gives 0 if there is no memory. */
static uint32_t add_chain(aligner *all, mp_code_line *before, mp_code_line *after, uint32_t best)
{
    uint64_t shift = (uint64_t)after->number - before->number;
    chain made = {before, after, all->chains.items[best].score - shift_cost, best};
    const mp_map_slot *known = mp_map_get(&all->by_shift, shift);
    uint32_t alike = known ? known->value : 0;
    if ((known || !shift) && all->chains.items[alike].score >= made.score) {
        made.score = all->chains.items[alike].score;
        made.rest = alike;
    }
    made.score += worth(before, after);
    uint32_t id = (uint32_t)all->chains.count;
    if (!MP_APPEND(all->chains) || !mp_map_put(&all->by_shift, (mp_map_slot){shift, id, 0}))
        return 0;
    all->chains.items[id] = made;
    return id;
}

static uint32_t better(const aligner *all, uint32_t a, uint32_t b)
{
    return all->chains.items[b].score > all->chains.items[a].score ? b : a;
}

static bool align(const line_list *before, const line_list *after)
{
    if (!before->count || after->count > MOST_CELLS / before->count)
        return true;
    aligner all = {0};
    uint32_t *best = calloc(after->count + 1, sizeof *best); /* for each count of later lines */
    bool ok = best && MP_APPEND(all.chains);
    for (size_t i = 0; ok && i < before->count; i++) {
        for (uint32_t j = 0, diagonal = 0; ok && j < after->count; j++) {
            uint32_t made = 0, above = best[j + 1];
            if (before->items[i]->function == after->items[j]->function) {
                made = add_chain(&all, before->items[i], after->items[j], diagonal);
                ok = made != 0;
            }
            best[j + 1] = better(&all, better(&all, above, best[j]), made);
            diagonal = above;
        }
    }
    for (uint32_t id = ok ? best[after->count] : 0; id; id = all.chains.items[id].rest) {
        const chain *pair = &all.chains.items[id];
        pair->before->partner = pair->after;
        pair->after->partner = pair->before;
    }
    free(best);
    free(all.chains.items);
    mp_map_clear(NULL, &all.by_shift);
    return ok;
}

/* Lists the lines of a function, or of all if it is NULL; but none if one of them has a partner. */
static void choose(mp_code_lines lines, const char *function, line_list *chosen)
{
    chosen->count = 0;
    for (mp_code_line *line = lines.items; line < lines.items + lines.count; line++) {
        if (function && line->function != function)
            continue;
        if (line->partner) {
            chosen->count = 0;
            return;
        }
        chosen->items[chosen->count++] = line;
    }
}

bool mp_align_lines(mp_code_lines before, mp_code_lines after)
{
    line_list earlier = {0}, later = {0};
    bool ok = MP_EXTEND(earlier, before.count) && MP_EXTEND(later, after.count);
    for (size_t i = 0; ok && i <= before.count; i++) {
        if (i && before.items[i - 1].partner)
            continue;
        const char *function = i ? before.items[i - 1].function : NULL;
        choose(before, function, &earlier);
        choose(after, function, &later);
        ok = align(&earlier, &later);
    }
    free(earlier.items);
    free(later.items);
    return ok;
}
