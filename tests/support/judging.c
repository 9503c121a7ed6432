#include "tests/support/judging.h"

#include "libfmt/decode/event_check.h"
#include "libfmt/decode/events.h"
#include "tests/support/blob.h"

#include <stdlib.h>

mp_rule judge_both_ways(const mp_record *record, const uint8_t *payload)
{
    /* Blocks of the exact size let a sanitizer see any step outside. */
    uint8_t *copy = malloc(MP_HIGHER(record->raw_size, 1));
    REQUIRE(copy);
    memcpy(copy, payload, record->raw_size);
    const mp_allocator heap = {0};
    mp_events events[2] = {{.only_checks = true}};
    mp_rule broken[2];
    for (int way = 0; way < 2; way++) {
        mp_event_scratch scratch = {0};
        MUST(mp_events_decode(&heap, &scratch, record, mp_cursor_over(copy, record->raw_size),
                              &events[way], &broken[way]));
        MP_CLEAR(&heap, scratch);
    }
    REQUIRE(broken[0] == broken[1] && events[0].has_gap == events[1].has_gap);
    REQUIRE(!mp_event_check_exists() || !mp_events_left(&events[0]));
    for (int way = 0; way < 2; way++)
        mp_events_clear(&heap, &events[way]);
    free(copy);
    return broken[0];
}
