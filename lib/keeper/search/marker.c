#include "lib/keeper/search/marker.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORD = 8,
    LEAST_STRIDE_BITS = 9,
    USUAL_SIGNPOSTS = 1 << 20, /* at most, unless there are very many blocks */
    BLOCKS_PER_SIGNPOST = 4,
    BLOCK_OVERHEAD = 16,
    MOST_SIGNS = 2048, /* for one block */
    MOST_STEPS = 64,
    ADDRESS_BITS = 48,
    NEAR_BLOCKS = 16 << 10,
    SIFTED_WORDS = 512,
    FULL_BATCH = 128,
    CACHE_LINE = 64,
    LARGEST_ALIGNMENT = 4096,
    GIBIBYTE = 1 << 30,
    SPARE_LINKS = 1 << 16 /* and one for each lost block */
};
enum { CELL = 256, CELLS = 1 << 22, BITS = 64 };
#define NO_BLOCK SIZE_MAX

static uint64_t end_of(const mp_marked_block *block)
{
    return block->start + MP_HIGHER((uint64_t)block->size, 1);
}

void mp_marker_add_block(mp_marker *m, uint64_t start, uint64_t size, unsigned traits)
{
    size_t count = m->blocks.count;
    if ((start | size) >> 56 || (count && start < end_of(&m->blocks.items[count - 1])))
        return;
    mp_marked_block block = {start, size & (UINT64_MAX >> 8), traits & 3, MP_BLOCK_LOST};
    m->failed |= count == UINT32_MAX || !MP_PUSH(NULL, m->blocks, block);
}

void mp_marker_forget_blocks(mp_marker *m)
{
    m->blocks.count = 0;
}

static void promote(mp_marker *m, size_t index, mp_block_class class)
{
    m->reached += class == MP_BLOCK_REACHABLE;
    m->blocks.items[index].class = class & 3;
    mp_sweep_add(&m->pending, index);
}

/* With the byte just past the block, for an empty array. */
static void occupy(mp_marker *m, const mp_marked_block *block)
{
    uint64_t cell = block->start / CELL, last = MP_LOWER(end_of(block) / CELL, cell + CELLS);
    while (cell <= last) {
        bool is_whole = cell % BITS == 0 && last - cell >= BITS;
        m->occupied[cell % CELLS / BITS] |= is_whole ? UINT64_MAX : UINT64_C(1) << cell % BITS;
        cell += is_whole ? BITS : 1;
    }
}

/* Twice as many as the blocks cover strides, so that few share one. */
static bool make_signposts(mp_marker *m)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < m->blocks.count; i++)
        bytes += MP_LOWER((uint64_t)m->blocks.items[i].size, MOST_SIGNS << LEAST_STRIDE_BITS) +
                 BLOCK_OVERHEAD;
    const size_t most = MP_HIGHER(m->blocks.count / BLOCKS_PER_SIGNPOST, USUAL_SIGNPOSTS);
    size_t count = BITS;
    for (m->stride_bits = LEAST_STRIDE_BITS; count / 2 < bytes >> m->stride_bits;) {
        if (count < most)
            count *= 2;
        else
            m->stride_bits++;
    }
    m->signpost_mask = count - 1;
    return (m->signposts = calloc(count, sizeof *m->signposts)) != NULL;
}

/* For each stride that the block touches, unless the block before it reaches into that. */
static void post_signs(mp_marker *m, size_t index)
{
    const mp_marked_block *block = &m->blocks.items[index];
    const unsigned bits = m->stride_bits;
    uint64_t stride = block->start >> bits;
    const uint64_t last = MP_LOWER(end_of(block) >> bits, stride + MOST_SIGNS);
    for (stride += index && end_of(block - 1) >> bits == stride; stride <= last; stride++)
        m->signposts[stride & m->signpost_mask] =
            (uint32_t)(index - (index && stride << bits < block->start));
}

