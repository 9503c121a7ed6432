/* What a process has besides blocks: mappings, scans, and memory that no hook saw. */
#include "lib/base/hash.h"
#include "lib/edit/compact/drafter.h"
#include "lib/heap/replay/holdings.h"

/* Between peaks, a site of unseen memory is listed from this part of its stream's on. */
enum { LEAST_CLAIM_DIVISOR = 64 };

void mp_drafter_add_territories(mp_drafter *d)
{
    for (uint32_t output = 0; output < d->draft->streams.count; output++) {
        size_t stream = d->draft->streams.items[output].input;
        if (stream == SIZE_MAX || mp_holdings_parent(d->plan->replay, stream) != SIZE_MAX)
            continue;
        mp_territory *territory = mp_replay_territory(d->plan->replay, stream);
        mp_territory_join(territory);
        for (size_t i = 0; i < territory->ranges.count; i++)
            mp_drafter_add_step(d, output, MP_PHASE_CONTEXT,
                                mp_territory_event(territory->ranges.items[i]));
    }
}

typedef struct {
    mp_drafter *drafter;
    size_t stream;
    mp_listed_mappings mappings;
} visit;

static void add_range(void *context, size_t stream, mp_event event)
{
    visit *at = context;
    if (event.type != MP_EVENT_SCAN)
        mp_drafter_add_step(at->drafter, at->drafter->inputs[stream].output, MP_PHASE_LAST, event);
}

/* A scan holds only changes, so one that stays is written as a restart with the whole picture. One
 * that is still open is copied, since the picture before it stays too. */
static void add_pinned_step(mp_drafter *d, size_t stream, mp_event event, bool is_open)
{
    mp_drafted_input *in = &d->inputs[stream];
    if (event.kind == MP_SCAN_END) {
        visit at = {d, stream, {0}};
        mp_scans_rebuild(&in->scans, &in->picture, stream, add_range, &at);
        /* A range that wraps is ignored, and puts the picture in doubt. */
        if (in->picture.doubtful)
            add_range(
                &at, stream,
                (mp_event){
                    .address = UINT64_MAX, .size = 1, .tid = event.tid, .type = MP_EVENT_PAGES});
    } else if (event.kind == MP_SCAN_BEGIN) {
        event.kind = MP_SCAN_RESTART;
        mp_drafter_add_step(d, in->output, MP_PHASE_LAST, event);
        if (!is_open)
            return;
        event.kind = MP_SCAN_BEGIN;
    }
    mp_drafter_add_step(d, in->output, MP_PHASE_LAST, event);
}

void mp_drafter_take_scan(mp_drafter *d, size_t stream, const mp_event *event, uint64_t position,
                          bool is_pinned)
{
    mp_drafted_input *in = &d->inputs[stream];
    if (!in->planned->stays)
        return;
    mp_picture next;
    mp_scans_step step = mp_scans_take(&in->scans, stream, event);
    if (step == MP_SCANS_ENDED &&
        mp_drafter_check(d, mp_scans_apply(&in->scans, event->time, &in->picture, &next))) {
        mp_picture_free(&in->picture);
        in->picture = next;
    }
    mp_drafter_check(d, step != MP_SCANS_NOMEM);
    const mp_kept_moment *open = &in->planned->open_scan;
    bool is_open = open->time && !in->planned->end.time && position >= open->position;
    if (is_pinned)
        add_pinned_step(d, stream, *event, is_open);
    else if (is_open && (event->type == MP_EVENT_REGION || event->type == MP_EVENT_PAGES))
        mp_drafter_add_step(d, in->output, MP_PHASE_CONTEXT, *event);
}

static mp_status list_mapping(void *context, uint32_t site, const mp_event *held)
{
    visit *at = context;
    mp_held_mapping piece = {0};
    mp_replay_first_mapping(at->drafter->replay, at->stream, held->address, held->address + 1,
                            &piece);
    return MP_PUSH(NULL, at->mappings, ((mp_listed_mapping){*held, piece.serial, site})) ? MP_OK
                                                                                         : MP_NOMEM;
}

static void change_mapping(mp_drafter *d, size_t stream, const mp_listed_mapping *mapping,
                           mp_address_range part, bool is_added)
{
    const mp_drafted_input *in = &d->inputs[stream];
    bool is_own = mp_replay_ledger(d->replay)->sites.items[mapping->site].stream == stream;
    mp_event event = mapping->held;
    if (!is_added)
        event = (mp_event){.type = MP_EVENT_UNMAP, .kind = MP_CALL_MUNMAP};
    event.address = part.start;
    event.size = part.end - part.start;
    uint64_t sign = is_added ? 1 : UINT64_MAX;
    if (in->planned->stays && (is_own || !is_added))
        mp_drafter_add_step(d, in->output, MP_PHASE_MAPPINGS, event);
    else if (is_own)
        mp_drafter_count(d, stream, &mapping->held,
                         MP_CALL_MMAP | (mapping->held.value & MP_MAP_FILE ? MP_TOTAL_OF_FILE : 0),
                         MP_TOTAL_LIVE, (mp_amount){sign * event.size, sign * MP_ONE_BLOCK, 0});
}

/* Changes the parts of `these` that `others` lacks. */
static void change_difference(mp_drafter *d, size_t stream, const mp_listed_mappings *these,
                              const mp_listed_mappings *others, bool is_added)
{
    /* A total counts whole pieces. */
    size_t count = d->inputs[stream].planned->stays ? others->count : 0;
    for (size_t i = 0, next = 0; i < these->count; i++) {
        const mp_listed_mapping *mapping = &these->items[i];
        uint64_t at = mapping->held.address, end = at + mapping->held.size;
        for (; next < count && others->items[next].held.address < end; next++) {
            const mp_event *other = &others->items[next].held;
            if (others->items[next].serial == mapping->serial &&
                other->address + other->size > at) {
                if (other->address > at)
                    change_mapping(d, stream, mapping, (mp_address_range){at, other->address},
                                   is_added);
                at = other->address + other->size;
            }
            if (other->address + other->size > end)
                break;
        }
        if (at < end)
            change_mapping(d, stream, mapping, (mp_address_range){at, end}, is_added);
    }
}

