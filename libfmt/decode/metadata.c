#include "libfmt/metadata.h"

#include "lib/base/secrets/mask.h"
#include "libfmt/decode/text.h"
#include "libfmt/fields.h"
#include "libfmt/rules.h"

enum { DEFAULT_PAGE_SIZE = 4096, SEAL_MARK_OFFSET = 36 };

/* A bad value spoils `rest`, which ends the list. */
typedef struct {
    mp_cursor rest, value;
    uint64_t tag;
} fields;

static bool next_field(fields *list)
{
    if (!mp_left(&list->rest))
        return false;
    list->tag = mp_get_uvar(&list->rest);
    list->value = mp_get_blob(&list->rest);
    return !list->rest.bad;
}

static uint64_t number(fields *list, uint64_t limit)
{
    uint64_t value = mp_get_uvar(&list->value);
    bool good = !list->value.bad && !mp_left(&list->value) && value <= limit;
    return good ? value : mp_spoil(&list->rest);
}

static uint32_t number32(fields *list)
{
    return (uint32_t)number(list, UINT32_MAX);
}

static uint32_t enumerated(fields *list, uint32_t last_known)
{
    uint32_t value = number32(list);
    return value <= last_known ? value : 0;
}

static bool has_text(fields *list)
{
    if (!mp_is_text(list->value))
        mp_spoil(&list->rest);
    return !list->rest.bad;
}

bool mp_decode_file(mp_cursor payload, mp_file_fields *file)
{
    *file = (mp_file_fields){.writer = mp_cursor_over(payload.next, 0)};
    fields list = {.rest = payload};
    while (next_field(&list)) {
        if (list.tag == MP_FIELD_WRITER && has_text(&list))
            file->writer = list.value;
        else if (list.tag == MP_FIELD_FILE_ID)
            file->id = number(&list, UINT64_MAX);
        else if (list.tag == MP_FIELD_STREAMS)
            file->streams = number32(&list);
    }
    return !list.rest.bad;
}

bool mp_decode_ending(mp_cursor payload, mp_ending *ending)
{
    *ending = (mp_ending){0};
    fields list = {.rest = payload};
    while (next_field(&list)) {
        if (list.tag == MP_FIELD_REASON)
            ending->reason = (mp_end_reason)enumerated(&list, MP_END_WRITE_ERROR);
        else if (list.tag == MP_FIELD_CODE)
            ending->code = number32(&list);
    }
    return !list.rest.bad;
}

bool mp_decode_missing(mp_cursor payload, mp_missing *missing)
{
    *missing = (mp_missing){0};
    fields list = {.rest = payload};
    while (next_field(&list)) {
        if (list.tag == MP_FIELD_MISSING_COUNT)
            missing->count = number32(&list);
        else if (list.tag == MP_FIELD_WITNESS)
            missing->witness = number(&list, UINT64_MAX);
    }
    return !list.rest.bad;
}

bool mp_decode_seal(mp_cursor payload, mp_segment_totals *seal)
{
    const uint8_t *bytes = payload.next;
    if (mp_left(&payload) != MP_SEAL_SIZE || memcmp(bytes + SEAL_MARK_OFFSET, "SEAL", 4) != 0)
        return false;
    *seal = (mp_segment_totals){.length = mp_load64(bytes),
                                .records = mp_load64(bytes + 8),
                                .digest = mp_load64(bytes + 16),
                                .index_offset = mp_load64(bytes + 24),
                                .streams = mp_load32(bytes + 32)};
    return true;
}

static void decode_stream_number(fields *list, mp_stream_header *header)
{
#define FIELD(tag, member, value) \
    case MP_FIELD_##tag:          \
        header->member = value;   \
        break
    switch (list->tag) {
        FIELD(PID, pid, number32(list));
        FIELD(PARENT_PID, parent_pid, number32(list));
        FIELD(START, start, number(list, MP_MAX_TIME));
        FIELD(ORIGIN, origin, number(list, MP_MAX_TIME));
        FIELD(MONOTONIC_ORIGIN, monotonic_origin, number(list, UINT64_MAX));
        FIELD(TICK, tick, number(list, UINT64_MAX));
        FIELD(LINK, link, (mp_link)enumerated(list, MP_LINK_WINDOW));
        FIELD(LINKED_STREAM, linked_stream, number(list, UINT64_MAX));
        FIELD(FORK_TOKEN, fork_token, number(list, UINT64_MAX));
        FIELD(FLAGS, flags, number32(list));
        FIELD(PAGE_SIZE, page_size, number32(list));
        FIELD(SAMPLE_INTERVAL, sample_interval, number(list, UINT64_MAX));
        FIELD(MINIMUM_LIFETIME, minimum_lifetime, number(list, UINT64_MAX));
        FIELD(RANK, rank_plus_one, number32(list));
    }
#undef FIELD
}

/* Where the text of a tag belongs, or NULL if the tag is not that of a single text. */
static const char **text_member(uint64_t tag, mp_stream_header *header)
{
    return tag == MP_FIELD_HOST         ? &header->host
           : tag == MP_FIELD_BOOT_ID    ? &header->boot_id
           : tag == MP_FIELD_EXECUTABLE ? &header->executable
           : tag == MP_FIELD_SOURCE     ? &header->source
                                        : NULL;
}

static mp_status copy_texts(mp_cursor payload, const mp_allocator *allocator, mp_arena *arena,
                            mp_stream_header *header)
{
    const char **argument =
        mp_arena_take(allocator, arena, (header->argument_count + 1) * sizeof *argument);
    if (!argument)
        return MP_NOMEM;
    header->arguments = argument;
    /* Not every writer has masked its arguments, and no tool should show their secrets. */
    mp_secret_masker masker = {0};
    for (fields list = {.rest = payload}; next_field(&list);) {
        const char **member =
            list.tag == MP_FIELD_ARGUMENT ? argument++ : text_member(list.tag, header);
        if (!member)
            continue;
        char *text = mp_arena_text(allocator, arena, list.value.next, mp_left(&list.value));
        if (!text)
            return MP_NOMEM;
        if (list.tag == MP_FIELD_ARGUMENT)
            mp_mask_secrets(&masker, text);
        *member = text;
    }
    *argument = NULL;
    return MP_OK;
}

mp_stream_header mp_empty_stream_header(void)
{
    return (mp_stream_header){
        .host = "", .boot_id = "", .executable = "", .source = "", .page_size = DEFAULT_PAGE_SIZE};
}

mp_status mp_decode_stream_header(mp_cursor payload, const mp_allocator *allocator, mp_arena *arena,
                                  mp_stream_header *header)
{
    *header = mp_empty_stream_header();
    fields list = {.rest = payload};
    while (next_field(&list)) {
        header->argument_count += list.tag == MP_FIELD_ARGUMENT;
        if (list.tag == MP_FIELD_ARGUMENT || text_member(list.tag, header))
            has_text(&list);
        else
            decode_stream_number(&list, header);
    }
    if (list.rest.bad)
        return MP_CORRUPT;
    if (!header->page_size || header->page_size & (header->page_size - 1))
        header->page_size = DEFAULT_PAGE_SIZE;
    return arena ? copy_texts(payload, allocator, arena, header) : MP_OK;
}
