/* Mappings, which can be split and inherited.
 *
 * Each process has its pieces in a search tree (a treap). A fork shares the parent's tree, and a
 * change copies only the shared nodes on its path. A split gives a piece two halves, so that other
 * holders need not hear of it. Only pieces without halves count, each once, for as long as some
 * tree reaches them. */
#include "lib/heap/replay/state.h"

#include <stdlib.h>

const mp_piece *mp_mappings_first(const mp_lineage *process, uint64_t start, uint64_t end)
{
    const mp_piece *first = NULL;
    for (const mp_piece_node *node = process->mappings; node;) {
        bool is_below = node->piece->end <= start;
        first = is_below ? first : node->piece;
        node = node->children[is_below];
    }
    return first && start < end && first->start < end ? first : NULL;
}

static uint64_t priority_of(const mp_piece_node *node)
{
    uint64_t mixed = node->piece->start * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

/* Makes a node safe to change. This and the next two give false if there is no memory. */
static bool unshare_node(mp_piece_node **link)
{
    if ((*link)->users == 1)
        return true;
    mp_piece_node *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = **link;
    (*link)->users--;
    copy->users = 1;
    copy->piece->users++;
    for (int side = 0; side < 2; side++)
        if (copy->children[side])
            copy->children[side]->users++;
    *link = copy;
    return true;
}

static void lift_child(mp_piece_node **link, bool side)
{
    mp_piece_node *node = *link, *child = node->children[side];
    node->children[side] = child->children[!side];
    child->children[!side] = node;
    *link = child;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static bool insert_piece(mp_piece_node **link, mp_piece *piece)
{
    if (!*link) {
        if (!(*link = malloc(sizeof **link)))
            return false;
        **link = (mp_piece_node){.piece = piece, .users = 1};
        piece->users++;
        return true;
    }
    bool side = piece->start > (*link)->piece->start;
    if (!unshare_node(link) || !insert_piece(&(*link)->children[side], piece))
        return false;
    if (priority_of((*link)->children[side]) > priority_of(*link))
        lift_child(link, side);
    return true;
}

/* Takes a piece out of a tree. The caller then has to let go of it. */
static mp_piece *extract_piece(mp_piece_node **link, uint64_t start)
{
    while (*link && unshare_node(link)) {
        mp_piece_node *node = *link, **children = node->children;
        mp_piece *piece = node->piece;
        if (piece->start != start) {
            link = &children[start > piece->start];
        } else if (children[0] && children[1]) {
            bool side = priority_of(children[1]) > priority_of(children[0]);
            if (!unshare_node(&children[side]))
                break;
            lift_child(link, side);
            link = &(*link)->children[!side];
        } else {
            *link = children[!children[0]];
            free(node);
            return piece;
        }
    }
    return NULL;
}

static mp_lineage *owner_of(const mp_replay *replay, const mp_piece *piece)
{
    return &replay->processes[replay->ledger.sites.items[piece->site].process];
}

static void list_piece(mp_lineage *owner, mp_piece *piece)
{
    piece->previous = NULL;
    piece->next = owner->pieces;
    if (piece->next)
        piece->next->previous = piece;
    owner->pieces = piece;
}

static void unlist_piece(mp_lineage *owner, const mp_piece *piece)
{
    *(piece->previous ? &piece->previous->next : &owner->pieces) = piece->next;
    if (piece->next)
        piece->next->previous = piece->previous;
}

/* `ended` is the holder if it ends, and NULL if it goes on. Halves can nest too deeply to recurse,
 * so the split pieces that have a half to go are stacked through `next`. */
static void let_go(mp_replay *replay, const mp_lineage *ended, mp_piece *piece)
{
    for (mp_piece *stack = NULL;;) {
        if (--piece->users == 0) {
            if (piece->halves[0]) {
                piece->next = stack;
                stack = piece;
                piece = piece->halves[0];
                continue;
            }
            mp_lineage *owner = owner_of(replay, piece);
            unlist_piece(owner, piece);
            mp_ledger_drop(&replay->ledger, piece->site,
                           (mp_amount){piece->end - piece->start, MP_ONE_BLOCK, 0},
                           ended && mp_process_leaks(ended, owner, piece->freers));
            free(piece);
        }
        if (!stack)
            return;
        mp_piece *done = stack;
        stack = done->next;
        piece = done->halves[1];
        free(done);
    }
}

static bool split_piece(mp_replay *replay, mp_piece *piece, uint64_t address)
{
    mp_piece *low = malloc(sizeof *low), *high = malloc(sizeof *high);
    if (!low || !high) {
        free(low);
        free(high);
        return false;
    }
    *low = *high = *piece;
    low->end = high->start = address;
    low->users = high->users = 1;
    piece->halves[0] = low;
    piece->halves[1] = high;
    mp_lineage *owner = owner_of(replay, piece);
    unlist_piece(owner, piece);
    list_piece(owner, low);
    list_piece(owner, high);
    mp_site *site = &replay->ledger.sites.items[piece->site];
    mp_ledger_raise(&replay->ledger, site, site->memory, (mp_amount){0, MP_ONE_BLOCK, 0}, 0);
    return true;
}

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return size > UINT64_MAX - start ? UINT64_MAX : start + size;
}

static mp_status clear(mp_replay *replay, mp_lineage *process, uint64_t start, uint64_t size)
{
    uint64_t end = end_of(end_of(start, size), (0 - size) & (process->page_size - 1));
    for (const mp_piece *first; (first = mp_mappings_first(process, start, end));) {
        mp_piece *piece = extract_piece(&process->mappings, first->start);
        if (!piece)
            return MP_NOMEM;
        bool ok = true;
        if (!piece->halves[0] && (piece->start < start || piece->end > end))
            ok = split_piece(replay, piece, piece->start < start ? start : end);
        if (piece->halves[0])
            ok = insert_piece(&process->mappings, piece->halves[0]) &&
                 insert_piece(&process->mappings, piece->halves[1]);
        else if (owner_of(replay, piece) == process)
            piece->freers = MP_FREED_BY_OWNER;
        else
            piece->freers = MP_HIGHER(piece->freers, MP_FREED_BY_HEIRS);
        let_go(replay, NULL, piece);
        if (!ok)
            return MP_NOMEM;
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
                      .users = 1,
                      .born = process->epoch,
                      .serial = ++replay->mappings_made,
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
    mp_piece *added = malloc(sizeof *added);
    if (!added)
        return MP_NOMEM;
    *added = piece;
    list_piece(process, added);
    mp_site *site = &replay->ledger.sites.items[piece.site];
    mp_amount amount = {piece.end - piece.start, MP_ONE_BLOCK, 0};
    mp_ledger_raise(&replay->ledger, site, memory, amount, event->time);
    if (event->type == MP_EVENT_MAP)
        mp_ledger_count(&replay->ledger, site, memory, amount, amount.bytes);
    status = insert_piece(&process->mappings, added) ? MP_OK : MP_NOMEM;
    let_go(replay, NULL, added);
    return status;
}

void mp_mappings_fork(const mp_lineage *parent, mp_lineage *child)
{
    child->mappings = parent->mappings;
    if (child->mappings)
        child->mappings->users++;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static void let_go_of_tree(mp_replay *replay, const mp_lineage *ended, mp_piece_node *node)
{
    if (!node || --node->users)
        return;
    let_go_of_tree(replay, ended, node->children[0]);
    let_go_of_tree(replay, ended, node->children[1]);
    let_go(replay, ended, node->piece);
    free(node);
}

void mp_mappings_end(mp_replay *replay, mp_lineage *process)
{
    let_go_of_tree(replay, process, process->mappings);
    process->mappings = NULL;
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
