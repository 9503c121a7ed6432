/* The validity rules of spec/format.md, in its order, and the tests that need only a header. */
#ifndef MP_LIBFMT_RULES_H
#define MP_LIBFMT_RULES_H

#include "libfmt/record.h"

/* The last is the library's own: the gzip, LZ4 or zstd wrapper around a capture is whole. */
#define MP_RULES(X)                                           \
    X(FILE_EMPTY, "file.empty", MP_TRUNCATED)                 \
    X(FILE_KIND, "file.kind", MP_NOT_CAPTURE)                 \
    X(FILE_ZEROS, "file.zeros", MP_TRUNCATED)                 \
    X(RECORD_COMPLETE, "record.complete", MP_TRUNCATED)       \
    X(FILE_SIGNATURE, "file.signature", MP_CORRUPT)           \
    X(RECORD_SYNC, "record.sync", MP_CORRUPT)                 \
    X(RECORD_HEADER_HASH, "record.header-hash", MP_CORRUPT)   \
    X(RECORD_VERSION, "record.version", MP_UNSUPPORTED)       \
    X(RECORD_TYPE, "record.type", MP_UNSUPPORTED)             \
    X(RECORD_CODEC, "record.codec", MP_UNSUPPORTED)           \
    X(RECORD_FLAGS, "record.flags", MP_UNSUPPORTED)           \
    X(RECORD_LIMIT, "record.limit", MP_LIMIT)                 \
    X(RECORD_PAYLOAD_HASH, "record.payload-hash", MP_CORRUPT) \
    X(RECORD_FIELDS, "record.fields", MP_CORRUPT)             \
    X(FILE_HEADER, "file.header", MP_CORRUPT)                 \
    X(STREAM_CLOSED, "stream.closed", MP_CORRUPT)             \
    X(STREAM_NUMBER, "stream.number", MP_CORRUPT)             \
    X(STREAM_HEADER, "stream.header", MP_CORRUPT)             \
    X(STREAM_EVENTS, "stream.events", MP_CORRUPT)             \
    X(STREAM_TIME, "stream.time", MP_CORRUPT)                 \
    X(PAYLOAD_CODEC, "payload.codec", MP_CORRUPT)             \
    X(PAYLOAD_SYNTAX, "payload.syntax", MP_CORRUPT)           \
    X(EVENTS_COLUMNS, "events.columns", MP_CORRUPT)           \
    X(EVENTS_TYPE, "events.type", MP_UNSUPPORTED)             \
    X(EVENTS_SHAPE, "events.shape", MP_CORRUPT)               \
    X(EVENTS_ADDRESS, "events.address", MP_CORRUPT)           \
    X(EVENTS_TIME, "events.time", MP_CORRUPT)                 \
    X(EVENTS_THREAD, "events.thread", MP_CORRUPT)             \
    X(INDEX_ENTRIES, "index.entries", MP_CORRUPT)             \
    X(SEAL_LENGTH, "seal.length", MP_CORRUPT)                 \
    X(SEAL_COUNT, "seal.count", MP_CORRUPT)                   \
    X(SEAL_DIGEST, "seal.digest", MP_CORRUPT)                 \
    X(SEAL_INDEX, "seal.index", MP_CORRUPT)                   \
    X(SEAL_STREAMS, "seal.streams", MP_CORRUPT)               \
    X(FILE_SEAL, "file.seal", MP_TRUNCATED)                   \
    X(FILE_WRAPPER, "file.wrapper", MP_CORRUPT)

#define MP_RULE_ENUMERATOR(name, id, status) MP_RULE_##name,
typedef enum { MP_RULE_NONE, MP_RULES(MP_RULE_ENUMERATOR) } mp_rule;
#undef MP_RULE_ENUMERATOR

#define MP_MAX_TIME ((uint64_t)INT64_MAX)

/* The rule's class and id. MP_OK and NULL for MP_RULE_NONE. */
mp_error mp_rule_error(mp_rule rule, uint64_t offset);

/* Whether a verdict means that a reader takes nothing from the file. */
static inline bool mp_refuses(mp_status verdict)
{
    return verdict > MP_CORRUPT;
}

/* Whether the `reserved` member of a public struct is zero, as it must be to get a meaning later.
 */
static inline bool mp_is_unused(const uint64_t reserved[4])
{
    return !(reserved[0] | reserved[1] | reserved[2] | reserved[3]);
}

/* Rules 8 to 12, and rule 14. */
mp_rule mp_header_refusal(const mp_record *record);
bool mp_header_fits_type(const mp_record *record);

static inline bool mp_type_is_unknown(uint8_t type)
{
    return type > MP_RECORD_SYMBOLS;
}

static inline bool mp_type_marks_loss(uint8_t type)
{
    return type == MP_RECORD_GAP || type == MP_RECORD_CUT;
}

static inline uint64_t mp_record_size(const mp_record *record)
{
    return MP_HEADER_SIZE + (uint64_t)record->stored_size;
}

#endif