void mp_drafter_read_mappings(mp_drafter *d, size_t stream)
{
    mp_drafted_input *in = &d->inputs[stream];
    visit now = {d, stream, {0}};
    if (in->is_running)
        mp_drafter_check(d,
                         mp_replay_each_mapping(d->replay, stream, 0, list_mapping, &now) == MP_OK);
    change_difference(d, stream, &in->mappings, &now.mappings, false);
    change_difference(d, stream, &now.mappings, &in->mappings, true);
    free(in->mappings.items);
    in->mappings = now.mappings;
    in->mappings_changed = false;
}

typedef MP_VECTOR(mp_event) claim_list;

static void list_claim(mp_drafter *d, uint32_t output, mp_page_claim claim, claim_list *list)
{
    mp_event event = mp_unseen_claim_event(d->unseen, claim);
    if (claim.site) {
        const size_t stream = mp_replay_ledger(d->replay)->sites.items[claim.site].stream;
        event.stack = mp_drafter_import(d, output, stream, MP_TABLE_STACK, event.stack);
        event.tid = d->draft->streams.items[output].input == SIZE_MAX ? 0 : event.tid;
    }
    if (event.size || (claim.site && claim.bytes))
        mp_drafter_check(d, MP_PUSH(NULL, *list, event));
}

static void list_claims(mp_drafter *d, size_t stream, bool has_places, claim_list *list)
{
    const mp_unseen_process *process = &d->unseen->processes.items[stream];
    uint32_t output = d->inputs[stream].output;
    for (size_t i = 0; i < process->claims.count; i++) {
        mp_page_claim claim = process->claims.items[i];
        list_claim(d, output,
                   has_places ? claim : (mp_page_claim){.bytes = claim.bytes, .site = claim.site},
                   list);
    }
    for (size_t i = 0; i < process->guesses.count; i++) {
        mp_charge guess = process->guesses.items[i];
        list_claim(d, output, (mp_page_claim){.bytes = guess.gained, .site = guess.site}, list);
    }
}

static int by_line(const void *left, const void *right)
{
    const mp_event *a = left, *b = right;
    if (a->stack != b->stack || a->tid != b->tid)
        return MP_ORDER(mp_map_key(a->stack, a->tid), mp_map_key(b->stack, b->tid));
    return a->value != b->value ? MP_ORDER(a->value, b->value) : MP_ORDER(a->kind, b->kind);
}

static void join_lines(claim_list *list, uint64_t least)
{
    for (int pass = 0; pass < 2; pass++) {
        MP_SORT(*list, by_line);
        size_t count = 0;
        for (size_t i = 0; i < list->count; i++) {
            if (count && !by_line(&list->items[count - 1], &list->items[i]))
                list->items[count - 1].weight += list->items[i].weight;
            else
                list->items[count++] = list->items[i];
        }
        list->count = count;
        for (size_t i = 0; i < count; i++)
            if (list->items[i].weight < least)
                list->items[i].stack = list->items[i].tid = 0;
    }
}

static void add_claims(mp_drafter *d, uint32_t index, bool has_places, claim_list *list)
{
    mp_drafted_output *output = &d->outputs[index];
    size_t stream = d->draft->streams.items[index].input;
    uint64_t bytes = 0, hash = 0;
    for (size_t i = 0; i < list->count; i++)
        bytes += list->items[i].value & MP_CLAIM_IS_UNCHARGED ? 0 : list->items[i].weight;
    if (!has_places)
        join_lines(list,
                   d->plan->moments.items[d->moment].is_peak ? 0 : bytes / LEAST_CLAIM_DIVISOR);
    for (size_t i = 0; i < list->count; i++)
        hash = mp_digest_next(hash, mp_hash(&list->items[i], sizeof *list->items));
    if (hash == output->claims_hash && !has_places)
        return;
    output->claims_hash = hash;
    output->has_changed |= bytes != output->unseen;
    output->live += bytes - output->unseen;
    output->unseen = bytes;
    for (size_t i = 0; i < list->count; i++)
        mp_drafter_add_step(d, index, MP_PHASE_CLAIMS, list->items[i]);
    mp_drafter_add_step(d, index, MP_PHASE_CLAIMS,
                        stream == SIZE_MAX
                            ? (mp_event){.type = MP_EVENT_CLAIM, .kind = MP_CLAIM_END}
                            : mp_unseen_claims_end(d->unseen, stream));
}

void mp_drafter_read_claims(mp_drafter *d, uint32_t placed, bool all_placed)
{
    claim_list list = {0}, summed = {0};
    for (size_t i = 0; i < d->plan->stream_count; i++) {
        const mp_drafted_input *in = &d->inputs[i];
        bool has_places = in->planned->stays && (all_placed || in->output == placed);
        list.count = 0;
        if (in->is_running)
            list_claims(d, i, has_places, in->planned->stays ? &list : &summed);
        if (in->is_running && in->planned->stays)
            add_claims(d, in->output, has_places, &list);
    }
    uint32_t last = (uint32_t)d->draft->streams.count - 1;
    if (d->draft->streams.items[last].input == SIZE_MAX)
        add_claims(d, last, false, &summed);
    free(list.items);
    free(summed.items);
}
