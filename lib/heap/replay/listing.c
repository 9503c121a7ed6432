/* Lists what a process holds, in the order of addresses. Blocks are sorted a span at a time, so
 * listing takes little memory. */
#include "lib/heap/replay/state.h"

/* A span that may have blocks of the holder's. */
typedef struct {
    const mp_block_span *span;
    uint32_t owner;
    bool own;          /* the holder has every block in it */
    bool partly_freed; /* its values are records */
} block_source;

typedef struct {
    mp_replay *replay;
    const mp_lineage *holder;
    mp_memory memory;
    uint64_t least_size;
    mp_held_visitor *visit;
    void *context;
    MP_VECTOR(block_source) sources;
    MP_VECTOR(mp_block_slot) blocks, scratch; /* of one span */
    MP_VECTOR(const mp_piece *) pieces;       /* yet to be given, the lowest last */
} held_listing;

static bool add_sources(held_listing *list, const mp_block_set *set, block_source source)
{
    for (size_t i = 0; i < set->spans.count; i++) {
        source.span = &set->spans.items[i];
        if (source.span->count && !MP_PUSH(NULL, list->sources, source))
            return false;
    }
    return true;
}

static int compare_sources(const void *left, const void *right)
{
    const block_source *a = left, *b = right;
    return MP_ORDER(a->span->start, b->span->start);
}

static bool gather_blocks(held_listing *list, const block_source *source)
{
    const mp_block_span *span = source->span;
    if (!MP_RESERVE(NULL, list->blocks, list->blocks.count + span->count))
        return false;
    for (uint32_t i = 0; i < span->size; i++) {
        mp_block_slot block = span->slots[i];
        mp_shared_place place;
        if (!block.value ||
            (!source->partly_freed && mp_detail_of(list->replay, block).size < list->least_size))
            continue;
        if (!source->own) {
            if (!mp_sharing_find(list->replay, list->holder, list->holder->epoch, list->memory,
                                 span->start + block.offset, &place) ||
                place.owner != source->owner || (place.record != 0) != source->partly_freed)
                continue;
            block = *place.slot;
        }
        if (mp_detail_of(list->replay, block).size >= list->least_size)
            list->blocks.items[list->blocks.count++] = block;
    }
    return true;
}

/* One pass of a radix sort, by half of the bits of the offset. */
static void sort_by_digit(const mp_block_slot *from, mp_block_slot *to, size_t count,
                          unsigned shift)
{
    enum { DIGITS = 1 << MP_SPAN_BITS / 2 };
    uint32_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].offset >> shift) % DIGITS + 1]++;
    for (size_t digit = 0; digit < DIGITS; digit++)
        starts[digit + 1] += starts[digit];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].offset >> shift) % DIGITS]++] = from[i];
}

mp_event mp_block_as_held(const mp_replay *replay, uint64_t address, const mp_detail *detail,
                          uint64_t time)
{
    bool has_age = (replay->options.details || replay->options.block_ended) && detail->birth < time;
    return (mp_event){.time = time,
                      .address = address,
                      .size = detail->size,
                      .weight = detail->weight,
                      .value = has_age ? time - detail->birth : 0,
                      .tid = detail->tid,
                      .stack = replay->ledger.sites.items[detail->site].stack,
                      .type = MP_EVENT_HELD,
                      .kind = detail->kind};
}

static mp_status give_gathered(held_listing *list, uint64_t start)
{
    const size_t count = list->blocks.count;
    if (!MP_RESERVE(NULL, list->scratch, count))
        return MP_NOMEM;
    if (count > 1) {
        sort_by_digit(list->blocks.items, list->scratch.items, count, 0);
        sort_by_digit(list->scratch.items, list->blocks.items, count, MP_SPAN_BITS / 2);
    }
    list->blocks.count = 0;
    mp_status status = MP_OK;
    for (size_t i = 0; i < count && status == MP_OK; i++) {
        const mp_block_slot block = list->blocks.items[i];
        const mp_detail detail = mp_detail_of(list->replay, block);
        const mp_event held =
            mp_block_as_held(list->replay, start + block.offset, &detail, list->replay->until);
        status = list->visit(list->context, detail.site, &held);
    }
    return status;
}

