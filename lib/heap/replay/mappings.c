/* Mappings, which can be split. Each process has its pieces in a search tree and in a list. A fork
 * copies them, as the kernel does; a split goes through all the holders, so that a ring of pieces
 * always covers one range, which counts once. */
#include "lib/heap/replay/state.h"

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const mp_piece *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

mp_piece *mp_mappings_first(const mp_lineage *process, uint64_t start, uint64_t end)
{
    mp_piece *first = NULL;
    for (mp_piece range = {.start = start, .end = end}; range.start < range.end;) {
        mp_piece **found = tfind(&range, &process->piece_tree, compare_ranges);
        if (!found)
            break;
        first = *found;
        range.end = first->start;
    }
    return first;
}

/* Gives `holder` a copy of `model`, in the ring of `sibling` if there is one. */
static mp_piece *add_piece(mp_lineage *holder, const mp_piece *model, mp_piece *sibling)
{
    mp_piece *piece = malloc(sizeof *piece);
    if (!piece)
        return NULL;
    *piece = *model;
    if (!tsearch(piece, &holder->piece_tree, compare_ranges)) {
        free(piece);
        return NULL;
    }
    piece->holder = holder;
    piece->previous = NULL;
    piece->next = holder->pieces;
    if (piece->next)
        piece->next->previous = piece;
    holder->pieces = piece;
    piece->ring_previous = sibling ? sibling : piece;
    piece->ring_next = sibling ? sibling->ring_next : piece;
    piece->ring_next->ring_previous = piece->ring_previous->ring_next = piece;
    return piece;
}

/* Frees a piece, and says whether it was the last of its ring. */
static bool remove_piece(mp_lineage *holder, mp_piece *piece)
{
    tdelete(piece, &holder->piece_tree, compare_ranges);
    if (holder->pieces == piece)
        holder->pieces = piece->next;
    else
        piece->previous->next = piece->next;
    if (piece->next)
        piece->next->previous = piece->previous;
    bool last = piece->ring_next == piece;
    piece->ring_next->freed |= piece->freed;
    piece->ring_next->ring_previous = piece->ring_previous;
    piece->ring_previous->ring_next = piece->ring_next;
    free(piece);
    return last;
}

static void let_go(mp_replay *replay, mp_lineage *holder, mp_piece *piece, bool leaked)
{
    uint32_t site = piece->site;
    mp_amount amount = {piece->end - piece->start, MP_ONE_BLOCK, 0};
    if (remove_piece(holder, piece))
        mp_ledger_drop(&replay->ledger, site, amount, leaked);
}

/* Ends a piece at `address` in all its holders, and makes new pieces of the rest. */
static bool split(mp_replay *replay, mp_piece *piece, uint64_t address)
{
    mp_piece *rest = NULL, *each = piece;
    do {
        mp_piece model = *each;
        model.start = each->end = address;
        rest = add_piece(each->holder, &model, rest);
        each = each->ring_next;
    } while (rest && each != piece);
    mp_site *site = &replay->ledger.sites.items[piece->site];
    mp_ledger_raise(&replay->ledger, site, site->memory, (mp_amount){0, MP_ONE_BLOCK, 0}, 0);
    return rest != NULL;
}

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return size > UINT64_MAX - start ? UINT64_MAX : start + size;
}

static mp_status clear(mp_replay *replay, mp_lineage *process, uint64_t start, uint64_t size)
{
    uint64_t end = end_of(end_of(start, size), (0 - size) & (process->page_size - 1));
    for (mp_piece *piece; (piece = mp_mappings_first(process, start, end));) {
        bool starts_before = piece->start < start;
        if ((starts_before || piece->end > end) &&
            !split(replay, piece, starts_before ? start : end))
            return MP_NOMEM;
        if (!starts_before) {
            piece->freed = true;
            let_go(replay, process, piece, false);
        }
    }
    return MP_OK;
}

mp_status mp_mappings_unmap(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    if (event->kind == MP_CALL_MREMAP) {
        mp_status status = MP_OK;
        mp_thread_state *thread = mp_thread_for(replay, stream, event->tid, &status);
        if (!thread)
            return status;
        const mp_piece *old = mp_mappings_first(process, event->address, end_of(event->address, 1));
        thread->remap_flags = old ? old->flags : 0;
        thread->remap_text = old ? old->text : 0;
        thread->remap_stream = old ? old->text_stream : 0;
    }
    return clear(replay, process, event->address, event->size);
}

mp_status mp_mappings_map(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_status status = clear(replay, process, event->address, event->size);
    const mp_thread_state *thread = mp_thread_for(replay, stream, event->tid, &status);
    mp_piece piece = {.start = event->address,
                      .end = end_of(event->address, event->size),
                      .born = process->epoch,
                      .text = event->text,
                      .text_stream = (uint32_t)stream,
                      .flags = (uint8_t)(event->value & (MP_MAP_FILE | MP_MAP_SHARED)),
                      .kind = event->kind};
    if (status != MP_OK || !thread || piece.start == piece.end)
        return status;
    if (event->type == MP_EVENT_MAP && event->kind == MP_CALL_MREMAP && !piece.flags) {
        piece.flags = thread->remap_flags;
        piece.text = thread->remap_text;
        piece.text_stream = thread->remap_stream;
    }
    mp_memory memory = piece.flags & MP_MAP_FILE ? MP_MEMORY_FILE : MP_MEMORY_ANONYMOUS;
    piece.site = mp_site_for(replay, stream, memory, event, 0, &status);
    if (!piece.site)
        return status;
    if (!add_piece(process, &piece, NULL))
        return MP_NOMEM;
    mp_site *site = &replay->ledger.sites.items[piece.site];
    mp_amount amount = {piece.end - piece.start, MP_ONE_BLOCK, 0};
    mp_ledger_raise(&replay->ledger, site, memory, amount, event->time);
    if (event->type == MP_EVENT_MAP)
        mp_ledger_count(&replay->ledger, site, memory, amount, amount.bytes);
    return MP_OK;
}

mp_status mp_mappings_fork(mp_lineage *parent, mp_lineage *child)
{
    for (mp_piece *piece = parent->pieces; piece; piece = piece->next)
        if (!add_piece(child, piece, piece))
            return MP_NOMEM;
    return MP_OK;
}

void mp_mappings_end(mp_replay *replay, mp_lineage *process)
{
    while (process->pieces) {
        mp_piece *piece = process->pieces;
        const mp_site *site = &replay->ledger.sites.items[piece->site];
        let_go(replay, process, piece,
               mp_process_leaks(process, &replay->processes[site->process], piece->freed));
    }
}

void mp_mappings_free(mp_lineage *process)
{
    tdestroy(process->piece_tree, free);
}

mp_event mp_piece_as_held(const mp_replay *replay, const mp_piece *piece, uint64_t time)
{
    const mp_site *site = &replay->ledger.sites.items[piece->site];
    return (mp_event){.time = time,
                      .address = piece->start,
                      .size = piece->end - piece->start,
                      .value = piece->flags,
                      .tid = site->tid,
                      .stack = site->stack,
                      .text = piece->text_stream == site->stream ? piece->text : 0,
                      .type = MP_EVENT_HELD_MAP,
                      .kind = piece->kind};
}
