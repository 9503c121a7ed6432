/* Turns a group's bytes into its records, and finds those that a file already has. */
#include "lib/base/bytes.h"
#include "libfmt/input/bulk.h"
#include "libfmt/parity/code.h"
#include "libfmt/parity/plan.h"
#include "libfmt/rules.h"

/* Frames the payload that stands after the header's place. NULL if it holds a sound header. */
static uint8_t *frame(uint8_t *out, size_t size)
{
    const uint8_t *payload = out + MP_HEADER_SIZE;
    mp_record record = {.version = MP_FORMAT_VERSION,
                        .type = MP_RECORD_PARITY,
                        .stored_size = (uint32_t)size,
                        .raw_size = (uint32_t)size,
                        .payload_hash = mp_bulk_hash(payload, size)};
    mp_record_encode(&record, out);
    return mp_find_header(payload, size) ? NULL : out + MP_HEADER_SIZE + size;
}

/* Writes table->stored bytes: the table, the shards, and the table again. */
static bool put_records(mp_group_table *table, const uint8_t *parity, uint8_t *start)
{
    size_t table_record = MP_HEADER_SIZE + mp_table_size(table), shard_size = table->shard_size;
    uint8_t *out = start + table_record;
    for (unsigned shard = 0; out && shard < table->parity_shards;) {
        unsigned count =
            MP_LOWER(table->parity_shards - shard, mp_shards_in_a_record(table->shard_size));
        uint8_t *payload = out + MP_HEADER_SIZE, *bytes = payload + MP_PARITY_PREFIX;
        payload[0] = MP_PARITY_SHARDS;
        payload[1] = table->mask;
        memcpy(bytes, parity + shard * shard_size, count * shard_size);
        mp_apply_mask(bytes, count * shard_size, table->mask);
        for (unsigned i = 0; i < count; i++, bytes += shard_size)
            table->checks[table->data_shards + shard++] = mp_shard_check(0, bytes, shard_size);
        out = frame(out, (size_t)(bytes - payload));
    }
    mp_table_encode(table, start + MP_HEADER_SIZE);
    if (!out || !frame(start, mp_table_size(table)))
        return false;
    memcpy(out, start, table_record);
    return true;
}

/* `room` has space for the padded last shard, and then for the parity shards. */
static bool compute(const mp_allocator *allocator, mp_group_table *table, const uint8_t *bytes,
                    uint8_t *room)
{
    uint8_t *shards[MP_MAX_SHARDS];
    unsigned last = table->data_shards - 1;
    size_t shard_size = table->shard_size;
    for (unsigned i = 0; i <= last; i++) {
        shards[i] = (uint8_t *)bytes + i * shard_size;
        table->checks[i] = mp_shard_check(0, shards[i], mp_shard_length(table, i));
    }
    memset(room, 0, shard_size);
    memcpy(room, bytes + last * shard_size, mp_shard_length(table, last));
    for (unsigned i = 0; i <= table->parity_shards; i++)
        shards[last + i] = room + i * shard_size;
    return mp_shards_encode(allocator, table, shards);
}

static void count_group(mp_protection *state, const mp_group_table *table)
{
    state->groups++;
    state->covered += table->size;
    state->spent += table->stored;
}

mp_status mp_protect(const mp_allocator *allocator, mp_protection *state, const uint8_t *bytes,
                     size_t size, bool closing, mp_buffer *records)
{
    mp_group_table table;
    mp_plan_group(state, size, closing, &table);
    uint8_t *room =
        mp_resize(allocator, NULL, (table.parity_shards + 1) * (size_t)table.shard_size);
    mp_status status = MP_NOMEM;
    if (room && MP_RESERVE(allocator, *records, records->count + table.stored) &&
        compute(allocator, &table, bytes, room))
        status = MP_MISUSE;
    for (unsigned mask = 0; status == MP_MISUSE && mask <= UINT8_MAX; mask++) {
        table.mask = (uint8_t)mask;
        if (put_records(&table, room + table.shard_size, records->items + records->count))
            status = MP_OK;
    }
    mp_release(allocator, room);
    if (status == MP_OK) {
        records->count += table.stored;
        count_group(state, &table);
    }
    return status;
}

int mp_protection_survey(mp_protection *state, const mp_source *file)
{
    uint8_t bytes[MP_TABLE_MAX];
    mp_record record;
    mp_group_table table;
    for (state->walked = MP_HIGHER(state->walked, MP_SIGNATURE_SIZE);
         state->walked + MP_HEADER_SIZE <= file->size; state->walked += mp_record_size(&record)) {
        int error = file->read(file->context, bytes, MP_HEADER_SIZE, state->walked);
        if (error || !mp_record_decode(bytes, &record) ||
            mp_record_size(&record) > file->size - state->walked)
            return error;
        if (!mp_may_be_table(&record))
            continue;
        error =
            file->read(file->context, bytes, record.stored_size, state->walked + MP_HEADER_SIZE);
        if (error)
            return error;
        if (mp_table_decode(bytes, record.stored_size, &table) && table.number == state->groups &&
            state->covered + table.size <= state->walked)
            count_group(state, &table);
    }
    return 0;
}
