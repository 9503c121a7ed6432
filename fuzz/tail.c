/* The input is a list of steps: publish entries and definitions, drain, or overwrite bytes of the
 * tail, with or without making their checks right. Whatever is folded must repair to a valid file.
 */
#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "lib/tail/entry.h"
#include "tests/support/reading.h"
#include "tests/support/rig.h"

enum { BLOCKS = 4, MOST_STEPS = 200 };

/* Small, huge, and near the usual value, since each breaks different code. */
static uint64_t take_number(mp_cursor *input, uint64_t usual)
{
    uint8_t form = mp_get_u8(input);
    uint64_t value = (uint64_t)mp_get_u8(input) << form % 64;
    return form < 64 ? value : form < 128 ? 0 - value : usual + value;
}

static void publish(rig *r, mp_cursor *input)
{
    mp_entry entry = {.label = mp_label(mp_get_u8(input) % 3, mp_get_u8(input) % 32, 1)};
    entry.stamp = take_number(input, r->memory->tail.constants.base.stamp);
    entry.address = take_number(input, 0);
    entry.size = take_number(input, 0);
    entry.extra = (uint32_t)take_number(input, 0);
    rig_publish(r, mp_get_u8(input) % BLOCKS, entry);
}

static void change_word(void *words, size_t size, mp_cursor *input)
{
    size_t index = (size_t)mp_get_uvar(input) % (size / sizeof(uint64_t));
    uint64_t word;
    memcpy(&word, (char *)words + index * sizeof word, sizeof word);
    word = take_number(input, word);
    memcpy((char *)words + index * sizeof word, &word, sizeof word);
}

static void forge_state(mp_tail *tail, mp_cursor *input)
{
    mp_drain_state *state = &tail->slots[tail->commit % 4].state;
    if (mp_get_u8(input) % 2)
        change_word(state, offsetof(mp_drain_state, cursors[MP_OUTSIDE_BLOCKS + BLOCKS]), input);
    else
        change_word(&state->segment, offsetof(mp_segment, index), input);
    size_t releases = (size_t)state->release_count % (MP_MAX_RELEASES + 1);
    state->check =
        mp_hash(&state->generation, offsetof(mp_drain_state, releases) - sizeof state->check +
                                        releases * sizeof *state->releases);
}

static void take_step(rig *r, mp_cursor *input)
{
    mp_tail *tail = &r->memory->tail;
    uint8_t step = mp_get_u8(input) % 16;
    if (step < 8) {
        publish(r, input);
    } else if (step == 8) {
        uint8_t table = mp_get_u8(input);
        mp_cursor body = mp_get_bytes(input, mp_get_u8(input) % 16);
        mp_log_append(tail, table / 128, 0, table % 8, mp_get_u8(input), body.next, mp_left(&body));
    } else if (step == 9) {
        rig_drain(r, mp_get_u8(input) % MP_PARTIES, false);
    } else if (step == 10) {
        forge_state(tail, input);
    } else if (step == 11) {
        change_word(&tail->constants, sizeof tail->constants, input);
        tail->constants.check = mp_hash(&tail->constants, offsetof(mp_tail_constants, check));
    } else if (step == 12) {
        change_word(&tail->commit, 128, input);
    } else if (step == 13) {
        change_word(&tail->blocks[MP_OUTSIDE_BLOCKS + mp_get_u8(input) % BLOCKS], 256, input);
    } else {
        change_word(step == 14 ? tail->logs[MP_PARTY_HOST] : tail->header, 256, input);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rig *r = rig_new(0);
    rig_drain(r, MP_PARTY_HOST, false);
    blob file = rig_file(r);
    mp_cursor input = mp_cursor_over(data, size);
    for (int step = 0; step < MOST_STEPS && mp_left(&input); step++)
        take_step(r, &input);

    blob repaired = rig_recover(&file, r);
    REQUIRE(!repaired.size || verdict_of(&repaired).status == MP_OK);
    /* The keeper must come to an end too. */
    rig_drain(r, MP_PARTY_OUTSIDE, true);
    blob_free(&repaired);
    blob_free(&file);
    rig_free(r);
    return 0;
}
