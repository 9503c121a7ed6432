/* <mp/heap.h>: the replay and the names behind handles and columns. A public stack is a site. */
#include <mp/heap.h>

#include "lib/heap/coverage.h"
#include "lib/heap/leaks.h"
#include "lib/heap/suspects.h"
#include "lib/symbols/names.h"
#include "lib/symbols/runtimes.h"
#include "lib/symbols/startup.h"

enum { BATCH = 4096 };

_Static_assert((int)MP_IN_POOL == MP_MEMORY_POOL && (int)MP_IN_FILE_MAPPING == MP_MEMORY_FILE,
               "the columns hold an mp_memory");

typedef struct {
    mp_block_visitor *visit;
    void *context;
    mp_status status; /* after a failure, rows are dropped */
    size_t count;
    uint64_t address[BATCH], size[BATCH], weight[BATCH], allocated[BATCH], freed[BATCH];
    uint32_t pid[BATCH], tid[BATCH], stack[BATCH];
    uint8_t memory[BATCH];
} block_batch;

struct mp_heap {
    mp_reader *reader;
    mp_replay *replay;
    mp_names *names;
    mp_startup_finder startup;
    mp_runtime_finder runtimes;
    bool has_details;
    bool blame_is_stale;        /* the replay has advanced since suspects were excused */
    MP_VECTOR(uint32_t) stacks; /* each site's named stack, as of then */
    block_batch blocks;
    MP_VECTOR(const char *) functions, files, modules;
    MP_VECTOR(uint32_t) lines;
};

static const mp_site *site_of(const mp_heap *heap, uint32_t index)
{
    return &mp_replay_ledger(heap->replay)->sites.items[index];
}

static uint32_t pid_of(const mp_heap *heap, const mp_site *site)
{
    return mp_reader_stream(heap->reader, site->stream)->header.pid;
}

static mp_status hand_over_blocks(block_batch *b)
{
    mp_block_columns columns = {b->count, b->address, b->size, b->weight, b->allocated,
                                b->freed, b->pid,     b->tid,  b->stack,  b->memory};
    if (b->count && b->status == MP_OK)
        b->status = b->visit(b->context, &columns);
    b->count = 0;
    return b->status;
}

static void add_block(void *context, const mp_lifetime *block)
{
    mp_heap *heap = context;
    block_batch *b = &heap->blocks;
    const mp_site *site = site_of(heap, block->site);
    size_t row = b->count++;
    b->address[row] = block->address;
    b->size[row] = block->size;
    b->weight[row] = block->weight ? block->weight : block->size;
    b->allocated[row] = block->allocated;
    b->freed[row] = block->freed ? block->ended : 0;
    b->pid[row] = pid_of(heap, site);
    b->tid[row] = block->tid;
    b->stack[row] = block->site;
    b->memory[row] = site->memory;
    if (b->count == BATCH)
        hand_over_blocks(b);
}

mp_status mp_heap_new(mp_reader *reader, const mp_heap_options *options, mp_heap **result)
{
    const mp_heap_options wish = options ? *options : (mp_heap_options){0};
    *result = NULL;
    if (wish.reserved[0] | wish.reserved[1] | wish.reserved[2] | wish.reserved[3])
        return MP_MISUSE;
    mp_heap *heap = calloc(1, sizeof *heap);
    if (!heap)
        return MP_NOMEM;
    heap->reader = heap->startup.reader = reader;
    heap->has_details = wish.details || wish.ended;
    heap->blocks.visit = wish.ended;
    heap->blocks.context = wish.context;
    mp_names_options naming = {.resolver = {.debug_dirs = wish.debug_dirs,
                                            .debug_dir_count = wish.debug_dir_count,
                                            .sysroot = wish.sysroot},
                               .fold_imports = true};
    mp_replay_options replaying = {
        .details = wish.details, .context = heap, .block_ended = wish.ended ? add_block : NULL};
    mp_status status = mp_names_new(&naming, &heap->names);
    heap->runtimes = (mp_runtime_finder){.reader = reader, .names = heap->names};
    if (status == MP_OK)
        status = mp_replay_new(reader, &replaying, &heap->replay);
    if (status == MP_OK)
        *result = heap;
    else
        mp_heap_free(heap);
    return status;
}

void mp_heap_free(mp_heap *heap)
{
    if (!heap)
        return;
    mp_replay_free(heap->replay);
    mp_names_free(heap->names);
    mp_startup_finder_free(&heap->startup);
    mp_runtime_finder_free(&heap->runtimes);
    free(heap->functions.items);
    free(heap->files.items);
    free(heap->modules.items);
    free(heap->lines.items);
    free(heap->stacks.items);
    free(heap);
}

