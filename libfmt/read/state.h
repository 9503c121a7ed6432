/* The inside of a reader.
 *
 * Adding an input audits it, and enters its records in the catalog as extents. Ranking then works
 * out for each stream which extent serves which record numbers. Everything else walks those.
 *
 * A record can prove bad later: when it is first decoded or, if the index was trusted, first read.
 * Its whole input is then audited again with a closer check, which happens at most twice, and the
 * walks of its streams find their place anew. So only the audit ever judges a record. */
#ifndef MP_LIBFMT_READ_STATE_H
#define MP_LIBFMT_READ_STATE_H

#include "lib/base/map.h"
#include "libfmt/codecs.h"
#include "libfmt/decode/events.h"
#include "libfmt/heal/healer.h"
#include "libfmt/input/window.h"
#include "libfmt/metadata.h"

/* Where a stream stands between two records. */
typedef struct {
    uint64_t number, event, time;
} mp_position;

/* Records of one stream that follow each other without fault in one input. Intact records of the
 * file or of other streams may lie among them. An END is an extent by itself. */
typedef struct {
    size_t input;
    uint64_t segment, offset, end_offset;
    mp_position first, end;
    uint64_t hint_number, hint_offset; /* where the last walk through it stopped */
    unsigned types;                    /* of mp_type_bit */
    bool folded;
} mp_record_extent;

/* The record numbers, from <= number < to, that an extent serves. */
typedef struct {
    size_t extent;
    uint64_t from, to;
} mp_record_claim;

/* What the audit has seen of a stream in the segment at hand. */
typedef struct {
    uint64_t audit, segment; /* the serial numbers for which the rest holds */
    mp_position next;
    uint64_t breaks, records; /* the audit's counts at the stream's last record */
    bool closed, kept;
    uint64_t breaks_when_kept; /* at its last record other than a GAP or a CUT */
} mp_stream_audit;

typedef struct {
    mp_stream facts;
    bool exists, unwanted, is_ranked;
    uint64_t ranked_start; /* a closer check may change the start, but not the rank */
    MP_VECTOR(mp_record_extent) extents;
    MP_VECTOR(mp_record_claim) claims;
    uint64_t plan, summarised_plan; /* rises whenever the claims change */
    bool needs_plan;
    mp_stream_audit audit;
    struct mp_definitions *definitions;
} mp_catalog_entry;

typedef MP_VECTOR(mp_catalog_entry *) mp_stream_list;

/* A MISSING, SYMBOLS or unknown record of the file. The hash is 0 if the index was trusted. */
typedef struct {
    uint64_t offset, payload_hash;
    uint8_t type;
} mp_file_record;

typedef struct {
    mp_patch *patch; /* the latest, or NULL */
    unsigned patches, ways;
    bool begun, with_copies;
    bool settled; /* the input has nothing more to heal itself with */
    uint64_t search_budget, flip_budget;
    const char *obstacle;
    /* From before the first patch. */
    mp_input_report stored_report;
    mp_evidence stored_evidence;
    uint64_t stored_content_records;
} mp_input_healing;

typedef struct {
    mp_input_report report;
    mp_evidence evidence;
    mp_file file;
    size_t index;
    mp_check check;
    bool stops_at_damage, bare_records;
    bool gave_gap; /* a gap event has been read from it, which only a full check would see */
    enum { MP_NOT_FOLLOWED, MP_FOLLOWED, MP_FOLLOWED_LAST_TIME } following;
    struct mp_auditor *paused; /* of a followed input: where its audit goes on */
    uint64_t fingerprint;      /* of its headers, to notice a change between two audits */
    mp_stream_list streams;
    MP_VECTOR(mp_file_record) file_records;
    MP_VECTOR(mp_missing) stored_losses;
    MP_VECTOR(mp_missing) found_losses;
    mp_landmarks landmarks;
    uint64_t content_records; /* intact ones, PARITY and SEAL aside */
    mp_input_healing healing;
} mp_input;

struct mp_reader {
    mp_reader_options options;
    const mp_allocator *allocator;
    mp_error error;
    size_t error_input;
    bool started, exhausted; /* after MP_NOMEM, nothing more is attempted */
    bool summaries_are_stale, ranks_are_stale, symbols_are_stale;
    mp_check check_on_add;
    bool stop_at_damage, never_heals;

    mp_file_pool files;
    mp_read_window window;
    mp_decompressor decompressor;
    mp_event_scratch scratch;
    mp_events checked_events;
    mp_arena arena;
    uint64_t serial, progress_done, progress_total;

    MP_VECTOR(mp_input *) inputs;
    mp_stream_list streams, ranked;
    mp_map stream_of_id;
    uint64_t origin, missing_streams;
    bool misses_streams;

    uint64_t from, to;
    uint32_t stack_limit; /* the lowest id that is not loaded, or 0 */
    unsigned threads;
    struct mp_ahead *ahead;
    struct mp_timeline *timeline;
    struct mp_symbol_store *symbols;
};

/* "The catalog has changed; look again." No public call returns it, and no public status is it. */
#define MP_AGAIN ((mp_status)(MP_MISUSE + 1))

static inline unsigned mp_type_bit(uint8_t type)
{
    return 1u << (type < MP_RECORD_MISSING ? type : 0);
}

static inline mp_position mp_position_after(const mp_record *record)
{
    return (mp_position){(uint64_t)record->number + 1, record->first_event + record->event_count,
                         record->last_time};
}

/* Whether a record, or an extent, that starts at `first` is the very next after `position`. */
static inline bool mp_continues(mp_position position, mp_position first)
{
    return first.number == position.number && first.event == position.event &&
           first.time >= position.time;
}

static inline mp_position mp_position_of(const mp_record *record)
{
    return (mp_position){record->number, record->first_event, record->first_time};
}

/* These note a failure and return its status. `input` may be NULL. */
mp_status mp_fail(mp_reader *reader, const mp_input *input, mp_error error);
mp_status mp_fail_errno(mp_reader *reader, const mp_input *input, int error, uint64_t offset);
mp_status mp_fail_memory(mp_reader *reader);
mp_status mp_fail_misuse(mp_reader *reader);

/* MP_OK if the reader has started and has not run out of memory. */
mp_status mp_require_started(mp_reader *reader);

/* mp_window_view, for the reader's window. */
mp_status mp_view(mp_reader *reader, const mp_input *input, uint64_t offset, size_t size,
                  size_t ahead, const uint8_t **view);

uint64_t mp_total_size(const mp_reader *reader);
void mp_progress_begin(mp_reader *reader, uint64_t total);
void mp_progress_add(mp_reader *reader, uint64_t bytes);

#endif
