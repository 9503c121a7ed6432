/* A cell weighs the sum of its shares: of the bytes and of the blocks, in each measure, over the
 * whole run and in each slice. So a small leak outlasts pruning beside heavy churn, and so does
 * whatever ran in a quiet second. */
#include "lib/report/html/weights.h"

#include <string.h>

typedef struct {
    double bytes, blocks;
} pair;

static double magnitude(uint64_t change)
{
    return (double)(change >> 63 ? -change : change);
}

static double share(pair part, pair whole)
{
    return (part.bytes > 0 ? part.bytes / whole.bytes : 0) +
           (part.blocks > 0 ? part.blocks / whole.blocks : 0);
}

static pair size_of(const mp_history_step *step)
{
    return (pair){magnitude(step->bytes), magnitude(step->blocks)};
}

static void add(pair *sum, pair part)
{
    sum->bytes += part.bytes;
    sum->blocks += part.blocks;
}

static void add_shares_of_slices(double *cells, const mp_history *history)
{
    pair wholes[MP_MOST_LAYERS][MP_MOST_SLICES] = {0};
    const mp_history_step *steps = history->steps.items;
    for (size_t i = 0; i < history->steps.count; i++)
        add(&wholes[steps[i].layer][steps[i].slice], size_of(&steps[i]));
    for (size_t i = 0; i < history->steps.count; i++)
        cells[steps[i].cell] +=
            share(size_of(&steps[i]), wholes[steps[i].layer][steps[i].slice]) / history->slices;
}

/* `sums` has room for every cell. */
static void add_shares_of_run(double *cells, mp_history_step *sums, const mp_history *history,
                              unsigned index)
{
    const mp_layer *layer = &history->layers[index];
    unsigned last = layer->has_levels ? 0 : history->slices;
    for (unsigned slice = 0; layer->has_levels && slice < history->slices; slice++)
        if (layer->levels[slice] > layer->levels[last])
            last = slice;
    memset(sums, 0, history->cells.count * sizeof *sums);
    for (size_t i = 0; i < history->steps.count; i++) {
        const mp_history_step *step = &history->steps.items[i];
        if (step->layer == index && step->slice <= last) {
            sums[step->cell].bytes += step->bytes;
            sums[step->cell].blocks += step->blocks;
        }
    }
    pair whole = {0};
    for (size_t i = 0; i < history->cells.count; i++)
        add(&whole, size_of(&sums[i]));
    for (size_t i = 0; i < history->cells.count; i++)
        cells[i] += share(size_of(&sums[i]), whole);
}

static void spread(mp_weights *weights, const double *cells, const mp_history *history,
                   const mp_names *names)
{
    for (size_t i = 0; i < history->cells.count; i++) {
        mp_history_cell cell = history->cells.items[i];
        weights->stacks[cell.stack] += cells[i];
        weights->headlines[mp_names_stack(names, cell.stack)->headline] += cells[i];
        weights->threads[cell.thread] += cells[i];
        weights->processes[history->threads.items[cell.thread].process] += cells[i];
        weights->total += cells[i];
    }
    for (uint32_t stack = mp_names_stack_count(names) - 1; stack; stack--)
        weights->stacks[mp_names_stack(names, stack)->parent] += weights->stacks[stack];
}

bool mp_weights_find(mp_weights *weights, const mp_history *history, const mp_names *names)
{
    *weights = (mp_weights){.stacks = calloc(mp_names_stack_count(names), sizeof(double)),
                            .headlines = calloc(mp_names_frame_count(names), sizeof(double)),
                            .threads = calloc(history->threads.count + 1, sizeof(double)),
                            .processes = calloc(history->processes.count + 1, sizeof(double))};
    double *cells = calloc(history->cells.count + 1, sizeof *cells);
    mp_history_step *sums = calloc(history->cells.count + 1, sizeof *sums);
    bool ok = cells && sums && weights->stacks && weights->headlines && weights->threads &&
              weights->processes;
    if (ok) {
        add_shares_of_slices(cells, history);
        for (unsigned layer = 0; layer < history->layer_count; layer++)
            add_shares_of_run(cells, sums, history, layer);
        spread(weights, cells, history, names);
    }
    free(cells);
    free(sums);
    return ok;
}

void mp_weights_free(mp_weights *weights)
{
    free(weights->stacks);
    free(weights->headlines);
    free(weights->threads);
    free(weights->processes);
}
