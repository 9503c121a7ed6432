#include "libfmt/decode/definitions.h"

#include "libfmt/decode/text.h"

static bool next_run(mp_definition_decoder *decoder)
{
    while (mp_left(&decoder->payload)) {
        decoder->table = mp_get_u8(&decoder->payload);
        decoder->next_id = mp_get_uvar(&decoder->payload);
        mp_cursor run = mp_get_blob(&decoder->payload);
        if (decoder->table < MP_TABLE_STRING || decoder->table > MP_TABLE_STACK)
            continue;
        if (!decoder->next_id || decoder->next_id > UINT32_MAX)
            mp_spoil(&decoder->payload);
        decoder->run = run;
        if (mp_left(&run))
            return !decoder->payload.bad;
    }
    return false;
}

static mp_frame get_frame(mp_cursor *run)
{
    uint64_t kind = mp_get_uvar(run);
    uint32_t first = mp_get_uvar32(run);
    bool by_name = kind == MP_FRAME_PYTHON || kind == MP_FRAME_NAMED;
    uint64_t second = by_name ? mp_get_uvar32(run) : mp_get_uvar(run);
    uint32_t third = mp_get_uvar32(run);
    if (kind > UINT8_MAX)
        mp_spoil(run);
    mp_frame frame = {.kind = kind <= MP_FRAME_CUT ? (mp_frame_kind)kind : MP_FRAME_UNKNOWN};
    if (by_name) {
        frame.function = first;
        frame.file = (uint32_t)second;
        frame.line = third;
    } else if (kind == MP_FRAME_NATIVE || kind == MP_FRAME_INTERPRETER) {
        frame.module = first;
        frame.address = second;
    }
    return frame;
}

bool mp_next_definition(mp_definition_decoder *decoder)
{
    mp_cursor *run = &decoder->run;
    if (run->next == run->end && !next_run(decoder))
        return false;
    decoder->id = (uint32_t)decoder->next_id;
    if (decoder->table == MP_TABLE_STACK) {
        uint32_t distance = mp_get_uvar32(run);
        decoder->parent = decoder->id - distance;
        decoder->stack_frame = mp_get_uvar32(run);
        if (!distance || distance > decoder->id)
            mp_spoil(run);
    } else if (decoder->table == MP_TABLE_FRAME) {
        decoder->frame = get_frame(run);
    } else {
        decoder->text = mp_get_text(run);
        if (decoder->table == MP_TABLE_MODULE) {
            decoder->build_id = mp_get_build_id(run);
            decoder->bias = mp_get_uvar(run);
        }
    }
    if (decoder->next_id++ > UINT32_MAX || run->bad)
        mp_spoil(&decoder->payload);
    return !decoder->payload.bad;
}

size_t mp_next_stacks(mp_definition_decoder *decoder, mp_stack_definition *stacks, size_t room)
{
    if (decoder->table != MP_TABLE_STACK)
        return 0;
    size_t count = 0;
#ifdef MP_HAVE_AVX2_PATH
    if (__builtin_cpu_supports("avx2"))
        count = mp_next_stacks_avx2(decoder, stacks, room);
#endif
    mp_cursor run = decoder->run;
    const uint8_t *decoded = run.next;
    uint64_t id = decoder->next_id;
    for (; count < room && id <= UINT32_MAX; count++, id++) {
        uint32_t distance = mp_get_uvar32(&run), frame = mp_get_uvar32(&run);
        if (run.bad || !distance || distance > id)
            break;
        stacks[count] = (mp_stack_definition){(uint32_t)id - distance, frame};
        decoded = run.next;
    }
    decoder->run.next = decoded;
    decoder->next_id = id;
    return count;
}

void mp_skip_stacks(mp_definition_decoder *decoder, uint64_t count)
{
    const uint8_t *at = decoder->run.next;
    uint64_t numbers = 0;
    for (; at < decoder->run.end && numbers < 2 * count; at++)
        numbers += *at < 0x80;
    decoder->run.next = at;
    decoder->next_id += numbers / 2;
}

bool mp_definitions_are_well_formed(mp_cursor payload)
{
    mp_definition_decoder decoder = {.payload = payload};
    mp_stack_definition unused[1024];
    while (mp_next_definition(&decoder))
        mp_next_stacks(&decoder, unused, sizeof unused / sizeof *unused);
    return !decoder.payload.bad;
}
