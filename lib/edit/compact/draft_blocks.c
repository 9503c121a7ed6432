/* Follows each block from its allocation to its end, and keeps the sites' totals. */
#include "lib/base/hash.h"
#include "lib/edit/compact/drafter.h"
#include "lib/edit/compact/thin.h"
#include "lib/heap/replay/holdings.h"

static uint32_t intern_site(mp_drafter *d, mp_draft_site site)
{
    const uint32_t identity[] = {site.stream, site.stack, site.tid, site.function, site.size_class};
    uint64_t key = mp_hash(identity, sizeof identity);
    const mp_map_slot *known = mp_map_get(&d->site_index, key);
    if (known)
        return known->extra;
    uint32_t index = (uint32_t)d->draft->sites.count;
    mp_drafter_check(d, MP_PUSH(NULL, d->draft->sites, site) && MP_EXTEND(d->tallies, index + 1) &&
                            mp_map_put(&d->site_index, (mp_map_slot){key, 1, index}));
    return index;
}

/* Of no use after a failure. */
static inline uint32_t site_of(mp_drafter *d, size_t stream, const mp_event *event,
                               uint16_t function, uint64_t size)
{
    mp_drafted_input *in = &d->inputs[stream];
    uint8_t size_class = (uint8_t)mp_size_class(size);
    uint64_t key = mp_map_key(event->tid, event->stack) * UINT64_C(0x9e3779b97f4a7c15) +
                   (uint64_t)(function << 8 | size_class);
    const mp_map_slot *known = mp_map_get(&in->sites, key);
    if (known)
        return known->extra;
    mp_draft_site site = {in->output,
                          mp_drafter_import(d, in->output, stream, MP_TABLE_STACK, event->stack),
                          in->planned->stays ? event->tid : 0, function, MP_ANY_SIZE};
    uint32_t of_any_size = intern_site(d, site);
    site.size_class = size_class;
    uint32_t index = intern_site(d, site);
    if (mp_drafter_check(d, mp_map_put(&in->sites, (mp_map_slot){key, 1, index})))
        d->tallies.items[index].of_any_size = of_any_size;
    return index;
}

static inline void tally(mp_drafter *d, uint32_t site, uint8_t kind, mp_amount amount)
{
    mp_site_tally *at = &d->tallies.items[site];
    mp_amount_add(&at->sums[kind], amount);
    if (!at->is_listed)
        at->is_listed = mp_drafter_check(d, MP_PUSH(NULL, d->listed, site));
}

void mp_drafter_close_tallies(mp_drafter *d)
{
    for (size_t i = 0; i < d->listed.count; i++) {
        uint32_t site = d->listed.items[i];
        mp_site_tally *at = &d->tallies.items[site];
        for (int kind = MP_TOTAL_ALLOCATED; kind <= MP_TOTAL_OLDER; kind++) {
            mp_draft_change change = {at->sums[kind],
                                      kind == MP_TOTAL_ALLOCATED ? site : at->of_any_size,
                                      d->moment, (uint8_t)kind};
            if (change.amount.blocks || change.amount.bytes)
                mp_drafter_check(d, MP_PUSH(NULL, d->draft->changes, change));
        }
        *at = (mp_site_tally){.of_any_size = at->of_any_size};
    }
    d->listed.count = 0;
}

static void change_live(mp_drafter *d, uint32_t site, uint32_t moment, mp_amount amount)
{
    site = d->tallies.items[site].of_any_size;
    const mp_map_slot *known = mp_map_get(&d->change_index, mp_map_key(site, moment));
    mp_map_slot entry = {mp_map_key(site, moment), 1, (uint32_t)d->draft->changes.count};
    if (known)
        mp_amount_add(&d->draft->changes.items[known->extra].amount, amount);
    else
        mp_drafter_check(d, MP_PUSH(NULL, d->draft->changes,
                                    ((mp_draft_change){amount, site, moment, MP_TOTAL_LIVE})) &&
                                mp_map_put(&d->change_index, entry));
}