mp_status mp_heap_advance(mp_heap *heap, uint64_t until)
{
    mp_status status = mp_replay_run(heap->replay, until);
    if (status == MP_OK)
        status = hand_over_blocks(&heap->blocks);
    heap->blame_is_stale = true;
    return status;
}

mp_status mp_heap_refresh(mp_heap *heap)
{
    mp_status status = mp_reader_refresh(heap->reader);
    return status == MP_OK ? mp_replay_refresh(heap->replay, NULL) : status;
}

enum { LIVE, PEAK, LEAKED, ALLOCATED, MEASURES };

typedef struct {
    uint32_t stack[BATCH], pid[BATCH];
    uint8_t memory[BATCH];
    uint64_t bytes[MEASURES][BATCH], blocks[MEASURES][BATCH];
} total_batch;

static mp_status put_totals(mp_heap *heap, uint32_t index, total_batch *t, size_t row)
{
    const mp_ledger *ledger = mp_replay_ledger(heap->replay);
    mp_site *site = mp_replay_site(heap->replay, index);
    mp_amount left = mp_site_sum(ledger, site, MP_SUM_LEAKED);
    bool is_startup = false;
    mp_status status =
        left.blocks ? mp_stack_is_startup(&heap->startup, site->stream, site->stack, &is_startup)
                    : MP_OK;
    mp_kept_by kept_by = MP_KEPT_BY_PROGRAM;
    if (status == MP_OK && left.blocks && site->memory == MP_MEMORY_HEAP &&
        site->kind == MP_SITE_BLOCKS)
        status = mp_stack_kept_by(&heap->runtimes, site->stream, site->stack, &kept_by);
    site->kept_by = kept_by & 3;
    if (kept_by != MP_KEPT_BY_PROGRAM && mp_site_leaked(ledger, site).blocks < left.blocks)
        left = mp_site_leaked(ledger, site);
    const mp_amount amounts[MEASURES] = {
        mp_site_sum(ledger, site, MP_SUM_LIVE), mp_site_at_peak(ledger, site),
        is_startup ? (mp_amount){0} : left, mp_site_sum(ledger, site, MP_SUM_ALLOCATED)};
    t->stack[row] = index;
    t->pid[row] = pid_of(heap, site);
    t->memory[row] = site->memory;
    for (int measure = 0; measure < MEASURES; measure++) {
        t->bytes[measure][row] = amounts[measure].bytes;
        t->blocks[measure][row] = mp_amount_blocks(amounts[measure]);
    }
    return status;
}

mp_status mp_heap_totals(mp_heap *heap, mp_total_visitor *visit, void *context)
{
    total_batch *t = malloc(sizeof *t);
    mp_status status = t ? MP_OK : MP_NOMEM;
    size_t sites = mp_replay_ledger(heap->replay)->sites.count;
    for (size_t first = 1; status == MP_OK && first < sites; first += BATCH) {
        size_t count = MP_LOWER(sites - first, (size_t)BATCH);
        for (size_t row = 0; status == MP_OK && row < count; row++)
            status = put_totals(heap, (uint32_t)(first + row), t, row);
        if (status != MP_OK)
            break;
        status =
            visit(context, &(mp_total_columns){count, t->stack, t->pid, t->memory, t->bytes[LIVE],
                                               t->blocks[LIVE], t->bytes[PEAK], t->blocks[PEAK],
                                               t->bytes[LEAKED], t->blocks[LEAKED],
                                               t->bytes[ALLOCATED], t->blocks[ALLOCATED]});
    }
    free(t);
    return status;
}

static mp_status each_held(mp_heap *heap, size_t stream, mp_held_visitor *visit, void *context)
{
    if (stream >= mp_reader_stream_count(heap->reader))
        return MP_MISUSE;
    return mp_replay_each_held(heap->replay, mp_replay_process_of(heap->replay, stream), visit,
                               context);
}

static mp_status add_live_block(void *context, uint32_t site, const mp_event *held)
{
    mp_heap *heap = context;
    bool has_age = heap->has_details && held->type == MP_EVENT_HELD;
    add_block(heap, &(mp_lifetime){.address = held->address,
                                   .size = held->size,
                                   .weight = held->weight,
                                   .allocated = has_age ? held->time - held->value : 0,
                                   .site = site,
                                   .tid = held->tid});
    return heap->blocks.status;
}

/* It borrows the batch of ended blocks, which is empty between two advances. */
mp_status mp_heap_live(mp_heap *heap, size_t stream, mp_block_visitor *visit, void *context)
{
    block_batch *b = &heap->blocks;
    mp_block_visitor *ended = b->visit;
    void *ended_context = b->context;
    b->visit = visit;
    b->context = context;
    b->status = each_held(heap, stream, add_live_block, heap);
    mp_status status = hand_over_blocks(b);
    b->visit = ended;
    b->context = ended_context;
    b->status = MP_OK;
    return status;
}

