/* Live totals are rounded down to a quantum, so a history never passes the peak. What is allocated
 * waits until it has reached one. Either way the rest goes to stack 0, and sums stay right. */
#include "lib/edit/compact/totals.h"

#include "lib/base/hash.h"

#include <math.h>
#include <string.h>

enum { LEAST_QUANTUM = 256, PEAK_QUANTUM_DIVISOR = 8, REST_QUANTUM_DIVISOR = 8 };

typedef struct {
    const mp_draft *draft;
    const mp_kept_moments *moments;
    mp_drafted_totals *totals;
    uint64_t quantum, peak_quantum;
    MP_VECTOR(uint32_t) peaks; /* those moments, and then MP_NEVER */
    mp_amount *rests;          /* what each stream's stack 0 gains, at each moment */
    bool failed;
} totaller;

/* The changes of one kind and site. */
typedef struct {
    const mp_draft_change *first, *end;
} series;

static bool next_series(const mp_draft *draft, uint8_t kind, series *at)
{
    const mp_draft_change *end = draft->changes.items + draft->changes.count;
    at->first = at->end ? at->end : draft->changes.items;
    while (at->first < end && at->first->kind < kind)
        at->first++;
    for (at->end = at->first;
         at->end < end && at->end->kind == kind && at->end->site == at->first->site;)
        at->end++;
    return at->first < at->end;
}

static void add(totaller *t, mp_drafted_total total)
{
    t->failed |= !MP_PUSH(NULL, *t->totals, total);
}

static mp_amount *rests_of(const totaller *t, uint32_t stream)
{
    return &t->rests[stream * t->moments->count];
}

static mp_draft_site rest_site(uint32_t stream)
{
    return (mp_draft_site){stream, 0, 0, MP_CALL_MALLOC, MP_ANY_SIZE};
}

static bool is_of_heap(const mp_draft_site *site)
{
    uint8_t call = (uint8_t)site->function;
    return call != MP_CALL_POOL_ALLOC && (call < MP_CALL_MMAP || call > MP_CALL_MREMAP);
}

static bool is_rest(const mp_draft_site *site)
{
    return !site->stack && !site->tid && site->function == MP_CALL_MALLOC;
}

static mp_amount scaled(mp_amount amount, uint64_t bytes)
{
    double share = amount.bytes ? (double)bytes / (double)amount.bytes : 0;
    return bytes == amount.bytes ? amount
                                 : (mp_amount){bytes, (uint64_t)((double)amount.blocks * share),
                                               amount.variance * share};
}

/* Brings what is shown of a live total near enough to the truth. */
static void show(totaller *t, mp_drafted_total *shown, mp_amount truth, uint32_t moment)
{
    uint64_t quantum = t->moments->items[moment].is_peak ? t->peak_quantum : t->quantum;
    mp_amount before = shown->amount;
    if (is_rest(&shown->site) && quantum != UINT64_MAX)
        quantum /= REST_QUANTUM_DIVISOR;
    if (quantum && truth.bytes >= before.bytes && truth.bytes - before.bytes < quantum &&
        truth.blocks >= before.blocks)
        return;
    shown->amount = quantum ? scaled(truth, truth.bytes - truth.bytes % quantum) : truth;
    if (shown->amount.bytes == before.bytes && shown->amount.blocks == before.blocks)
        return;
    shown->moment = moment;
    shown->falls = shown->amount.bytes < before.bytes;
    add(t, *shown);
}

static void add_live_series(totaller *t, series changes)
{
    mp_drafted_total shown = {.site = t->draft->sites.items[changes.first->site],
                              .kind = MP_TOTAL_LIVE};
    mp_amount truth = {0}, *rests = is_of_heap(&shown.site) ? rests_of(t, shown.site.stream) : NULL;
    const uint32_t *peak = t->peaks.items;
    for (const mp_draft_change *next = changes.first; next < changes.end;) {
        uint32_t moment = MP_LOWER(next->moment, *peak);
        mp_amount rest = shown.amount;
        peak += *peak == moment;
        if (next->moment == moment) {
            mp_amount_add(&truth, next->amount);
            mp_amount_add(&rest, next++->amount);
        }
        if (!is_rest(&shown.site))
            show(t, &shown, truth, moment);
        mp_amount_subtract(&rest, shown.amount);
        if (rests)
            mp_amount_add(&rests[moment], rest);
    }
}