static bool may_be_in_block(const mp_marker *m, uint64_t address)
{
    const uint64_t cell = address / CELL;
    return address - m->lowest < m->extent && m->occupied[cell % CELLS / BITS] >> cell % BITS & 1;
}

void mp_marker_begin(mp_marker *m)
{
    m->occupied = calloc(CELLS / BITS, sizeof *m->occupied);
    m->failed |= !m->occupied || !make_signposts(m) || !mp_sweep_init(&m->pending, m->blocks.count);
    if (m->failed)
        m->blocks.count = 0;
    m->giving = MP_BLOCK_REACHABLE;
    if (m->blocks.count) {
        m->lowest = m->blocks.items[0].start;
        m->extent = end_of(&m->blocks.items[m->blocks.count - 1]) + 1 - m->lowest;
    }
    for (size_t i = 0; i < m->blocks.count; i++) {
        occupy(m, &m->blocks.items[i]);
        post_signs(m, i);
        if (m->blocks.items[i].traits & MP_TRAIT_ROOT)
            promote(m, i, MP_BLOCK_REACHABLE);
    }
}

static const uint32_t *signpost_of(const mp_marker *m, uint64_t address)
{
    return &m->signposts[address >> m->stride_bits & m->signpost_mask];
}

/* The last block that starts at or before the address. There must be one. */
static size_t bisect(const mp_marker *m, uint64_t address)
{
    size_t index = 0;
    for (size_t left = m->blocks.count; left > 1; left -= left / 2)
        index += m->blocks.items[index + left / 2].start <= address ? left / 2 : 0;
    return index;
}

static bool is_before(const mp_marker *m, size_t index, uint64_t address)
{
    return index < m->blocks.count && m->blocks.items[index].start <= address;
}

/* The same, in a few steps from the signpost, unless that was taken by a place far away. */
static size_t block_before(const mp_marker *m, uint64_t address)
{
    const uint64_t stride = address >> m->stride_bits;
    size_t index = *signpost_of(m, address);
    if (!is_before(m, index, address) || is_before(m, index + 1, (stride << m->stride_bits) - 1))
        return bisect(m, address);
    for (int steps = 0; is_before(m, index + 1, address); steps++, index++)
        if (steps == MOST_STEPS)
            return bisect(m, address);
    return index;
}

static size_t block_at(const mp_marker *m, uint64_t address)
{
    if (!may_be_in_block(m, address))
        return NO_BLOCK;
    size_t index = block_before(m, address);
    const mp_marked_block *block = &m->blocks.items[index];
    /* An empty array from new[] is only its count, and the program points just past that. */
    bool is_empty_array = block->size == WORD && address == block->start + WORD;
    return address < end_of(block) || is_empty_array ? index : NO_BLOCK;
}

static bool starts_block(const mp_marker *m, uint64_t address)
{
    size_t index = block_at(m, address);
    return index != NO_BLOCK && m->blocks.items[index].start == address;
}

static uint64_t word_at(const mp_marker *m, uint64_t address)
{
    uint64_t count = 1;
    const uint64_t *word = m->memory.read(m->memory.context, address, &count);
    return word ? *word : 0;
}

/* Whether the block is laid out so that its owner would point to this offset. */
static bool is_usual_offset(const mp_marker *m, const mp_marked_block *block, uint64_t offset)
{
    if (block->traits & MP_TRAIT_HEADED)
        return true;
    if ((block->start | offset) % WORD)
        return false;
    const uint64_t size = block->size, first = word_at(m, block->start);
    /* A count of bytes or of elements: sqlite's allocator, and new[] with a destructor. */
    if (offset == WORD && (size == WORD || first == size || (first && (size - WORD) % first == 0)))
        return true;
    /* A block that its owner has aligned, which keeps its true start beside the aligned one. */
    const uint64_t place = block->start + offset;
    if (place % (2 * WORD) == 0 && offset <= LARGEST_ALIGNMENT &&
        (word_at(m, place - WORD) == block->start || word_at(m, place + WORD) == block->start))
        return true;
    /* The loader's vector of a thread's thread-local blocks, after its length. */
    if (offset == 2 * WORD && size % (2 * WORD) == 0 && first == size / (2 * WORD) - 2)
        return true;
    /* libstdc++'s older std::string, after its length, capacity and count of owners. */
    if (offset == 3 * WORD) {
        uint64_t capacity = word_at(m, block->start + WORD);
        if (capacity + 3 * WORD + 1 == size && first <= capacity)
            return true;
    }
    /* A base class other than the first. */
    return m->memory.is_vtable(m->memory.context, first) &&
           m->memory.is_vtable(m->memory.context, word_at(m, block->start + offset));
}

