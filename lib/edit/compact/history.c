#include "lib/edit/compact/history.h"

#include "lib/base/hash.h"
#include "lib/edit/compact/thin.h"
#include "lib/edit/compact/totals.h"

#include <errno.h>
#include <stdio.h>

typedef struct {
    uint64_t address;
    uint32_t died;
    bool of_pool;
} block_end;

typedef struct {
    const mp_draft *draft;
    const mp_history_detail *detail;
    mp_rewriter *to;
    mp_drafted_totals totals;
    mp_map addresses; /* of the blocks so far, if any stream names some */
    bool lists_addresses;
    size_t blocks_written;

    /* Of the stream that is being written. */
    const mp_draft_stream *drafted;
    mp_rewritten *stream;
    mp_draft_blocks blocks;
    MP_VECTOR(block_end) ends;
    size_t next_total, next_block, next_end, next_step;
} historian;

static bool has_memory(historian *h, bool has)
{
    if (!has)
        mp_output_fail(&h->to->output, MP_NOMEM, ENOMEM);
    return has;
}

/* Blocks that are alike and follow each other compress to almost nothing. */
static int by_birth(const void *left, const void *right)
{
    const mp_draft_block *a = left, *b = right;
    if (a->born != b->born || a->site != b->site)
        return MP_ORDER(mp_map_key(a->born, a->site), mp_map_key(b->born, b->site));
    if (a->birth != b->birth)
        return MP_ORDER(a->birth, b->birth);
    return a->size != b->size ? MP_ORDER(a->size, b->size) : MP_ORDER(a->address, b->address);
}

static int by_death(const void *left, const void *right)
{
    const block_end *a = left, *b = right;
    return a->died != b->died ? MP_ORDER(a->died, b->died) : MP_ORDER(a->address, b->address);
}

static bool choose_blocks(historian *h)
{
    const mp_plan *plan = h->draft->plan;
    uint64_t seed = mp_digest_next(h->drafted->source->header.id, plan->input.until);
    h->blocks.count = 0;
    bool ok = mp_thin(&h->drafted->blocks, h->detail->interval, seed, &h->blocks);
    size_t count = h->ends.count = 0;
    for (size_t i = 0; ok && i < h->blocks.count; i++) {
        mp_draft_block block = h->blocks.items[i];
        uint16_t function = h->draft->sites.items[block.site].function;
        block_end end = {block.address, block.died,
                         function == MP_CALL_POOL_ALLOC || function == MP_CALL_POOL_FREE};
        /* Parents come first, so what is not listed yet was not inherited. */
        if (block.died != MP_NEVER &&
            (!block.is_release || mp_map_get(&h->addresses, block.address)))
            ok = MP_PUSH(NULL, h->ends, end);
        if (h->detail->rounds_ages && block.birth > plan->origin)
            block.birth -= (block.birth - plan->origin) % plan->interval;
        if (!block.is_release)
            h->blocks.items[count++] = block;
    }
    h->blocks.count = count;
    for (size_t i = 0; ok && h->lists_addresses && i < count; i++)
        ok = mp_map_put(&h->addresses, (mp_map_slot){h->blocks.items[i].address, 1, 0});
    MP_SORT(h->blocks, by_birth);
    MP_SORT(h->ends, by_death);
    h->blocks_written += count;
    return has_memory(h, ok);
}

static void write_at(historian *h, uint64_t time, mp_event event)
{
    event.time = time;
    mp_rewriter_event(h->to, h->stream, event);
}

static void write_steps(historian *h, uint32_t moment, mp_phase phase, uint64_t time)
{
    for (size_t i = h->next_step; i < h->drafted->steps.count; i++) {
        const mp_draft_step *step = &h->drafted->steps.items[i];
        if (step->moment != moment)
            break;
        if (step->phase == phase && (step->event.type != MP_EVENT_UNREACHED ||
                                     mp_map_get(&h->addresses, step->event.address)))
            write_at(h, phase == MP_PHASE_CONTEXT ? MP_LOWER(step->event.time, time) : time,
                     step->event);
    }
}

static void write_totals(historian *h, uint32_t moment, bool falls, uint64_t time)
{
    for (; h->next_total < h->totals.count; h->next_total++) {
        const mp_drafted_total *total = &h->totals.items[h->next_total];
        if (&h->draft->streams.items[total->site.stream] != h->drafted || total->moment != moment ||
            total->falls != falls)
            break;
        write_at(h, time, mp_drafted_total_event(total));
    }
}

static void write_ends(historian *h, uint32_t moment, uint64_t time)
{
    for (; h->next_end < h->ends.count && h->ends.items[h->next_end].died == moment;
         h->next_end++) {
        const block_end *end = &h->ends.items[h->next_end];
        write_at(h, time,
                 (mp_event){.address = end->address,
                            .type = MP_EVENT_FREE,
                            .kind = end->of_pool ? MP_CALL_POOL_FREE : MP_CALL_FREE});
    }
}

