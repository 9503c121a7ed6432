#include "lib/edit/compact/compact.h"

#include "lib/edit/compact/history.h"
#include "lib/edit/compact/thin.h"
#include "libfmt/memory_file.h"

enum {
    /* A total takes about 8 bytes, and there are three kinds. */
    BUDGET_PER_TOTAL = 96,
    MOST_TOTALS = 1 << 18,
    /* Blocks may compress to nothing, but each takes time and memory at every compaction. */
    BUDGET_PER_BLOCK = 4,
    LEAST_BLOCKS_IN_MEMORY = 400000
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
    return c->status != MP_OK || c->bytes->count <= c->input->budget;
}

/* The size falls more slowly than the count of blocks, so this may take a few tries. Beyond a
 * point, other things are what fills the budget. */
static bool thin_until_it_fits(compaction *c, const mp_thin_census *census, uint64_t fewest)
{
    uint64_t *interval = &c->compactor->interval;
    for (uint64_t most = c->blocks; most > fewest;) {
        double share = 0.8 * (double)c->input->budget / (double)c->bytes->count;
        most = MP_HIGHER((uint64_t)((double)MP_LOWER(most, c->blocks) * share), fewest);
        *interval = MP_HIGHER(*interval, mp_thin_interval(census, most));
        if (try_to_write(c))
            return true;
    }
    return false;
}

static bool fits_at_this_thrift(compaction *c)
{
    enum { FEWEST_BLOCKS = 2048, FEWEST_BLOCKS_AT_LAST = 16 };
    mp_compactor *compactor = c->compactor;
    mp_thin_census census = {0};
    for (size_t i = 0; i < c->draft.streams.count; i++)
        mp_thin_count(&census, &c->draft.streams.items[i].blocks);
    uint64_t least = mp_thin_interval(&census, c->input->budget / BUDGET_PER_BLOCK);
    least = MP_HIGHER(least, c->draft.interval);
    if (compactor->thrift == MP_THRIFT_NONE && c->draft.has_ended_streams)
        return !least && try_to_write(c);
    uint64_t before = compactor->interval;
    compactor->interval = MP_HIGHER(before, least);
    compactor->rounds_ages |= compactor->interval != 0;
    if (try_to_write(c))
        return true;
    if (!compactor->rounds_ages) {
        compactor->rounds_ages = true;
        if (try_to_write(c))
            return true;
    }
    bool is_last = compactor->thrift == MP_THRIFT_PAST;
    if (thin_until_it_fits(c, &census, is_last ? FEWEST_BLOCKS_AT_LAST : FEWEST_BLOCKS) || is_last)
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
    compactor->interval = compactor->size < budget / 8 ? 0 : compactor->interval / 2;
}

mp_status mp_compact(mp_compactor *compactor, const mp_compaction_input *input, uint64_t shift,
                     mp_rewriter *to, mp_buffer *bytes)
{
    compaction c = {compactor, input, shift, compactor->serial + 1, to, bytes, {0}, 0, MP_OK};
    mp_plan plan;
    *to = (mp_rewriter){0};
    uint64_t most_blocks = MP_HIGHER(2 * input->budget / BUDGET_PER_BLOCK, LEAST_BLOCKS_IN_MEMORY);
    relax(compactor, input->budget);
    for (c.status = mp_plan_read(&plan, input); c.status == MP_OK; compactor->thrift++) {
        mp_draft_free(&c.draft);
        c.status = mp_plan_choose(&plan, compactor->thrift);
        if (c.status == MP_OK)
            c.status = mp_draft_read(&c.draft, &plan, most_totals(&c) / 2,
                                     (size_t)MP_LOWER(most_blocks, INT32_MAX / 2));
        if (c.status != MP_OK || fits_at_this_thrift(&c))
            break;
    }
    compactor->highest_interval = MP_HIGHER(compactor->highest_interval, compactor->interval);
    compactor->summed += c.draft.newly_summed;
    compactor->size = bytes->count;
    mp_draft_free(&c.draft);
    mp_plan_free(&plan);
    return c.status;
}