static void note_link(mp_marker *m, size_t index)
{
    const mp_lost_link link = {(uint32_t)m->scanned, (uint32_t)index};
    const bool is_first = m->blocks.items[index].class == MP_BLOCK_LOST && index != m->leader;
    const bool repeats =
        m->links.count && !memcmp(&m->links.items[m->links.count - 1], &link, sizeof link);
    if (index == m->scanned || repeats || (!is_first && !m->spare_links))
        return;
    m->spare_links -= !is_first;
    m->failed |= !MP_PUSH(NULL, m->links, link);
}

/* A `disguised` pointer may be no pointer at all, so it makes a block possibly lost at best. */
static void follow(mp_marker *m, uint64_t address, bool disguised)
{
    size_t index = block_at(m, address);
    if (index == NO_BLOCK)
        return;
    mp_marked_block *block = &m->blocks.items[index];
    uint64_t offset = address - block->start;
    /* A large block may span the start of a gibibyte, where many words point by accident: the keys
     * of jemalloc's cache, and stale pointers whose low half is now a small integer. */
    if (offset > LARGEST_ALIGNMENT && address % GIBIBYTE < LARGEST_ALIGNMENT)
        return;
    if (m->giving == MP_BLOCK_INDIRECT && block->class <= m->giving && !(offset && disguised))
        note_link(m, index);
    if (block->class >= m->giving || (m->giving == MP_BLOCK_INDIRECT && index == m->leader))
        return;
    if (offset && (disguised || (m->in_malloc_state && address % (2 * WORD) == 0 &&
                                 offset + WORD >= block->size)))
        return;
    if (m->giving == MP_BLOCK_INDIRECT && index < m->leader)
        block->class = MP_BLOCK_INDIRECT; /* an earlier leader, whose group is gathered already */
    else if (m->giving != MP_BLOCK_REACHABLE ||
             (!disguised && (!offset || is_usual_offset(m, block, offset))))
        promote(m, index, m->giving);
    else
        block->class = MP_BLOCK_POSSIBLE;
}

/* Python stores an integer in digits of 30 bits, each in 32. */
static uint64_t as_python_integer(uint64_t word)
{
    return (word & UINT32_MAX) | word >> 32 << 30;
}

static void follow_python_integer(mp_marker *m, uint64_t word)
{
    uint64_t value = as_python_integer(word);
    if (!(word >> 30 & 3) && starts_block(m, value))
        follow(m, value, false);
}

void mp_marker_add_registers(mp_marker *m, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        /* Lock-free lists and interpreters keep a tag in the bits that no address uses. */
        uint64_t word = words[i], untagged = word & ((UINT64_C(1) << ADDRESS_BITS) - 1);
        if (may_be_in_block(m, word))
            follow(m, word, false);
        else if (word >> ADDRESS_BITS && may_be_in_block(m, untagged))
            follow(m, untagged, true);
        if (m->python_integers && word >> 32 && !(word >> (ADDRESS_BITS + 2)))
            follow_python_integer(m, word);
    }
}

/* As may_be_in_block, with no branch, since which words are pointers is hard to predict. */
static size_t count_if_near_block(const mp_marker *m, uint64_t address)
{
    const uint64_t is_inside = address - m->lowest < m->extent, cell = address / CELL & -is_inside;
    return (size_t)(m->occupied[cell % CELLS / BITS] >> cell % BITS & is_inside);
}

