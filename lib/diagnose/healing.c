#include "lib/diagnose/healing.h"

#include "lib/base/text.h"
#include "lib/diagnose/contents.h"
#include "libfmt/evidence.h"

#include <string.h>

mp_healing_phrase mp_healing_gain(const mp_reader *reader, size_t input)
{
    static const char *const ways[] = {
        [MP_HEALED_BY_PARITY] = "from its parity",
        [MP_HEALED_BY_COPY] = "from another copy",
        [MP_HEALED_BY_FLIP] = "by flipping a bit back",
        [MP_HEALED_BY_PARITY | MP_HEALED_BY_COPY] = "from its parity and another copy",
        [MP_HEALED_BY_PARITY | MP_HEALED_BY_FLIP] = "from its parity and by flipping a bit back",
        [MP_HEALED_BY_COPY | MP_HEALED_BY_FLIP] = "from another copy and by flipping a bit back",
        [MP_HEALED_BY_PARITY | MP_HEALED_BY_COPY | MP_HEALED_BY_FLIP] =
            "from its parity and another copy, and by flipping a bit back"};
    const mp_healing_evidence *done = &mp_reader_evidence(reader, input)->healing;
    const char *way = done->ways ? ways[done->ways] : "";
    mp_healing_phrase out;
    if (done->records)
        snprintf(out.text, sizeof out.text, "%s record%s %s%s, %s",
                 mp_text_count(done->records).text, mp_text_plural(done->records),
                 done->events ? "with " : "of names, stacks or other metadata",
                 done->events ? mp_contents_events(done->events).text : "", way);
    else
        snprintf(out.text, sizeof out.text, "bytes that held no events or names, %s", way);
    return out;
}

const char *mp_healing_obstacle(const mp_reader *reader, size_t input, const char **rule)
{
    static const char *const reasons[][2] = {
        {"parity.shards", "the damage is more than its parity covers"},
        {"parity.checks", "its parity does not agree with itself"},
        {"parity.keeps", "its parity was made for other contents"},
        {"heal.effort", "the search for what its parity needs was given up"},
        {"parity.table", "no usable parity covers the damage"}};
    const mp_healing_evidence *done = &mp_reader_evidence(reader, input)->healing;
    if (!done->has_parity || !mp_damage_is_left(reader, input))
        return NULL;
    size_t i = 0;
    while (i + 1 < sizeof reasons / sizeof *reasons &&
           (!done->obstacle || strcmp(reasons[i][0], done->obstacle) != 0))
        i++;
    *rule = reasons[i][0];
    return reasons[i][1];
}

bool mp_damage_is_left(const mp_reader *reader, size_t input)
{
    return mp_reader_input(reader, input)->after_healing.status == MP_CORRUPT &&
           mp_reader_evidence(reader, input)->healing.unreadable_bytes;
}