static mp_amount negative(mp_amount amount)
{
    return (mp_amount){0 - amount.bytes, 0 - amount.blocks, -amount.variance};
}

static inline mp_amount amount_of(uint64_t size, uint64_t weight)
{
    return weight ? mp_amount_of(size, weight, 1) : (mp_amount){size, MP_ONE_BLOCK, 0};
}

static void keep(mp_drafter *d, const mp_drafted_input *in, mp_draft_block block)
{
    mp_drafter_check(d, MP_PUSH(NULL, mp_drafter_stream(d, in)->blocks, block));
}

static inline void end_block(mp_drafter *d, const mp_drafted_input *in, uint32_t place,
                             uint32_t died)
{
    mp_draft_block *block = &d->live.items[place];
    mp_amount amount = amount_of(block->size, block->weight);
    d->outputs[in->output].live -= amount.bytes;
    block->died = died;
    if (block->born < in->blocks_kept_before) {
        keep(d, in, *block);
        if (in->has_forked)
            mp_drafter_check(d,
                             mp_map_put(&d->left_to_children, (mp_map_slot){block->address, 1, 0}));
    } else if (block->born < died) {
        change_live(d, block->site, block->born, amount);
        change_live(d, block->site, died, negative(amount));
    }
    *block = (mp_draft_block){.site = d->unused, .born = MP_NEVER};
    d->unused = place;
}

static mp_map *blocks_of(mp_drafted_input *in, unsigned call)
{
    return &in->blocks[call == MP_CALL_POOL_ALLOC || call == MP_CALL_POOL_FREE];
}

/* `latest` has the site plus 1 and the size of its thread's latest call, if that allocated. */
static void allocate(mp_drafter *d, size_t stream, const mp_event *event, mp_map_slot *latest)
{
    mp_drafted_input *in = &d->inputs[stream];
    mp_map *blocks = blocks_of(in, event->kind);
    uint32_t site = site_of(d, stream, event, event->kind, event->size);
    if (!mp_drafter_check(
            d, (blocks->count < blocks->limit || mp_map_reserve(blocks, blocks->count + 1)) &&
                   (d->unused || MP_APPEND(d->live))))
        return;
    uint32_t place = d->unused ? d->unused : (uint32_t)d->live.count - 1;
    d->unused = d->live.items[place].site;
    d->live.items[place] =
        (mp_draft_block){.address = event->address,
                         .size = event->size,
                         .weight = event->weight,
                         .birth = event->time - MP_LOWER(event->value, event->time),
                         .site = site,
                         .born = d->moment,
                         .died = MP_NEVER,
                         .input = stream & INT32_MAX};
    mp_map_slot *slot = mp_map_probe(blocks, event->address);
    if (slot->value)
        end_block(d, in, slot->value, d->moment);
    else
        blocks->count++;
    *slot = (mp_map_slot){event->address, place, 0};
    mp_amount amount = amount_of(event->size, event->weight);
    d->outputs[in->output].live += amount.bytes;
    if (event->type == MP_EVENT_ALLOC)
        tally(d, site, MP_TOTAL_ALLOCATED, amount);
    latest->extra = event->type == MP_EVENT_ALLOC && !event->value ? site + 1 : 0;
    latest->value = (uint32_t)event->size << 1 | 1;
}

static bool may_be_inherited(mp_drafter *d, size_t stream, const mp_event *event)
{
    while ((stream = mp_holdings_parent(d->replay, stream)) != SIZE_MAX)
        if (mp_map_get(blocks_of(&d->inputs[stream], event->kind), event->address) ||
            mp_map_get(&d->left_to_children, event->address))
            return true;
    return false;
}

