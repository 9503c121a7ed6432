#include "lib/diagnose/damage.h"

#include "lib/base/hash.h"
#include "libfmt/evidence.h"
#include "libfmt/heal/flipped_bit.h"

#include <stdlib.h>
#include <string.h>

enum { WINDOW_SIZE = MP_HEADER_SIZE + MP_MAX_PAYLOAD };

typedef bool (*byte_test)(const uint8_t *bytes, size_t size);

static bool is_signature(const uint8_t *bytes, size_t size)
{
    return memcmp(bytes, MP_SIGNATURE, size) == 0;
}

static bool is_sound_header(const uint8_t *bytes, size_t size)
{
    (void)size;
    mp_record record;
    return mp_record_decode(bytes, &record);
}

/* If one flip passes the test, leaves the bit flipped and says which it is. */
static bool find_flip(uint8_t *bytes, size_t size, byte_test test, mp_damage_guess *found)
{
    for (size_t i = 0; i < size * 8; i++) {
        uint8_t mask = (uint8_t)(1u << i % 8);
        bytes[i / 8] ^= mask;
        if (test(bytes, size)) {
            *found = (mp_damage_guess){DAMAGE_ONE_BIT, i / 8, 1, (unsigned)(i % 8)};
            return true;
        }
        bytes[i / 8] ^= mask;
    }
    return false;
}

/* Offsets in the result count from `bytes`. */
static mp_damage_guess examine_record(uint8_t *bytes, size_t loaded, uint64_t size,
                                      uint64_t *budget)
{
    mp_damage_guess found = {.kind = DAMAGE_GARBLED, .size = size}, flip;
    if (size == MP_SIGNATURE_SIZE && find_flip(bytes, loaded, is_signature, &flip))
        return flip;
    mp_record record;
    if (loaded < MP_HEADER_SIZE || !mp_record_decode(bytes, &record)) {
        if (loaded >= MP_HEADER_SIZE && find_flip(bytes, MP_HEADER_SIZE, is_sound_header, &flip) &&
            mp_record_decode(bytes, &record) && size == mp_record_size(&record) && size == loaded &&
            mp_hash(bytes + MP_HEADER_SIZE, loaded - MP_HEADER_SIZE) == record.payload_hash)
            return flip;
        const uint8_t *sync = memmem(bytes, loaded, MP_SYNC, MP_SYNC_SIZE);
        if (!sync)
            found.kind = DAMAGE_STRAY;
        else if (sync == bytes && loaded >= MP_HEADER_SIZE)
            found.kind = DAMAGE_CHANGED;
        return found;
    }
    uint64_t stored = record.stored_size, present = size - MP_HEADER_SIZE;
    if (present < stored)
        return (mp_damage_guess){.kind = DAMAGE_SHORTENED, .size = stored - present};
    if (present > stored || size > loaded)
        return found;
    found.kind = DAMAGE_UNTESTED;
    uint64_t cost = mp_flip_search_cost((size_t)stored);
    size_t bit;
    if (cost > *budget || !mp_find_flipped_bit(NULL, bytes + MP_HEADER_SIZE, (size_t)stored,
                                               record.payload_hash, &bit))
        return found;
    *budget -= cost;
    found.kind = DAMAGE_CHANGED;
    if (bit != MP_NO_BIT)
        found = (mp_damage_guess){DAMAGE_ONE_BIT, MP_HEADER_SIZE + bit / 8, 1, (unsigned)(bit % 8)};
    return found;
}

/* Finds the first run of at least `least` zeros from `offset` to `end`, if there is one. */
static mp_status find_hole(mp_reader *reader, uint64_t offset, uint64_t end, uint64_t least,
                           uint8_t *window, mp_damage_guess *found)
{
    uint64_t run = 0;
    for (bool over = false; offset < end && !over;) {
        size_t size = end - offset < WINDOW_SIZE ? (size_t)(end - offset) : WINDOW_SIZE;
        mp_status status = mp_reader_read_bytes(reader, 0, window, size, offset);
        if (status != MP_OK)
            return status;
        for (size_t i = 0; i < size; i++, offset++) {
            over = window[i] && run >= least;
            if (over)
                break;
            run = window[i] ? 0 : run + 1;
        }
    }
    if (run >= least)
        *found = (mp_damage_guess){.kind = DAMAGE_ZEROS, .offset = offset - run, .size = run};
    return MP_OK;
}

/* A payload that is not compressed has runs of zeros of its own, so there they prove nothing. */
static bool may_hold_zeros(const uint8_t *bytes, const mp_damage_guess *found)
{
    mp_record record;
    return (found->kind == DAMAGE_CHANGED || found->kind == DAMAGE_UNTESTED) &&
           mp_record_decode(bytes, &record) && record.codec == MP_STORED_PLAIN &&
           record.type == MP_RECORD_EVENTS;
}

mp_status mp_damage_examine(mp_reader *reader, uint64_t offset, uint64_t size, uint64_t *budget,
                            mp_damage_guess *found)
{
    uint8_t *window = malloc(WINDOW_SIZE);
    if (!window)
        return MP_NOMEM;
    size_t loaded = size < WINDOW_SIZE ? (size_t)size : WINDOW_SIZE;
    mp_status status = mp_reader_read_bytes(reader, 0, window, loaded, offset);
    if (status == MP_OK) {
        *found = examine_record(window, loaded, size, budget);
        found->offset += offset;
        if (found->kind != DAMAGE_ONE_BIT && found->kind != DAMAGE_SHORTENED &&
            !may_hold_zeros(window, found))
            status = find_hole(reader, offset, offset + size, size < HOLE_SIZE ? size : HOLE_SIZE,
                               window, found);
    }
    free(window);
    return status;
}
