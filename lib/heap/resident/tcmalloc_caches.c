#include "lib/heap/resident/tcmalloc_caches.h"

#include "lib/heap/resident/classes.h"

enum {
    PAGE = 8 << 10,
    LARGEST_CACHED = 256 << 10,
    CLASSES = 96,
    BATCH_BYTES = 64 << 10,
    MOST_IN_BATCH = 32,
    FIRST_BATCHES = 16,
    MOST_BATCHES = 64,
    TRANSFER_BYTES = 1 << 20,
    LONGEST_LIST = 8192,
    MOST_OVERFLOWS = 3,
    ALLOWANCE_STEP = 64 << 10,
    ALL_ALLOWANCES = 32 << 20
};

/* The newest is last. 0 stands for a block that came from a span, and has not been seen yet. */
typedef MP_VECTOR(uint64_t) block_stack;

typedef struct {
    uint64_t slot;
    size_t batch, capacity, most; /* in blocks; the last two are the transfer cache's */
    size_t in_spans;              /* free blocks, as if no span were ever emptied */
    block_stack transfer;
} cached_class;

typedef struct {
    block_stack blocks;
    size_t limit;
    size_t idle; /* the fewest that it has held since the last scavenge */
    unsigned overflows;
} free_list;

typedef struct {
    free_list lists[CLASSES];
    uint64_t bytes, allowance;
} thread_cache;

struct mp_tcmalloc_caches {
    cached_class classes[CLASSES];
    size_t class_count, next_donor;
    mp_map class_of_slot, class_of_page; /* the value is 1 + the index */
    mp_map thread_index;
    MP_VECTOR(thread_cache *) threads;
    MP_VECTOR(uint32_t) unused_threads;
    uint64_t allowances;
    bool failed;
};

mp_tcmalloc_caches *mp_tcmalloc_caches_new(void)
{
    mp_tcmalloc_caches *all = calloc(1, sizeof *all);
    for (uint64_t slot = mp_slot_size(MP_TCMALLOC, 1);
         all && slot <= LARGEST_CACHED && all->class_count < CLASSES;
         slot = mp_slot_size(MP_TCMALLOC, slot + 1)) {
        size_t batch = (size_t)MP_LOWER(MP_HIGHER(BATCH_BYTES / slot, 2), MOST_IN_BATCH);
        size_t batches = (size_t)MP_LOWER(TRANSFER_BYTES / (slot * batch), MOST_BATCHES);
        all->classes[all->class_count++] =
            (cached_class){.slot = slot,
                           .batch = batch,
                           .capacity = MP_LOWER(batches, FIRST_BATCHES) * batch,
                           .most = batches * batch};
        all->failed |=
            !mp_map_put(&all->class_of_slot, (mp_map_slot){slot, (uint32_t)all->class_count, 0});
    }
    return all;
}

static void raise_allowance(mp_tcmalloc_caches *all, thread_cache *thread)
{
    if (thread->allowance && all->allowances >= ALL_ALLOWANCES)
        return;
    thread->allowance += ALLOWANCE_STEP;
    all->allowances += ALLOWANCE_STEP;
}

static thread_cache *thread_for(mp_tcmalloc_caches *all, uint32_t tid)
{
    const mp_map_slot *known = mp_map_get(&all->thread_index, mp_map_key(0, tid));
    if (known)
        return all->threads.items[known->extra];
    uint32_t index = (uint32_t)all->threads.count;
    if (all->unused_threads.count) {
        index = all->unused_threads.items[--all->unused_threads.count];
    } else {
        thread_cache *fresh = calloc(1, sizeof *fresh);
        if (!fresh || !MP_PUSH(NULL, all->threads, fresh)) {
            free(fresh);
            all->failed = true;
            return NULL;
        }
    }
    all->failed |= !mp_map_put(&all->thread_index, (mp_map_slot){mp_map_key(0, tid), 1, index});
    thread_cache *thread = all->threads.items[index];
    for (size_t i = 0; i < CLASSES; i++)
        thread->lists[i].limit = 1;
    raise_allowance(all, thread);
    return thread;
}

