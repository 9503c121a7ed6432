/* Corrects one flipped bit in a signature, a header or a payload (format.md, 10.2). */
#include "lib/base/bytes.h"
#include "libfmt/heal/flipped_bit.h"
#include "libfmt/heal/healer.h"
#include "libfmt/input/bulk.h"
#include "libfmt/rules.h"

#include <errno.h>

enum { HEADER_SEARCH_COST = 8 * MP_HEADER_SIZE * 16, SECTOR = 512, MOST_HOLES = 4096 };

static bool afford(mp_healer *healer, uint64_t cost)
{
    bool can = cost <= healer->flip_budget;
    healer->flip_budget -= can ? cost : 0;
    return can;
}

static bool is_almost_signature(const uint8_t *bytes)
{
    uint64_t wrong = mp_load64(bytes) ^ mp_load64((const uint8_t *)MP_SIGNATURE);
    return !(wrong & (wrong - 1));
}

static bool correct_header(mp_healer *healer, uint8_t header[MP_HEADER_SIZE], mp_record *record)
{
    if (mp_record_decode(header, record))
        return true;
    if (!afford(healer, HEADER_SEARCH_COST))
        return false;
    for (size_t bit = 0; bit < 8 * MP_HEADER_SIZE; bit++) {
        header[bit / 8] ^= (uint8_t)(1u << bit % 8);
        if (mp_record_decode(header, record))
            return true;
        header[bit / 8] ^= (uint8_t)(1u << bit % 8);
    }
    return false;
}

/* Compressed bytes hold so many zeros only if more than a bit was done to them. */
static bool has_blank_sector(const mp_record *record, const uint8_t *payload)
{
    static const uint8_t blank[SECTOR];
    return record->codec != MP_STORED_PLAIN &&
           memmem(payload, record->stored_size, blank, sizeof blank);
}

/* Gives the record's size, or 0 if that cannot be known. `copy` is for the payload. */
static uint64_t correct_record(mp_healer *healer, uint64_t offset, uint64_t room, mp_buffer *copy)
{
    const mp_allocator *allocator = healer->files->allocator;
    uint8_t header[MP_HEADER_SIZE];
    mp_record record;
    const uint8_t *bytes =
        room < sizeof header ? NULL : mp_healer_view(healer, healer->file, offset, sizeof header);
    if (!bytes || !correct_header(healer, memcpy(header, bytes, sizeof header), &record) ||
        record.stored_size > MP_MAX_PAYLOAD || mp_record_size(&record) > room)
        return 0;
    bool header_was_wrong = memcmp(header, bytes, sizeof header) != 0;
    uint64_t start = offset + sizeof header;
    size_t size = record.stored_size, bit = MP_NO_BIT;
    bytes = mp_healer_view(healer, healer->file, start, size);
    bool whole = bytes && mp_bulk_hash(bytes, size) == record.payload_hash;
    if (bytes && !whole && !has_blank_sector(&record, bytes) &&
        afford(healer, mp_flip_search_cost(size)) &&
        !(MP_RESERVE(allocator, *copy, size + 1) &&
          mp_find_flipped_bit(allocator, memcpy(copy->items, bytes, size), size,
                              record.payload_hash, &bit)))
        healer->error = ENOMEM;
    if (header_was_wrong && (whole || bit != MP_NO_BIT))
        mp_healer_replace(healer, 0, offset, start, header, sizeof header);
    if (bit != MP_NO_BIT)
        mp_healer_replace(healer, 0, start + bit / 8, start + bit / 8 + 1, &copy->items[bit / 8],
                          1);
    return mp_record_size(&record);
}

void mp_heal_flips(mp_healer *healer)
{
    mp_buffer copy = {0};
    for (size_t i = 0, holes = 0; i < healer->landmarks->count && holes < MOST_HOLES; i++) {
        const mp_landmark *hole = &healer->landmarks->items[i];
        holes += hole->kind == MP_LANDMARK_HOLE;
        uint64_t at = hole->offset, end = mp_landmark_end(hole);
        for (uint64_t size = 1; hole->kind == MP_LANDMARK_HOLE && size; at += size) {
            const uint8_t *bytes =
                end - at < MP_SIGNATURE_SIZE
                    ? NULL
                    : mp_healer_view(healer, healer->file, at, MP_SIGNATURE_SIZE);
            if (!bytes)
                break;
            size = MP_SIGNATURE_SIZE;
            if (!is_almost_signature(bytes))
                size = correct_record(healer, at, end - at, &copy);
            else if (memcmp(bytes, MP_SIGNATURE, MP_SIGNATURE_SIZE) != 0)
                mp_healer_replace(healer, 0, at, at + size, (const uint8_t *)MP_SIGNATURE,
                                  MP_SIGNATURE_SIZE);
        }
    }
    mp_release(healer->files->allocator, copy.items);
}