mp_status mp_replay_each_block(mp_replay *replay, size_t process, mp_memory memory,
                               uint64_t least_size, mp_held_visitor *visit, void *context)
{
    const mp_lineage *holder = &replay->processes[process];
    if (holder->facts.state == MP_PROCESS_ENDED)
        return MP_OK;
    held_listing list = {replay, holder, memory, least_size, visit, .context = context};
    bool ok = add_sources(&list, &holder->heaps[memory].young, (block_source){.own = true});
    for (const mp_lineage *owner = holder; ok && owner; owner = owner->parent)
        ok = add_sources(&list, &owner->heaps[memory].shared,
                         (block_source){.owner = owner->index, .own = owner == holder}) &&
             add_sources(&list, &owner->heaps[memory].partly_freed,
                         (block_source){.owner = owner->index, .partly_freed = true});
    MP_SORT(list.sources, compare_sources);
    mp_status status = ok ? MP_OK : MP_NOMEM;
    for (size_t i = 0; status == MP_OK && i < list.sources.count; i++) {
        const block_source *source = &list.sources.items[i];
        if (!gather_blocks(&list, source))
            status = MP_NOMEM;
        else if (i + 1 == list.sources.count || compare_sources(source, source + 1))
            status = give_gathered(&list, source->span->start);
    }
    free(list.sources.items);
    free(list.blocks.items);
    free(list.scratch.items);
    return status;
}

static mp_status give_pieces(held_listing *list, const mp_piece *piece)
{
    mp_status status = MP_OK;
    while (piece && status == MP_OK) {
        bool large = piece->end - piece->start >= list->least_size;
        if (large && piece->halves[0]) {
            status = MP_PUSH(NULL, list->pieces, piece->halves[1]) ? MP_OK : MP_NOMEM;
            piece = piece->halves[0];
            continue;
        }
        if (large) {
            const mp_event held = mp_piece_as_held(list->replay, piece, list->replay->until);
            status = list->visit(list->context, piece->site, &held);
        }
        piece = list->pieces.count ? list->pieces.items[--list->pieces.count] : NULL;
    }
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static mp_status give_tree(held_listing *list, const mp_piece_node *node)
{
    mp_status status = MP_OK;
    for (; node && status == MP_OK; node = node->children[1])
        if ((status = give_tree(list, node->children[0])) == MP_OK)
            status = give_pieces(list, node->piece);
    return status;
}

mp_status mp_replay_each_mapping(mp_replay *replay, size_t process, uint64_t least_size,
                                 mp_held_visitor *visit, void *context)
{
    held_listing list = {
        .replay = replay, .least_size = least_size, .visit = visit, .context = context};
    mp_status status = give_tree(&list, replay->processes[process].mappings);
    free(list.pieces.items);
    return status;
}

mp_status mp_replay_each_held(mp_replay *replay, size_t process, mp_held_visitor *visit,
                              void *context)
{
    mp_status status = MP_OK;
    for (unsigned memory = 0; memory < MP_HEAPS && status == MP_OK; memory++)
        status = mp_replay_each_block(replay, process, memory, 0, visit, context);
    return status == MP_OK ? mp_replay_each_mapping(replay, process, 0, visit, context) : status;
}

bool mp_replay_first_mapping(const mp_replay *replay, size_t process, uint64_t start, uint64_t end,
                             mp_held_mapping *mapping)
{
    const mp_piece *piece = mp_mappings_first(&replay->processes[process], start, end);
    if (piece)
        *mapping =
            (mp_held_mapping){piece->start, piece->end, piece->site, piece->serial, piece->flags};
    return piece;
}

uint32_t mp_replay_mappings_made(const mp_replay *replay)
{
    return replay->mappings_made;
}