/* Copies the words that mp_marker_add_registers might make something of, and counts them. */
static size_t sift(const mp_marker *m, const uint64_t *words, size_t count, uint64_t *restrict kept)
{
    const uint64_t address_mask = (UINT64_C(1) << ADDRESS_BITS) - 1;
    size_t found = 0;
    if (m->lowest + m->extent > address_mask) {
        memcpy(kept, words, count * WORD);
        return count;
    }
    for (size_t i = 0; !m->python_integers && i < count; i++) {
        kept[found] = words[i];
        found += count_if_near_block(m, words[i] & address_mask);
    }
    for (size_t i = 0; m->python_integers && i < count; i++) {
        kept[found] = words[i];
        found += count_if_near_block(m, words[i] & address_mask) |
                 count_if_near_block(m, as_python_integer(words[i]));
    }
    return found;
}

/* An address below 1 GiB is a Python integer of one digit, which fills half a word. The other half
 * is stale, or outside the block. So the digit is found by the count before it: 1, or from Python
 * 3.12 on, 8. `next` is the address after the words, which this may void. */
static size_t sift_short_integers(const mp_marker *m, const uint64_t *words, size_t count,
                                  uint64_t next, uint64_t *restrict kept)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (words[i] != 1 && words[i] != 1 << 3)
            continue;
        const uint32_t digit = (uint32_t)(i + 1 < count ? words[i + 1] : word_at(m, next));
        if (digit < GIBIBYTE && starts_block(m, digit))
            kept[found++] = digit;
    }
    return found;
}

static bool has_reached_all(const mp_marker *m)
{
    return m->reached == m->blocks.count;
}

/* Words that have passed the sieve, and are yet to be followed. */
typedef struct {
    size_t count;
    uint64_t words[FULL_BATCH + 2 * SIFTED_WORDS];
} pointer_batch;

/* Each pointer misses the cache twice, and in a batch those misses overlap. */
static void follow_batch(mp_marker *m, pointer_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        __builtin_prefetch(signpost_of(m, batch->words[i]));
    for (size_t i = 0; i < batch->count; i++) {
        const uintptr_t near = (uintptr_t)&m->blocks.items[*signpost_of(m, batch->words[i])];
        __builtin_prefetch((const void *)near);
        __builtin_prefetch((const void *)(near + CACHE_LINE));
    }
    mp_marker_add_registers(m, batch->words, batch->count);
    batch->count = 0;
}

/* It may leave pointers in the batch. */
static void gather(mp_marker *m, uint64_t start, uint64_t end, pointer_batch *batch)
{
    for (uint64_t at = (start + WORD - 1) / WORD * WORD, count;
         at + WORD <= end && !has_reached_all(m); at += count * WORD) {
        count = (end - at) / WORD;
        const uint64_t *words = m->memory.read(m->memory.context, at, &count);
        if (!words)
            continue;
        /* Following a pointer may read too, which voids `words`. */
        count = MP_LOWER(count, SIFTED_WORDS);
        batch->count += sift(m, words, (size_t)count, batch->words + batch->count);
        if (m->python_integers && m->lowest < GIBIBYTE)
            batch->count += sift_short_integers(m, words, (size_t)count, at + count * WORD,
                                                batch->words + batch->count);
        if (batch->count >= FULL_BATCH)
            follow_batch(m, batch);
    }
}

static void scan(mp_marker *m, uint64_t start, uint64_t end)
{
    pointer_batch batch;
    batch.count = 0;
    gather(m, start, end, &batch);
    follow_batch(m, &batch);
}

