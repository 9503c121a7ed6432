#include "lib/edit/compact/compact.h"

#include "lib/edit/compact/history.h"
#include "libfmt/memory_file.h"

enum {
    /* A total takes about 8 bytes, and there are three kinds. */
    BUDGET_PER_TOTAL = 96,
    MOST_TOTALS = 1 << 18,
    LEAST_INTERVAL = 64
};

typedef struct {
    mp_compactor *compactor;
    const mp_compaction_input *input;
    uint64_t shift;
    uint32_t serial; /* the other output has the other parity */
    mp_rewriter *to;
    mp_buffer *bytes;
    mp_draft draft;
    size_t blocks; /* that the latest try wrote */
    mp_status status;
} compaction;

static size_t most_totals(const compaction *c)
{
    return (size_t)MP_LOWER(c->input->budget / BUDGET_PER_TOTAL, MOST_TOTALS) >>
           (c->compactor->thrift == MP_THRIFT_PAST ? 2 : 0);
}

/* Blocks that compress to nothing still take memory, at each compaction. */
static uint64_t cost_of(const compaction *c)
{
    return MP_HIGHER(c->bytes->count, c->blocks);
}

/* True if it fits, or has failed. */
static bool try_to_write(compaction *c)
{
    mp_compactor *compactor = c->compactor;
    mp_history_detail detail = {most_totals(c), compactor->rounds_ages, compactor->interval,
                                MP_HIGHER(compactor->interval, compactor->highest_interval),
                                compactor->summed + c->draft.newly_summed};
    mp_sink sink = mp_memory_sink(c->bytes);
    mp_rewriter_close(c->to);
    c->bytes->count = 0;
    compactor->serial = c->serial += 2;
    mp_rewriter_open(c->to, c->input->sources, c->serial, c->shift, compactor->codec, &sink);
    if (mp_rewriter_status(c->to) == MP_OK)
        c->blocks = mp_history_write(&c->draft, &detail, c->to);
    c->status = mp_rewriter_status(c->to);
    return c->status != MP_OK || cost_of(c) <= c->input->budget;
}

static uint64_t bytes_of_blocks(const mp_draft *draft)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < draft->streams.count; i++) {
        const mp_draft_blocks *blocks = &draft->streams.items[i].blocks;
        for (const mp_draft_block *at = blocks->items; at < blocks->items + blocks->count; at++)
            bytes += at->weight ? at->weight : at->size;
    }
    return bytes;
}

/* The size falls more slowly than the count of blocks, so this takes a few tries. Beyond a point,
 * other things are what fills the budget. */
static bool thin_until_it_fits(compaction *c, size_t fewest_blocks)
{
    uint64_t *interval = &c->compactor->interval, bytes = bytes_of_blocks(&c->draft);
    for (uint64_t most = MP_HIGHER(bytes / fewest_blocks, 1); *interval < most;) {
        double excess = (double)cost_of(c) / (double)c->input->budget;
        uint64_t mean = MP_LOWER(bytes / (c->blocks + 1), 8 * (*interval + LEAST_INTERVAL));
        *interval = (uint64_t)((double)MP_HIGHER(*interval, mean) * excess * 1.25) + LEAST_INTERVAL;
        *interval = MP_LOWER(*interval, most);
        if (try_to_write(c))
            return true;
    }
    return false;
}

static bool fits_at_this_thrift(compaction *c)
{
    enum { FEWEST_BLOCKS = 2048, FEWEST_BLOCKS_AT_LAST = 16 };
    mp_compactor *compactor = c->compactor;
    if (try_to_write(c))
        return true;
    if (compactor->thrift == MP_THRIFT_NONE)
        return false;
    if (!compactor->rounds_ages) {
        compactor->rounds_ages = true;
        if (try_to_write(c))
            return true;
    }
    uint64_t before = compactor->interval;
    bool is_last = compactor->thrift == MP_THRIFT_PAST;
    if (thin_until_it_fits(c, is_last ? FEWEST_BLOCKS_AT_LAST : FEWEST_BLOCKS) || is_last)
        return true;
    compactor->interval = before;
    return false;
}

/* A heap that has shrunk gets its detail back, for the blocks that are yet to come. */
static void relax(mp_compactor *compactor, uint64_t budget)
{
    if (compactor->size > budget / 2)
        return;
    if (compactor->thrift == MP_THRIFT_PAST && compactor->size < budget / 4)
        compactor->thrift = MP_THRIFT_ENDED;
    compactor->interval = compactor->interval / 2 < LEAST_INTERVAL ? 0 : compactor->interval / 2;
}

mp_status mp_compact(mp_compactor *compactor, mp_compaction_input *input, uint64_t shift,
                     mp_rewriter *to, mp_buffer *bytes)
{
    compaction c = {compactor, input, shift, compactor->serial + 1, to, bytes, {0}, 0, MP_OK};
    mp_plan plan;
    *to = (mp_rewriter){0};
    relax(compactor, input->budget);
    for (c.status = mp_plan_read(&plan, input); c.status == MP_OK; compactor->thrift++) {
        mp_draft_free(&c.draft);
        c.status = mp_plan_choose(&plan, compactor->thrift);
        if (c.status == MP_OK)
            c.status = mp_draft_read(&c.draft, &plan, most_totals(&c) / 2);
        if (c.status != MP_OK || fits_at_this_thrift(&c))
            break;
    }
    compactor->highest_interval = MP_HIGHER(compactor->highest_interval, compactor->interval);
    compactor->summed += c.draft.newly_summed;
    compactor->size = cost_of(&c);
    input->until = plan.input.until;
    mp_draft_free(&c.draft);
    mp_plan_free(&plan);
    return c.status;
}