/* The block is inherited, or older than the capture, or was left out. */
static void release_unknown(mp_drafter *d, size_t stream, const mp_event *event)
{
    const mp_drafted_input *in = &d->inputs[stream];
    if (!in->planned->stays)
        return;
    if (may_be_inherited(d, stream, event)) {
        mp_drafter_stream(d, in)->names_blocks = true;
        keep(d, in,
             (mp_draft_block){.address = event->address,
                              .site = site_of(d, stream, &(mp_event){0}, event->kind, 0),
                              .died = d->moment,
                              .is_release = true});
    }
    if (mp_replay_process(d->replay, stream)->blind &&
        event->time >= mp_replay_process(d->replay, stream)->compacted_until)
        mp_drafter_count(d, stream, &(mp_event){0}, event->kind, MP_TOTAL_OLDER,
                         (mp_amount){.blocks = MP_ONE_BLOCK});
}

/* Temporary blocks are those of the replay's rule. */
static void release(mp_drafter *d, size_t stream, const mp_event *event, mp_map_slot *latest)
{
    mp_drafted_input *in = &d->inputs[stream];
    mp_map *blocks = blocks_of(in, event->kind);
    mp_map_slot *slot = mp_map_get(blocks, event->address);
    if (!slot) {
        release_unknown(d, stream, event);
        return;
    }
    const mp_draft_block *block = &d->live.items[slot->value];
    if (latest->extra == block->site + 1 && latest->value == ((uint32_t)block->size << 1 | 1) &&
        (!block->weight || in->planned->source->header.sample_interval))
        tally(d, block->site, MP_TOTAL_TEMPORARY, amount_of(block->size, block->weight));
    latest->extra = 0;
    end_block(d, in, slot->value, d->moment);
    mp_map_remove(blocks, slot);
}

static void forget_addresses(mp_drafter *d)
{
    for (size_t i = 0; i < d->plan->stream_count; i++)
        for (int pool = 0; pool < 2; pool++)
            mp_map_clear(NULL, &d->inputs[i].blocks[pool]);
}

static void thin_live_blocks(mp_drafter *d)
{
    mp_thin_census census = {0};
    mp_thin_count(&census, &d->live);
    uint64_t interval = mp_thin_interval(&census, d->most_blocks / 2);
    d->draft->interval = MP_HIGHER(d->draft->interval, interval);
    forget_addresses(d);
    mp_draft_blocks kept = {0};
    bool ok = MP_EXTEND(kept, 1) &&
              mp_thin(&d->live, MP_HIGHER(interval, 1),
                      mp_digest_next(d->plan->input.until, d->feed.position), &kept);
    free(d->live.items);
    d->live = kept;
    d->unused = 0;
    for (uint32_t i = 1; ok && i < kept.count; i++) {
        const mp_draft_block *block = &kept.items[i];
        ok = mp_map_put(
            blocks_of(&d->inputs[block->input], d->draft->sites.items[block->site].function),
            (mp_map_slot){block->address, i, 0});
    }
    mp_drafter_check(d, ok);
}

void mp_drafter_keep_the_rest(mp_drafter *d)
{
    enum { RETURNED_AT_ONCE = 1 << 16 };
    forget_addresses(d);
    /* From the end, so that the blocks are not in memory twice. */
    for (size_t i = d->live.count; --i;) {
        const mp_draft_block *block = &d->live.items[i];
        if (block->born != MP_NEVER)
            keep(d, &d->inputs[block->input], *block);
        mp_draft_block *fewer =
            i % RETURNED_AT_ONCE ? NULL : realloc(d->live.items, i * sizeof *fewer);
        d->live.items = fewer ? fewer : d->live.items;
    }
    for (size_t i = 0; i < d->plan->stream_count; i++)
        if (d->inputs[i].is_running)
            mp_drafter_close_blocks(d, i);
}