typedef struct {
    const mp_heap *heap;
    mp_snapshot_visitor *visit;
    void *context;
    size_t stream, count;
    mp_event events[BATCH / 16];
} held_batch;

static mp_status hand_over_held(held_batch *b)
{
    mp_batch batch = {b->stream, b->events, b->count};
    b->count = 0;
    return batch.count ? b->visit(b->context, &batch) : MP_OK;
}

static mp_status add_held(void *context, uint32_t site, const mp_event *held)
{
    held_batch *b = context;
    size_t stream = site_of(b->heap, site)->stream;
    bool is_full = b->count == sizeof b->events / sizeof *b->events;
    mp_status status = is_full || stream != b->stream ? hand_over_held(b) : MP_OK;
    b->stream = stream;
    b->events[b->count++] = *held;
    return status;
}

mp_status mp_heap_snapshot(mp_heap *heap, size_t stream, mp_snapshot_visitor *visit, void *context)
{
    held_batch batch = {.heap = heap, .visit = visit, .context = context};
    mp_status status = each_held(heap, stream, add_held, &batch);
    return status == MP_OK ? hand_over_held(&batch) : status;
}

/* Reports judge wrappers by the whole replay, so what an earlier moment suggested is dropped. */
static mp_status settle_blame(mp_heap *heap)
{
    const mp_ledger *ledger = mp_replay_ledger(heap->replay);
    size_t named = MP_HIGHER(heap->stacks.count, 1);
    if (!MP_EXTEND(heap->stacks, ledger->sites.count))
        return MP_NOMEM;
    for (; named < heap->stacks.count; named++) {
        const mp_site *site = &ledger->sites.items[named];
        mp_status status = mp_names_resolve(heap->names, heap->reader, site->stream, site->stack,
                                            &heap->stacks.items[named]);
        if (status != MP_OK) {
            heap->stacks.count = named;
            return status;
        }
    }
    for (uint32_t frame = 0; frame < mp_names_frame_count(heap->names); frame++)
        mp_names_excuse(heap->names, frame, MP_EXCUSE_NONE);
    heap->blame_is_stale = !mp_excuse_suspects(heap->names, ledger, heap->stacks.items);
    return heap->blame_is_stale ? MP_NOMEM : MP_OK;
}

mp_status mp_heap_stack(mp_heap *heap, uint32_t stack, mp_frame_columns *frames)
{
    *frames = (mp_frame_columns){0};
    if (!stack || stack >= mp_replay_ledger(heap->replay)->sites.count)
        return MP_MISUSE;
    const mp_site *site = site_of(heap, stack);
    uint32_t id;
    mp_status status = heap->blame_is_stale ? settle_blame(heap) : MP_OK;
    if (status == MP_OK)
        status = mp_names_resolve(heap->names, heap->reader, site->stream, site->stack, &id);
    if (status != MP_OK)
        return status;
    const mp_named_stack *named = mp_names_stack(heap->names, id);
    size_t count = named->depth, blamed = count;
    if (!MP_EXTEND(heap->functions, count) || !MP_EXTEND(heap->files, count) ||
        !MP_EXTEND(heap->modules, count) || !MP_EXTEND(heap->lines, count))
        return MP_NOMEM;
    uint32_t headline = named->headline;
    for (size_t i = 0; i < count; i++, named = mp_names_stack(heap->names, named->parent)) {
        const mp_named_frame *frame = mp_names_frame(heap->names, named->frame);
        heap->functions.items[i] = frame->label;
        heap->files.items[i] = frame->file;
        heap->modules.items[i] = frame->module;
        heap->lines.items[i] = frame->line;
        if (blamed == count && named->frame == headline)
            blamed = i;
    }
    *frames = (mp_frame_columns){
        count, heap->functions.items, heap->files.items, heap->modules.items, heap->lines.items,
        blamed};
    return MP_OK;
}

mp_status mp_heap_verdict(mp_heap *heap, unsigned *verdict)
{
    mp_coverage coverage = {0};
    mp_status status = mp_coverage_of_files(&coverage, heap->reader, NULL, NULL);
    if (status == MP_OK)
        status = mp_coverage_of_replay(&coverage, heap->reader, heap->replay);
    *verdict = (mp_coverage_is_partial(&coverage) ? MP_VERDICT_PARTIAL : 0u) |
               (coverage.cut ? MP_VERDICT_CUT : 0u) | (coverage.damaged ? MP_VERDICT_DAMAGED : 0u);
    mp_coverage_free(&coverage);
    return status;
}