static void add_live(totaller *t)
{
    size_t streams = t->draft->streams.count;
    memset(t->rests, 0, streams * t->moments->count * sizeof *t->rests);
    for (series changes = {0}; next_series(t->draft, MP_TOTAL_LIVE, &changes);)
        add_live_series(t, changes);
    for (uint32_t stream = 0; stream < streams; stream++) {
        mp_drafted_total shown = {.site = rest_site(stream), .kind = MP_TOTAL_LIVE};
        mp_amount truth = {0};
        for (uint32_t moment = 0; moment < t->moments->count; moment++) {
            mp_amount_add(&truth, rests_of(t, stream)[moment]);
            show(t, &shown, truth, moment);
        }
    }
}

/* Whatever the peaks take comes on top. */
static void add_live_within(totaller *t, size_t most)
{
    t->quantum = UINT64_MAX;
    t->totals->count = 0;
    add_live(t);
    most += t->totals->count;
    for (t->quantum = t->peak_quantum; !t->failed && t->quantum <= UINT64_MAX / 4;
         t->quantum = MP_HIGHER(2 * t->quantum, LEAST_QUANTUM)) {
        t->totals->count = 0;
        add_live(t);
        if (t->totals->count <= most)
            break;
    }
}

static bool reaches(mp_amount amount, mp_amount least)
{
    return amount.bytes >= least.bytes || amount.blocks >= least.blocks;
}

/* A share of all that the kind has, by bytes or by blocks. 0 if there are few changes. */
static mp_amount quantum_for(const mp_draft *draft, uint8_t kind, size_t most)
{
    mp_amount all = {0};
    size_t count = 0;
    for (size_t i = 0; i < draft->changes.count; i++) {
        if (draft->changes.items[i].kind == kind) {
            mp_amount_add(&all, draft->changes.items[i].amount);
            count++;
        }
    }
    return count <= most || !most ? (mp_amount){0}
                                  : (mp_amount){all.bytes / most + 1, all.blocks / most + 1, 0};
}

static void add_sum_series(totaller *t, series changes, mp_amount quantum, mp_amount least)
{
    mp_drafted_total waiting = {.site = t->draft->sites.items[changes.first->site],
                                .kind = changes.first->kind};
    mp_amount all = {0};
    for (const mp_draft_change *at = changes.first; at < changes.end; at++)
        mp_amount_add(&all, at->amount);
    bool is_listed = reaches(all, least) || !is_of_heap(&waiting.site);
    for (const mp_draft_change *at = changes.first; at < changes.end; at++) {
        mp_amount_add(is_listed ? &waiting.amount : &rests_of(t, waiting.site.stream)[at->moment],
                      at->amount);
        waiting.moment = at->moment;
        /* Only allocations have a place in a timeline. */
        if (is_listed && (at + 1 == changes.end || (waiting.kind != MP_TOTAL_TEMPORARY &&
                                                    reaches(waiting.amount, quantum)))) {
            add(t, waiting);
            waiting.amount = (mp_amount){0};
        }
    }
}

