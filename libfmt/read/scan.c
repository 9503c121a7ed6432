#include "libfmt/read/scan.h"

#include "libfmt/input/bulk.h"

enum { ZEROS_AT_END = 8, SEARCH_STEP = 64 << 10 };

/* Whether the bytes agree with the magic as far as both go. */
static bool starts_as(const uint8_t *bytes, uint64_t size, const char *magic, size_t length)
{
    return memcmp(bytes, magic, (size_t)MP_LOWER(size, length)) == 0;
}

mp_status mp_scan_in_place(mp_reader *reader, const mp_input *input, uint64_t offset, size_t ahead,
                           mp_scanned *found)
{
    *found = (mp_scanned){.kind = MP_FOUND_UNREADABLE, .offset = offset};
    uint64_t left = offset < input->file.size ? input->file.size - offset : 0;
    if (left < MP_SIGNATURE_SIZE)
        return MP_OK;
    const uint8_t *bytes;
    size_t size = (size_t)MP_LOWER(left, MP_HEADER_SIZE);
    mp_status status = mp_view(reader, input, offset, size, ahead, &bytes);
    if (status != MP_OK)
        return status;
    if (memcmp(bytes, MP_SIGNATURE, MP_SIGNATURE_SIZE) == 0) {
        found->kind = MP_FOUND_SIGNATURE;
        found->length = MP_SIGNATURE_SIZE;
        return MP_OK;
    }
    mp_record *record = &found->record;
    found->sound = size == MP_HEADER_SIZE && mp_record_decode(bytes, record);
    if (!found->sound)
        return MP_OK;

    if (record->stored_size <= MP_MAX_PAYLOAD && mp_record_size(record) <= left) {
        status = mp_view(reader, input, offset, (size_t)mp_record_size(record), ahead, &bytes);
        if (status != MP_OK)
            return status;
        bytes += MP_HEADER_SIZE;
        if (!mp_find_header(bytes, record->stored_size) &&
            mp_bulk_hash(bytes, record->stored_size) == record->payload_hash) {
            found->kind = MP_FOUND_RECORD;
            found->length = mp_record_size(record);
            found->payload = bytes;
        }
    }
    found->rule = mp_header_refusal(record);
    if (found->rule)
        found->kind = MP_FOUND_REFUSAL;
    return MP_OK;
}

/* Sets the length of unreadable bytes. */
static mp_status search(mp_reader *reader, const mp_input *input, mp_scanned *found)
{
    const uint64_t size = input->file.size;
    for (uint64_t at = found->offset + 1; size - at >= MP_HEADER_SIZE;) {
        /* The view reaches back far enough to show a signature before a header. */
        size_t back = (size_t)MP_LOWER(at - found->offset - 1, MP_SIGNATURE_SIZE);
        size_t span = (size_t)MP_LOWER(size - at, SEARCH_STEP);
        const uint8_t *bytes;
        mp_status status = mp_view(reader, input, at - back, back + span, MP_READ_AHEAD, &bytes);
        if (status != MP_OK)
            return status;
        const uint8_t *header = mp_find_header(bytes + back, span);
        if (header) {
            if (header - bytes >= MP_SIGNATURE_SIZE &&
                memcmp(header - MP_SIGNATURE_SIZE, MP_SIGNATURE, MP_SIGNATURE_SIZE) == 0)
                header -= MP_SIGNATURE_SIZE;
            found->length = at - back + (uint64_t)(header - bytes) - found->offset;
            return MP_OK;
        }
        at += span - MP_HEADER_SIZE + 1;
    }
    found->length = size - found->offset;
    return MP_OK;
}

static mp_status length_without_zeros(mp_reader *reader, const mp_input *input,
                                      const mp_scanned *found, uint64_t *length)
{
    for (*length = found->length; *length;) {
        size_t span = (size_t)MP_LOWER(*length, SEARCH_STEP);
        const uint8_t *bytes;
        *length -= span;
        mp_status status = mp_view(reader, input, found->offset + *length, span, 0, &bytes);
        if (status != MP_OK)
            return status;
        if (bytes[0] || memcmp(bytes, bytes + 1, span - 1) != 0) {
            while (!bytes[span - 1])
                span--;
            *length += span;
            break;
        }
    }
    return MP_OK;
}

static bool is_signature_prefix(const uint8_t *start, uint64_t length)
{
    return length < MP_SIGNATURE_SIZE && starts_as(start, length, MP_SIGNATURE, MP_SIGNATURE_SIZE);
}

static bool is_torn(const mp_scanned *found, const uint8_t *start, uint64_t length)
{
    if (length >= MP_HEADER_SIZE)
        return found->sound && length < mp_record_size(&found->record);
    return is_signature_prefix(start, length) || starts_as(start, length, MP_SYNC, MP_SYNC_SIZE);
}

static mp_status classify(mp_reader *reader, const mp_input *input, const uint8_t *start,
                          mp_scanned *found)
{
    bool has_sync = found->length >= MP_SYNC_SIZE && memcmp(start, MP_SYNC, MP_SYNC_SIZE) == 0;
    found->rule = !has_sync       ? MP_RULE_RECORD_SYNC
                  : !found->sound ? MP_RULE_RECORD_HEADER_HASH
                                  : MP_RULE_RECORD_PAYLOAD_HASH;
    if (found->offset + found->length < input->file.size)
        return MP_OK;
    if (is_torn(found, start, found->length)) {
        found->rule = MP_RULE_RECORD_COMPLETE;
        found->blank = is_signature_prefix(start, found->length);
        return MP_OK;
    }
    uint64_t length;
    mp_status status = length_without_zeros(reader, input, found, &length);
    found->blank = !length;
    if (!length || (found->length - length >= ZEROS_AT_END && is_torn(found, start, length)))
        found->rule = MP_RULE_FILE_ZEROS;
    return status;
}

mp_status mp_scan(mp_reader *reader, const mp_input *input, uint64_t offset, size_t ahead,
                  mp_scanned *found)
{
    mp_status status = mp_scan_in_place(reader, input, offset, ahead, found);
    if (status != MP_OK || found->kind != MP_FOUND_UNREADABLE)
        return status;
    uint8_t start[MP_SIGNATURE_SIZE] = {0};
    size_t size = (size_t)MP_LOWER(input->file.size - offset, sizeof start);
    const uint8_t *bytes;
    status = mp_view(reader, input, offset, size, ahead, &bytes);
    if (status != MP_OK)
        return status;
    memcpy(start, bytes, size);
    status = search(reader, input, found);
    return status == MP_OK ? classify(reader, input, start, found) : status;
}