static void move_newest(mp_tcmalloc_caches *all, block_stack *from, block_stack *to, size_t count)
{
    from->count -= count;
    for (size_t i = 0; to && i < count; i++)
        all->failed |= !MP_PUSH(NULL, *to, from->items[from->count + i]);
}

/* A full transfer cache grows at the cost of the others, which take turns. The second that it asks
 * must give way even if it is full too. */
static bool make_room(mp_tcmalloc_caches *all, cached_class *class)
{
    for (int turn = 0;
         turn < 2 && class->transfer.count == class->capacity && class->capacity < class->most;
         turn++) {
        cached_class *donor = &all->classes[all->next_donor++ % all->class_count];
        if (donor == class || !donor->capacity ||
            (!turn && donor->transfer.count == donor->capacity))
            continue;
        donor->capacity -= donor->batch;
        donor->transfer.count = MP_LOWER(donor->transfer.count, donor->capacity);
        class->capacity += class->batch;
    }
    return class->transfer.count < class->capacity;
}

/* Only whole batches go to the transfer cache. The rest return to their spans. */
static void release(mp_tcmalloc_caches *all, thread_cache *thread, size_t index, size_t count)
{
    cached_class *class = &all->classes[index];
    free_list *list = &thread->lists[index];
    count = MP_LOWER(count, list->blocks.count);
    thread->bytes -= count * class->slot;
    for (size_t part; count; count -= part) {
        part = MP_LOWER(count, class->batch);
        bool fits = part == class->batch && make_room(all, class);
        move_newest(all, &list->blocks, fits ? &class->transfer : NULL, part);
        class->in_spans += fits ? 0 : part;
    }
    list->idle = MP_LOWER(list->idle, list->blocks.count);
}

static void scavenge(mp_tcmalloc_caches *all, thread_cache *thread)
{
    for (size_t i = 0; i < all->class_count; i++) {
        free_list *list = &thread->lists[i];
        const size_t batch = all->classes[i].batch;
        if (list->idle && list->limit > batch)
            list->limit = MP_HIGHER(list->limit - batch, batch);
        if (list->idle)
            release(all, thread, i, MP_HIGHER(list->idle / 2, 1));
        list->idle = list->blocks.count;
    }
    raise_allowance(all, thread);
}

static void refill(mp_tcmalloc_caches *all, thread_cache *thread, size_t index)
{
    cached_class *class = &all->classes[index];
    free_list *list = &thread->lists[index];
    size_t count = MP_LOWER(list->limit, class->batch);
    if (count == class->batch && class->transfer.count) {
        move_newest(all, &class->transfer, &list->blocks, count);
    } else {
        /* No more than one new span is begun for a refill. */
        if (!class->in_spans)
            class->in_spans = (size_t)(mp_tcmalloc_span(class->slot) / class->slot);
        count = MP_LOWER(count, class->in_spans);
        class->in_spans -= count;
        for (size_t i = 0; i < count; i++)
            all->failed |= !MP_PUSH(NULL, list->blocks, 0);
    }
    thread->bytes += count * class->slot;
    list->limit += list->limit < class->batch ? 1 : class->batch;
    if (list->limit > LONGEST_LIST)
        list->limit -= class->batch;
}

static void take_alloc(mp_tcmalloc_caches *all, const mp_event *event)
{
    const mp_map_slot *class =
        mp_map_get(&all->class_of_slot, mp_slot_size(MP_TCMALLOC, event->size));
    const uint32_t number = class ? class->value : 0;
    const uint64_t page = event->address / PAGE + 1;
    mp_map_slot *known = mp_map_get(&all->class_of_page, page);
    if (known && number)
        known->value = number;
    else if (known)
        mp_map_remove(&all->class_of_page, known);
    else if (number)
        all->failed |= !mp_map_put(&all->class_of_page, (mp_map_slot){page, number, 0});
    thread_cache *thread = number ? thread_for(all, event->tid) : NULL;
    if (!thread)
        return;
    free_list *list = &thread->lists[number - 1];
    if (!list->blocks.count)
        refill(all, thread, number - 1);
    if (all->failed)
        return;
    thread->bytes -= all->classes[number - 1].slot;
    list->blocks.count--;
    list->idle = MP_LOWER(list->idle, list->blocks.count);
}