void mp_drafter_take_blocks(mp_drafter *d, mp_batch run)
{
    mp_drafted_input *in = &d->inputs[run.stream];
    d->outputs[in->output].has_changed = true;
    if (d->live.count > d->most_blocks)
        thin_live_blocks(d);
    for (size_t i = 0; in->blocks[0].size && i < run.count; i++)
        __builtin_prefetch(
            &in->blocks[0].slots[mp_map_home(&in->blocks[0], run.events[i].address)]);
    mp_map_slot *latest = NULL;
    for (const mp_event *event = run.events; event < run.events + run.count; event++) {
        if ((!latest || latest->key != event->tid) &&
            !(latest = mp_map_get(&in->threads, event->tid)) &&
            mp_drafter_check(d, mp_map_put(&in->threads, (mp_map_slot){event->tid, 1, 0})))
            latest = mp_map_get(&in->threads, event->tid);
        if (!latest || d->feed.status != MP_OK)
            return;
        if (event->type == MP_EVENT_FREE)
            release(d, run.stream, event, latest);
        else
            allocate(d, run.stream, event, latest);
    }
}

void mp_drafter_count(mp_drafter *d, size_t stream, const mp_event *event, uint16_t function,
                      uint8_t kind, mp_amount amount)
{
    uint32_t site = site_of(d, stream, event, function, mp_amount_mean_size(amount));
    if (d->feed.status == MP_OK && kind == MP_TOTAL_LIVE)
        change_live(d, site, d->moment, amount);
    else if (d->feed.status == MP_OK)
        tally(d, site, kind, amount);
}

static void set_live(mp_drafter *d, mp_drafted_input *in, uint32_t site, mp_amount amount)
{
    mp_map_slot entry = {site, 1, (uint32_t)d->totals.count};
    const mp_map_slot *known = mp_map_get(&in->totals, site);
    if (!known && !mp_drafter_check(d, MP_APPEND(d->totals) && mp_map_put(&in->totals, entry)))
        return;
    mp_amount *total = &d->totals.items[known ? known->extra : entry.extra], change = amount;
    mp_amount_subtract(&change, *total);
    *total = amount;
    d->outputs[in->output].live += change.bytes;
    d->outputs[in->output].has_changed = true;
    change_live(d, site, d->moment, change);
}

void mp_drafter_take_total(mp_drafter *d, size_t stream, const mp_event *event)
{
    uint16_t function = event->address & (2 * MP_TOTAL_OF_FILE - 1);
    if (event->type == MP_EVENT_CULLED) {
        mp_amount amount = mp_amount_of(event->size, event->weight, event->value);
        mp_drafter_count(d, stream, event, event->kind, MP_TOTAL_ALLOCATED, amount);
        mp_drafter_count(d, stream, event, event->kind, MP_TOTAL_TEMPORARY, amount);
    } else if (event->kind == MP_TOTAL_LIVE) {
        uint32_t site = site_of(d, stream, event, function, 0);
        if (d->feed.status == MP_OK)
            set_live(d, &d->inputs[stream], site, mp_total_amount(event));
    } else if (event->kind && event->kind <= MP_TOTAL_OLDER && event->kind != MP_TOTAL_LEAKED) {
        mp_drafter_count(d, stream, event, function, event->kind, mp_total_amount(event));
    }
}

void mp_drafter_close_blocks(mp_drafter *d, size_t stream)
{
    mp_drafted_input *in = &d->inputs[stream];
    for (mp_map *blocks = in->blocks; blocks < in->blocks + 2; blocks++) {
        for (size_t i = 0; i < blocks->size; i++)
            if (blocks->slots[i].value)
                end_block(d, in, blocks->slots[i].value, in->planned->stays ? MP_NEVER : d->moment);
        mp_map_clear(NULL, blocks);
    }
    for (size_t i = 0; i < in->totals.size; i++)
        if (in->totals.slots[i].value)
            set_live(d, in, (uint32_t)in->totals.slots[i].key, (mp_amount){0});
    d->outputs[in->output].has_changed |= !in->planned->stays;
}