static void write_births(historian *h, uint32_t moment, uint64_t time)
{
    uint64_t now = MP_HIGHER(time, h->stream->earliest);
    for (; h->next_block < h->blocks.count && h->blocks.items[h->next_block].born == moment;
         h->next_block++) {
        const mp_draft_block *block = &h->blocks.items[h->next_block];
        const mp_draft_site *site = &h->draft->sites.items[block->site];
        write_at(h, time,
                 (mp_event){.address = block->address,
                            .size = block->size,
                            .weight = block->weight,
                            .value = now - MP_LOWER(block->birth, now),
                            .tid = site->tid,
                            .stack = site->stack,
                            .type = MP_EVENT_HELD,
                            .kind = (uint8_t)site->function});
    }
}

static void write_moment(historian *h, uint32_t index)
{
    const mp_plan *plan = h->draft->plan;
    const mp_kept_moment *moment = &plan->moments.items[index];
    uint64_t time = h->drafted->times[index];
    uint64_t early =
        MP_HIGHER(moment->time - 2 * plan->tick, index ? moment[-1].time + plan->tick : 0);
    write_steps(h, index, MP_PHASE_CONTEXT, MP_LOWER(early, time));
    write_steps(h, index, MP_PHASE_FALLS, MP_LOWER(early, time));
    write_steps(h, index, MP_PHASE_MAPPINGS, time);
    write_ends(h, index, time);
    write_totals(h, index, true, time);
    write_steps(h, index, MP_PHASE_CLAIMS, time);
    write_totals(h, index, false, time);
    write_births(h, index, time);
    write_steps(h, index, MP_PHASE_LAST, moment->time);
    while (h->next_step < h->drafted->steps.count &&
           h->drafted->steps.items[h->next_step].moment == index)
        h->next_step++;
}

static mp_rewritten *begin_stream(historian *h)
{
    char name[64];
    mp_stream_header header = h->drafted->source->header;
    header.start = h->drafted->start;
    header.sample_interval = MP_HIGHER(header.sample_interval, h->detail->stated_interval);
    if (h->drafted->input == SIZE_MAX) {
        snprintf(name, sizeof name, "[%zu ended process%s]", h->detail->summed,
                 h->detail->summed == 1 ? "" : "es");
        header.executable = name;
    }
    return mp_rewriter_begin(h->to, h->drafted->source, header);
}

static void write_stream(historian *h)
{
    const mp_plan *plan = h->draft->plan;
    if (!choose_blocks(h) || !(h->stream = begin_stream(h)))
        return;
    h->next_block = h->next_end = h->next_step = 0;
    write_at(
        h, 0,
        (mp_event){.size = plan->input.until - MP_LOWER(h->stream->earliest, plan->input.until),
                   .value = h->drafted->events,
                   .type = MP_EVENT_GAP,
                   .kind = MP_GAP_COMPACTED});
    for (uint32_t moment = 0; moment < plan->moments.count; moment++)
        write_moment(h, moment);
    /* The results of searches go with the blocks that they name. */
    if (h->drafted->input == SIZE_MAX)
        write_at(h, 0,
                 (mp_event){.value = MP_SKIPPED_UNKNOWN_BLOCKS,
                            .type = MP_EVENT_SEARCH,
                            .kind = MP_SEARCH_SKIPPED});
    mp_rewriter_flush(h->to);
    if (h->drafted->ending.time)
        mp_rewriter_end(h->to, h->stream, h->drafted->ending);
    uint64_t tick = h->drafted->source->header.tick;
    if (h->stream->earliest < plan->input.until)
        h->stream->earliest += (plan->input.until - h->stream->earliest + tick - 1) / tick * tick;
}

size_t mp_history_write(const mp_draft *draft, const mp_history_detail *detail, mp_rewriter *to)
{
    historian h = {.draft = draft, .detail = detail, .to = to};
    for (size_t i = 0; i < draft->streams.count; i++)
        h.lists_addresses |= draft->streams.items[i].names_blocks;
    has_memory(&h, mp_totals_of_draft(draft, detail->most_totals, detail->interval, &h.totals));
    for (size_t i = 0; i < draft->streams.count && mp_rewriter_status(to) == MP_OK; i++) {
        h.drafted = &draft->streams.items[i];
        write_stream(&h);
    }
    mp_rewriter_flush(to);
    mp_map_clear(NULL, &h.addresses);
    free(h.totals.items);
    free(h.blocks.items);
    free(h.ends.items);
    return h.blocks_written;
}