static void take_free(mp_tcmalloc_caches *all, const mp_event *event)
{
    const mp_map_slot *known = mp_map_get(&all->class_of_page, event->address / PAGE + 1);
    thread_cache *thread = known ? thread_for(all, event->tid) : NULL;
    if (!thread)
        return;
    const size_t index = known->value - 1, batch = all->classes[index].batch;
    free_list *list = &thread->lists[index];
    all->failed |= !MP_PUSH(NULL, list->blocks, event->address);
    thread->bytes += all->classes[index].slot;
    if (list->blocks.count > list->limit) {
        release(all, thread, index, batch);
        if (list->limit < batch) {
            list->limit++;
        } else if (list->limit > batch && ++list->overflows > MOST_OVERFLOWS) {
            list->limit -= batch;
            list->overflows = 0;
        }
    }
    if (thread->bytes > thread->allowance)
        scavenge(all, thread);
}

static void clear_thread(thread_cache *thread)
{
    for (size_t i = 0; i < CLASSES; i++)
        MP_CLEAR(NULL, thread->lists[i].blocks);
    *thread = (thread_cache){0};
}

static void end_thread(mp_tcmalloc_caches *all, uint32_t tid)
{
    mp_map_slot *known = mp_map_get(&all->thread_index, mp_map_key(0, tid));
    if (!known)
        return;
    thread_cache *thread = all->threads.items[known->extra];
    for (size_t i = 0; i < all->class_count; i++)
        release(all, thread, i, SIZE_MAX);
    all->allowances -= thread->allowance;
    clear_thread(thread);
    all->failed |= !MP_PUSH(NULL, all->unused_threads, known->extra);
    mp_map_remove(&all->thread_index, known);
}

bool mp_tcmalloc_caches_take(mp_tcmalloc_caches *all, const mp_event *event)
{
    const bool is_pooled = event->kind == MP_CALL_POOL_ALLOC || event->kind == MP_CALL_POOL_FREE ||
                           (event->kind >= MP_CALL_PY_MALLOC && event->kind <= MP_CALL_PY_REALLOC &&
                            event->type != MP_EVENT_FREE && event->size <= MP_LARGEST_POOLED);
    if (event->type == MP_EVENT_THREAD && event->kind == MP_THREAD_END)
        end_thread(all, event->tid);
    else if ((event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_HELD) && !is_pooled)
        take_alloc(all, event);
    else if (event->type == MP_EVENT_FREE && !is_pooled)
        take_free(all, event);
    return !all->failed;
}

static bool list_stack(const block_stack *stack, mp_cached_block block, mp_cached_blocks *into)
{
    for (size_t i = 0; i < stack->count; i++) {
        block.address = stack->items[i];
        if (block.address && !MP_PUSH(NULL, *into, block))
            return false;
    }
    return true;
}

bool mp_tcmalloc_caches_list(const mp_tcmalloc_caches *all, size_t process, mp_cached_blocks *into)
{
    bool ok = true;
    for (size_t i = 0; ok && i < all->class_count; i++) {
        const mp_cached_block block = {.process = process, .size = all->classes[i].slot};
        ok = list_stack(&all->classes[i].transfer, block, into);
        for (size_t j = 0; ok && j < all->threads.count; j++)
            ok = list_stack(&all->threads.items[j]->lists[i].blocks, block, into);
    }
    return ok;
}

void mp_tcmalloc_caches_free(mp_tcmalloc_caches *all)
{
    if (!all)
        return;
    for (size_t i = 0; i < all->threads.count; i++) {
        clear_thread(all->threads.items[i]);
        free(all->threads.items[i]);
    }
    for (size_t i = 0; i < all->class_count; i++)
        MP_CLEAR(NULL, all->classes[i].transfer);
    MP_CLEAR(NULL, all->threads);
    MP_CLEAR(NULL, all->unused_threads);
    mp_map_clear(NULL, &all->class_of_slot);
    mp_map_clear(NULL, &all->class_of_page);
    mp_map_clear(NULL, &all->thread_index);
    free(all);
}