void mp_marker_add_root(mp_marker *m, uint64_t start, uint64_t end, bool malloc_state)
{
    if (has_reached_all(m))
        return;
    m->in_malloc_state = malloc_state;
    for (size_t i = start < m->lowest ? 0 : block_before(m, start);
         i < m->blocks.count && m->blocks.items[i].start < end; i++) {
        scan(m, start, m->blocks.items[i].start);
        start = MP_HIGHER(start, end_of(&m->blocks.items[i]));
    }
    scan(m, start, end);
    m->in_malloc_state = false;
}

void mp_marker_add_code(mp_marker *m, uint64_t start, uint64_t end)
{
    uint64_t pair[2] = {0};
    for (uint64_t at = start, count; at < end && !has_reached_all(m); at += count * WORD) {
        count = (end - at + WORD - 1) / WORD;
        const uint64_t *word = m->memory.read(m->memory.context, at, &count);
        count = word ? 1 : count;
        pair[0] = pair[1];
        pair[1] = word ? *word : 0;
        for (size_t offset = 1; offset < WORD; offset++) {
            uint64_t value;
            memcpy(&value, (const char *)pair + offset, sizeof value);
            if (starts_block(m, value))
                follow(m, value, false);
        }
    }
}

void mp_marker_pin(mp_marker *m, uint64_t address)
{
    size_t index = block_at(m, address);
    if (index != NO_BLOCK && m->blocks.items[index].class != MP_BLOCK_REACHABLE)
        promote(m, index, MP_BLOCK_REACHABLE);
}

static uint64_t used_end_of(const mp_marker *m, size_t index)
{
    const mp_marked_block *block = &m->blocks.items[index];
    if (!m->usable_size)
        return block->start + block->size;
    uint64_t end = block->start + m->usable_size(m->memory.context, block->start, block->size);
    return index + 1 < m->blocks.count ? MP_LOWER(end, block[1].start) : end;
}

/* A sweep steps back for blocks that are near, since their pages are likely to be cached still. */
static bool take_pending(mp_marker *m)
{
    return !m->failed && !has_reached_all(m) &&
           mp_sweep_take(&m->pending, m->scanned - MP_LOWER(m->scanned, NEAR_BLOCKS), &m->scanned);
}

void mp_marker_spread(mp_marker *m)
{
    pointer_batch batch;
    batch.count = 0;
    for (bool has_block; (has_block = take_pending(m)) || batch.count;) {
        if (has_block)
            gather(m, m->blocks.items[m->scanned].start, used_end_of(m, m->scanned), &batch);
        /* Among lost blocks, each link names the block that it comes from. */
        if (!has_block || m->giving == MP_BLOCK_INDIRECT)
            follow_batch(m, &batch);
    }
}

static int compare_links(const void *left, const void *right)
{
    const mp_lost_link *a = left, *b = right;
    return a->to != b->to ? MP_ORDER(a->to, b->to) : MP_ORDER(a->from, b->from);
}

bool mp_marker_finish(mp_marker *m)
{
    mp_marker_spread(m);
    m->giving = MP_BLOCK_POSSIBLE;
    for (size_t i = 0; i < m->blocks.count; i++)
        if (m->blocks.items[i].class == MP_BLOCK_POSSIBLE)
            promote(m, i, MP_BLOCK_POSSIBLE);
    mp_marker_spread(m);
    m->giving = MP_BLOCK_INDIRECT;
    m->spare_links = SPARE_LINKS;
    for (size_t i = 0; i < m->blocks.count; i++)
        m->spare_links += m->blocks.items[i].class == MP_BLOCK_LOST;
    for (m->leader = 0; m->leader < m->blocks.count; m->leader++) {
        if (m->blocks.items[m->leader].class == MP_BLOCK_LOST) {
            promote(m, m->leader, MP_BLOCK_LOST);
            mp_marker_spread(m);
        }
    }
    MP_SORT(m->links, compare_links);
    return !m->failed;
}

void mp_marker_free(mp_marker *m)
{
    free(m->occupied);
    MP_CLEAR(NULL, m->blocks);
    free(m->signposts);
    mp_sweep_free(&m->pending);
    MP_CLEAR(NULL, m->links);
}
