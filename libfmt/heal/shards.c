#include "libfmt/heal/shards.h"

#include "libfmt/parity/code.h"

#include <string.h>

enum { STRETCH = 128 << 10, FILTER_BITS = 1 << 16, ROLLING_COST = 3, CHECKING_SHARE = 4 };

bool mp_shards_open(mp_healer *healer, mp_shards *shards, const mp_landmark *record)
{
    memset(shards->known, 0, sizeof shards->known);
    shards->count = 0;
    shards->bytes = NULL;
    if (record->length > MP_HEADER_SIZE + MP_TABLE_MAX)
        return false;
    const uint8_t *bytes =
        mp_healer_view(healer, healer->file, record->offset, (size_t)record->length);
    mp_record header;
    return bytes && mp_record_decode(bytes, &header) && mp_may_be_table(&header) &&
           mp_table_decode(bytes + MP_HEADER_SIZE, (size_t)record->length - MP_HEADER_SIZE,
                           &shards->table);
}

static void take(mp_shards *shards, unsigned shard, const uint8_t *bytes, uint64_t place)
{
    shards->count += !shards->known[shard];
    shards->known[shard] = true;
    shards->places[shard] = place;
    shards->latest = shard;
    if (shards->bytes)
        memcpy(shards->bytes + (size_t)shard * shards->table.shard_size, bytes,
               mp_shard_length(&shards->table, shard));
}

bool mp_shards_try(mp_healer *healer, mp_shards *shards, unsigned shard, uint64_t offset)
{
    size_t length = mp_shard_length(&shards->table, shard);
    const uint8_t *bytes = mp_healer_spend(healer, length / CHECKING_SHARE)
                               ? mp_healer_view(healer, healer->file, offset, length)
                               : NULL;
    if (!bytes || mp_shard_check(0, bytes, length) != shards->table.checks[shard])
        return false;
    take(shards, shard, bytes, offset);
    return true;
}

/* A CRC is linear, apart from a constant for each length. So the check of the next window follows
 * from that of this one, the byte that enters and the byte that leaves. */
typedef struct {
    size_t length;
    uint64_t constant;
    uint64_t entering[256], leaving[256];
    uint8_t filter[FILTER_BITS / 8]; /* by the low bits of the wanted checks, less the constant */
} roller;

static uint64_t after_zeros(uint64_t check, size_t count)
{
    static const uint8_t zeros[2048];
    for (size_t part; count; count -= part) {
        part = MP_LOWER(count, sizeof zeros);
        check = mp_shard_check(check, zeros, part);
    }
    return check;
}

static void start_roller(roller *roll, size_t length)
{
    roll->length = length;
    roll->constant = after_zeros(0, length);
    uint64_t one_zero = after_zeros(0, 1), all_zeros = after_zeros(roll->constant, 1);
    roll->entering[0] = roll->leaving[0] = 0;
    for (unsigned bit = 1; bit < 256; bit *= 2) {
        uint64_t check = mp_shard_check(0, &(uint8_t){(uint8_t)bit}, 1);
        uint64_t leaving = after_zeros(check, length) ^ all_zeros;
        for (unsigned lower = 0; lower < bit; lower++) {
            roll->entering[bit + lower] = roll->entering[lower] ^ check ^ one_zero;
            roll->leaving[bit + lower] = roll->leaving[lower] ^ leaving;
        }
    }
}

static bool is_wanted(const mp_shards *shards, unsigned shard, size_t length)
{
    return !shards->known[shard] && mp_shard_length(&shards->table, shard) == length;
}

/* False if no shard of the roller's length is wanted. */
static bool fill_filter(roller *roll, const mp_shards *shards, const mp_shard_search *search)
{
    bool any = false;
    memset(roll->filter, 0, sizeof roll->filter);
    for (unsigned shard = search->first; shard < search->end; shard++) {
        if (!is_wanted(shards, shard, roll->length))
            continue;
        size_t bit = (shards->table.checks[shard] ^ roll->constant) % FILTER_BITS;
        roll->filter[bit / 8] |= (uint8_t)(1u << bit % 8);
        any = true;
    }
    return any;
}

/* Tries the first `starts` offsets of the bytes, which stand at `offset`. */
static void roll_over(mp_healer *healer, mp_shards *shards, const mp_shard_search *search,
                      const roller *roll, const uint8_t *bytes, size_t starts, uint64_t offset)
{
    uint64_t sum = mp_shard_check(0, bytes, roll->length) ^ roll->constant;
    for (size_t at = 0;; at++) {
        if (roll->filter[sum % FILTER_BITS / 8] >> sum % 8 & 1) {
            for (unsigned shard = search->first; shard < search->end; shard++)
                if (shards->table.checks[shard] == (sum ^ roll->constant) &&
                    is_wanted(shards, shard, roll->length))
                    take(shards, shard, bytes + at,
                         search->file == healer->file ? offset + at : MP_ELSEWHERE);
            if (shards->count >= search->enough ||
                !mp_healer_spend(healer, search->end - search->first))
                return;
        }
        if (at + 1 == starts)
            return;
        sum = sum >> 8 ^ roll->entering[(uint8_t)sum ^ bytes[at + roll->length]] ^
              roll->leaving[bytes[at]];
    }
}

static void search_length(mp_healer *healer, mp_shards *shards, const mp_shard_search *search,
                          size_t length)
{
    uint64_t to = MP_LOWER(search->to, search->file->size);
    if (shards->count >= search->enough || search->from + length > to ||
        !mp_healer_spend(healer, length + sizeof(roller) / CHECKING_SHARE))
        return;
    roller roll;
    start_roller(&roll, length);
    for (uint64_t at = search->from; at + length <= to && shards->count < search->enough;
         at += STRETCH) {
        size_t starts = (size_t)MP_LOWER(to - length + 1 - at, STRETCH);
        const uint8_t *bytes =
            fill_filter(&roll, shards, search) && mp_healer_spend(healer, starts * ROLLING_COST)
                ? mp_healer_view(healer, search->file, at, starts + length - 1)
                : NULL;
        if (!bytes)
            return;
        roll_over(healer, shards, search, &roll, bytes, starts, at);
    }
}

void mp_shards_search(mp_healer *healer, mp_shards *shards, mp_shard_search search)
{
    const mp_group_table *table = &shards->table;
    size_t last = mp_shard_length(table, table->data_shards - 1);
    search_length(healer, shards, &search, table->shard_size);
    if (last != table->shard_size && search.first < table->data_shards)
        search_length(healer, shards, &search, last);
}