static void add_sums(totaller *t, uint8_t kind, size_t most)
{
    size_t streams = t->draft->streams.count;
    mp_amount quantum = quantum_for(t->draft, kind, most);
    size_t sites = 0;
    for (series changes = {0}; next_series(t->draft, kind, &changes);)
        sites++;
    mp_amount least =
        sites > most ? (mp_amount){quantum.bytes / 2, quantum.blocks / 2, 0} : (mp_amount){0};
    memset(t->rests, 0, streams * t->moments->count * sizeof *t->rests);
    for (series changes = {0}; next_series(t->draft, kind, &changes);)
        add_sum_series(t, changes, quantum, least);
    for (uint32_t stream = 0; stream < streams; stream++)
        for (uint32_t moment = 0; moment < t->moments->count; moment++)
            if (rests_of(t, stream)[moment].blocks)
                add(t, (mp_drafted_total){rests_of(t, stream)[moment], rest_site(stream), moment,
                                          kind, false});
}

/* Small ones are sampled like blocks. Under stack 0, start-up would pass for a leak. */
static void add_leaks(totaller *t, uint64_t interval)
{
    for (series changes = {0}; next_series(t->draft, MP_TOTAL_LEAKED, &changes);) {
        mp_drafted_total leak = {.site = t->draft->sites.items[changes.first->site],
                                 .moment = changes.first->moment,
                                 .kind = MP_TOTAL_LEAKED};
        for (const mp_draft_change *at = changes.first; at < changes.end; at++)
            mp_amount_add(&leak.amount, at->amount);
        uint64_t bytes = leak.amount.bytes;
        if (bytes < interval) {
            if (mp_digest_next(t->draft->plan->input.until, changes.first->site) % interval >=
                bytes)
                continue;
            leak.amount = scaled(leak.amount, interval);
            leak.amount.variance += (double)interval * (double)(interval - bytes);
        }
        add(t, leak);
    }
}

static int in_order(const void *left, const void *right)
{
    const mp_drafted_total *a = left, *b = right;
    uint64_t first = mp_map_key(a->site.stream, a->moment);
    uint64_t second = mp_map_key(b->site.stream, b->moment);
    if (first != second)
        return MP_ORDER(first, second);
    if (a->falls != b->falls || a->kind != b->kind)
        return a->falls != b->falls ? MP_ORDER(b->falls, a->falls) : MP_ORDER(a->kind, b->kind);
    return MP_ORDER(mp_map_key(a->site.tid, a->site.stack), mp_map_key(b->site.tid, b->site.stack));
}

bool mp_totals_of_draft(const mp_draft *draft, size_t most, uint64_t interval,
                        mp_drafted_totals *totals)
{
    totaller t = {.draft = draft, .moments = &draft->plan->moments, .totals = totals};
    t.rests = calloc(draft->streams.count * t.moments->count, sizeof *t.rests);
    for (uint32_t i = 0; i < t.moments->count; i++)
        t.failed |= t.moments->items[i].is_peak && !MP_PUSH(NULL, t.peaks, i);
    t.failed |= !t.rests || !MP_PUSH(NULL, t.peaks, MP_NEVER);
    /* Powers of two, so that rounding again changes nothing. */
    t.peak_quantum = interval ? (UINT64_C(1) << mp_size_class(interval)) / PEAK_QUANTUM_DIVISOR : 0;
    if (!t.failed)
        add_live_within(&t, most);
    if (!t.failed) {
        add_sums(&t, MP_TOTAL_ALLOCATED, most);
        add_sums(&t, MP_TOTAL_TEMPORARY, most);
        add_sums(&t, MP_TOTAL_OLDER, SIZE_MAX);
        add_leaks(&t, interval);
    }
    MP_SORT(*totals, in_order);
    free(t.rests);
    free(t.peaks.items);
    return !t.failed;
}

mp_event mp_drafted_total_event(const mp_drafted_total *total)
{
    const mp_amount *amount = &total->amount;
    return (mp_event){
        .address = total->site.function,
        .size = amount->bytes,
        .weight = amount->bytes && amount->variance > 1 ? (uint64_t)sqrt(amount->variance) : 0,
        .value = amount->blocks,
        .tid = total->site.tid,
        .stack = total->site.stack,
        .type = MP_EVENT_TOTAL,
        .kind = total->kind};
}
