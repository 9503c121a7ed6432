#include "lib/report/html/digest.h"

enum { MOST_IN_SET = 120000, MOST_STEPS = 400000 };

typedef struct {
    mp_digest *digest;
    const mp_history *history;
    const mp_names *names;
    const mp_weights *weights;
    double least;
    /* For each named stack: the innermost part that is kept, as a named stack and in the digest. */
    mp_pair *kept;
    uint32_t *cells; /* for each cell of the history */
} digester;

static uint32_t intern(mp_digest *digest, mp_pair_set *set, uint32_t first, uint32_t second)
{
    uint64_t key = mp_map_key(first, second);
    const mp_map_slot *known = mp_map_get(&set->index, key);
    if (known)
        return known->value - 1;
    mp_pair *pair = MP_APPEND(set->pairs);
    if (!pair || !mp_map_put(&set->index, (mp_map_slot){key, (uint32_t)set->pairs.count, 0})) {
        digest->status = MP_NOMEM;
        return 0;
    }
    *pair = (mp_pair){first, second};
    if (set->pairs.count > MOST_IN_SET)
        digest->status = MP_LIMIT;
    return (uint32_t)set->pairs.count - 1;
}

static uint32_t call(mp_digest *digest, uint32_t parent, uint32_t frame)
{
    return intern(digest, &digest->stacks, parent, intern(digest, &digest->frames, frame, 0));
}

static void keep_stacks(digester *work)
{
    mp_digest *digest = work->digest;
    call(digest, MP_POOLED, 0);
    for (uint32_t id = 1; id < mp_names_stack_count(work->names) && digest->status == MP_OK; id++) {
        const mp_named_stack *stack = mp_names_stack(work->names, id);
        work->kept[id] = work->kept[stack->parent];
        if (work->weights->stacks[id] > 0 && work->weights->stacks[id] >= work->least)
            work->kept[id] = (mp_pair){id, call(digest, work->kept[id].second, stack->frame)};
    }
}

static uint32_t find_site(digester *work, uint32_t named)
{
    mp_digest *digest = work->digest;
    mp_pair kept = work->kept[named];
    uint32_t stack = named ? kept.second : call(digest, 0, 0);
    uint32_t headline = mp_names_stack(work->names, named)->headline;
    if (kept.first != named) {
        digest->pruned = true;
        stack = call(digest, stack, MP_POOLED);
        bool shown = kept.first && mp_names_stack(work->names, kept.first)->headline == headline;
        if (!shown && work->weights->headlines[headline] >= work->least)
            stack = call(digest, stack, headline);
        else if (!shown)
            headline = MP_POOLED;
    }
    return intern(digest, &digest->sites, stack, intern(digest, &digest->frames, headline, 0));
}

static uint32_t find_thread(digester *work, uint32_t thread)
{
    mp_digest *digest = work->digest;
    uint32_t process = work->history->threads.items[thread].process;
    if (work->weights->processes[process] < work->least)
        process = MP_POOLED;
    if (work->weights->threads[thread] < work->least) {
        thread = MP_POOLED;
        digest->pruned = true;
    }
    return intern(digest, &digest->threads, thread, intern(digest, &digest->processes, process, 0));
}

static void merge_cells(digester *work)
{
    mp_digest *digest = work->digest;
    for (size_t i = 0; i < work->history->cells.count && digest->status == MP_OK; i++) {
        mp_history_cell cell = work->history->cells.items[i];
        uint32_t thread = find_thread(work, cell.thread);
        work->cells[i] =
            intern(digest, &digest->cells, thread * 2 + cell.unseen, find_site(work, cell.stack));
    }
}

static void merge_steps(digester *work)
{
    mp_digest *digest = work->digest;
    mp_map index = {0};
    for (size_t i = 0; i < work->history->steps.count && digest->status == MP_OK; i++) {
        mp_history_step step = work->history->steps.items[i];
        step.cell = work->cells[step.cell];
        uint64_t key =
            mp_map_key(step.cell, (uint32_t)(step.layer << 16 | step.born << 8 | step.slice));
        const mp_map_slot *known = mp_map_get(&index, key);
        if (known) {
            digest->steps.items[known->value - 1].bytes += step.bytes;
            digest->steps.items[known->value - 1].blocks += step.blocks;
            digest->steps.items[known->value - 1].variance += step.variance;
        } else if (digest->steps.count == MOST_STEPS) {
            digest->status = MP_LIMIT;
        } else if (MP_APPEND(digest->steps) &&
                   mp_map_put(&index, (mp_map_slot){key, (uint32_t)digest->steps.count, 0})) {
            digest->steps.items[digest->steps.count - 1] = step;
        } else {
            digest->status = MP_NOMEM;
        }
    }
    mp_map_clear(NULL, &index);
}

mp_status mp_digest_make(mp_digest *digest, const mp_report *report, const mp_weights *weights,
                         double least)
{
    *digest = (mp_digest){.status = MP_NOMEM};
    digester work = {.digest = digest,
                     .history = report->history,
                     .names = report->names,
                     .weights = weights,
                     .least = least,
                     .kept = calloc(mp_names_stack_count(report->names), sizeof *work.kept),
                     .cells = calloc(report->history->cells.count + 1, sizeof *work.cells)};
    if (work.kept && work.cells) {
        digest->status = MP_OK;
        keep_stacks(&work);
        merge_cells(&work);
        merge_steps(&work);
    }
    free(work.kept);
    free(work.cells);
    return digest->status;
}

void mp_digest_free(mp_digest *digest)
{
    mp_pair_set *sets[] = {&digest->frames,    &digest->stacks,  &digest->sites,
                           &digest->processes, &digest->threads, &digest->cells};
    for (size_t i = 0; i < sizeof sets / sizeof(mp_pair_set *); i++) {
        free(sets[i]->pairs.items);
        mp_map_clear(NULL, &sets[i]->index);
    }
    free(digest->steps.items);
}
