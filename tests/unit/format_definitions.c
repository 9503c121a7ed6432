/* The quick way through a run of stacks gives what one entry at a time does, on any bytes. */
#include "libfmt/decode/definitions.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

enum { STACKS = 700 };

/* Lists each stack's parent and frame, and then whether the payload is bad. */
static blob decode(const blob *payload, size_t room)
{
    blob list = {0};
    mp_definition_decoder decoder = {.payload = mp_cursor_over(payload->data, payload->size)};
    while (mp_next_definition(&decoder)) {
        mp_stack_definition stacks[1 + STACKS];
        stacks[0] = (mp_stack_definition){decoder.parent, decoder.stack_frame};
        size_t count = room ? mp_next_stacks(&decoder, stacks + 1, room) : 0;
        REQUIRE(count <= room);
        blob_append(&list, stacks, (1 + count) * sizeof *stacks);
    }
    blob_append(&list, &decoder.payload.bad, sizeof decoder.payload.bad);
    return list;
}

static blob run_of_stacks(uint64_t *seed, uint64_t first)
{
    uint8_t run[STACKS * 2 * MP_MAX_UVAR], *end = run, head[1 + 2 * MP_MAX_UVAR] = {MP_TABLE_STACK};
    for (uint64_t id = first; id < first + STACKS; id++) {
        const uint64_t dice = sample_random(seed);
        end = mp_put_uvar(end, dice % 3 ? 1 : dice % 2 ? id : 1 + dice / 6 % id);
        end = mp_put_uvar(end, sample_random(seed) % (1 << 28) >> dice / 7 % 29);
    }
    const size_t size = (size_t)(end - run);
    blob payload = blob_of(head, (size_t)(mp_put_uvar(mp_put_uvar(head + 1, first), size) - head));
    blob_append(&payload, run, size);
    return payload;
}

START_TEST(stacks_in_bulk_are_those_of_single_entries)
{
    const uint64_t firsts[] = {1, 16000, 3000000, 1 << 28, INT32_MAX - 300, UINT32_MAX - 300};
    uint64_t seed = 1;
    unsigned refused = 0;
    for (size_t i = 0; i < LENGTH(firsts); i++) {
        blob payload = run_of_stacks(&seed, firsts[i]);
        for (int mutant = 0; mutant < 150; mutant++) {
            uint8_t *byte = &payload.data[8 + sample_random(&seed) % (payload.size - 8)];
            const uint8_t was = *byte, values[] = {was, 0, was + 1, was ^ 0x80};
            *byte = values[mutant % LENGTH(values)];
            blob singly = decode(&payload, 0);
            blob_expect(&singly, decode(&payload, mutant % 3 ? STACKS : 1 + mutant));
            const bool bad = singly.data[singly.size - 1];
            REQUIRE(mp_definitions_are_well_formed(mp_cursor_over(payload.data, payload.size)) !=
                    bad);
            REQUIRE(mutant || bad == (firsts[i] + STACKS > UINT32_MAX));
            refused += bad;
            blob_free(&singly);
            *byte = was;
        }
        blob_free(&payload);
    }
    ck_assert_uint_gt(refused, 300);
}
END_TEST

SUITE("format definitions", stacks_in_bulk_are_those_of_single_entries)
