/* Reads any number of captures as one timeline, healing what it can and salvaging the rest.
 *
 * Add the inputs, call mp_reader_start, then ask for streams and events. Damage is never an error
 * of a call: it shows as gap events, and in each input's report. Calls fail only with MP_IO,
 * MP_NOMEM or MP_MISUSE, or as stated; mp_reader_error has the details. MP_IO with ESTALE means
 * that an input changed while it was read. After MP_NOMEM every call fails. Pointers that a reader
 * returns live as long as it does, unless stated. Inputs are never written to. */
#ifndef MP_READER_H
#define MP_READER_H

#include <mp/format.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mp_reader mp_reader;

typedef struct {
    mp_allocator allocator;
    /* Trust a sealed file's index instead of reading it all. Damage then shows only where
     * records are read. Meant for use with mp_reader_select. */
    bool use_index;
    /* Called for each record that is read, with the bytes done and in all for that pass. */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
    uint64_t reserved[4];
} mp_reader_options;

/* What is known of one input so far. Decoding can make its verdict worse. */
typedef struct {
    const char *name;
    mp_error verdict; /* MP_OK if valid and sealed */
    uint64_t size, unreadable_bytes;
    uint64_t records, events; /* intact ones */
    uint64_t first_time, last_time;
    uint32_t streams;
    bool complete;     /* valid, with no loss of any kind recorded in it */
    bool growing;      /* followed, and not sealed yet */
    uint32_t rewrites; /* how often a followed file has lost bytes that had been read */
    /* `verdict`, `size`, `unreadable_bytes` and `complete` describe the input as it is stored. The
     * rest, and all that the reader gives, describe it with its damage healed as far as can be. */
    mp_error after_healing; /* the verdict on that; MP_OK if all damage was healed */
    bool healed;            /* any damage was */
    bool lossless;          /* as `complete`, after healing */
} mp_input_report;

typedef struct {
    mp_stream_header header;
    bool has_header; /* if not, only the id, start and origin are set */
    uint64_t first_time;
    mp_ending ending;
    uint64_t events;
    uint64_t gaps, lost_events; /* from missing records; gap events of the writer are apart */
    bool folded;                /* some events were recovered from a tail */
    size_t input;               /* the first input that holds it */
    bool open;                  /* its input is growing, and its end has not come */
} mp_stream;

/* Consecutive events of one stream. Valid until the next mp_reader_next. */
typedef struct {
    size_t stream;
    const mp_event *events;
    size_t count;
} mp_batch;

MP_API mp_status mp_reader_new(const mp_reader_options *options, mp_reader **reader);
MP_API void mp_reader_free(mp_reader *reader); /* takes NULL */

/* The latest failure, and the input at fault (SIZE_MAX for none) if `input` is not NULL. */
MP_API mp_error mp_reader_error(const mp_reader *reader, size_t *input);

/* Each adds one input, checks its hashes and fills its report, whatever the result. They return
 * MP_OK also for an unfinished or corrupt input. After MP_NOT_CAPTURE, MP_UNSUPPORTED, MP_LIMIT or
 * MP_IO, the input adds nothing and the reader stays usable.
 *
 * A pipe, or gzip, LZ4 or zstd data, is first copied to a temporary file in $TMPDIR. Paths are
 * reopened as needed, so only a few descriptors are held. A descriptor or source stays the
 * caller's, and must outlive the reader. A file that grows is read as it was when added. */
MP_API mp_status mp_reader_add_path(mp_reader *reader, const char *path);
MP_API mp_status mp_reader_add_fd(mp_reader *reader, int fd, const char *name);
MP_API mp_status mp_reader_add_source(mp_reader *reader, const mp_source *source, const char *name);

/* Here and for streams, indexes count from 0, and one out of range gives NULL. */
MP_API size_t mp_reader_input_count(const mp_reader *reader);
MP_API const mp_input_report *mp_reader_input(const mp_reader *reader, size_t index);

/* Ends the adding, and ranks the streams. The calls below need it. */
MP_API mp_status mp_reader_start(mp_reader *reader);

/* Decodes every record of every input, so that reports and streams are final. Call it before
 * anything that returns events or definitions: it may change the streams and their ranks. An input
 * that proves unsupported says so in its report, and gives nothing. */
MP_API mp_status mp_reader_verify(mp_reader *reader);

MP_API size_t mp_reader_stream_count(const mp_reader *reader);
MP_API const mp_stream *mp_reader_stream(const mp_reader *reader, size_t index);
MP_API uint64_t mp_reader_origin(const mp_reader *reader);

/* Whether whole streams are or may be missing. `count`, unless NULL, gets how many are known
 * to be. */
MP_API bool mp_reader_misses_streams(const mp_reader *reader, uint64_t *count);

/* Starts again, with only the events at from <= time < to, and only the streams for which
 * `wanted` is true (NULL: all). `wanted` has an entry for each stream, and is copied. Records
 * outside are not read, and a stream's start or end outside is not given. A gap from missing
 * records or a missing end that began earlier and reaches into the range is given too. */
MP_API mp_status mp_reader_select(mp_reader *reader, uint64_t from, uint64_t to,
                                  const bool *wanted);

/* The next events in the spec's order, or MP_END. Each stream has an MP_EVENT_START first and an
 * MP_EVENT_END last (kind: the reason; value: the code). Missing records give a gap event of kind
 * MP_GAP_DAMAGE, and a missing end one of kind MP_GAP_CUT. MP_UNSUPPORTED: an event of a required
 * type that this version does not know. */
MP_API mp_status mp_reader_next(mp_reader *reader, mp_batch *batch);

/* The same, but only events before `until`: MP_END says that none of those is left for now. The
 * selection stays, so a later call goes on from there. */
MP_API mp_status mp_reader_next_before(mp_reader *reader, uint64_t until, mp_batch *batch);

/* Following files that are still being written.
 *
 * mp_reader_follow_path is mp_reader_add_path for such a file, and may also be called after
 * mp_reader_start. Until its seal comes, the input is `growing`: a missing seal or a torn last
 * record is no fault. A stream of it that has no end yet is `open`. Its ending is MP_END_STOP at
 * the highest time, and mp_reader_next gives no gap or MP_EVENT_END for it. */
MP_API mp_status mp_reader_follow_path(mp_reader *reader, const char *path);

/* Says that no more will come, as when the writer has died. The next refresh reads the input a last
 * time and judges it like any other, and its open streams end as cut. */
MP_API mp_status mp_reader_unfollow(mp_reader *reader, size_t input);

/* Takes in what has been appended to the followed files, and those added since the last refresh.
 * It reads only the new bytes. Reports, streams, symbols and loaded definitions are brought up to
 * date; pointers to modules are void. Streams keep their indexes, and new ones come after them and
 * are selected.
 *
 * mp_reader_next then goes on, even after MP_END. Each event is given once, and each stream's in
 * order. But a new event may be earlier than one that another stream has given: to keep the spec's
 * order, stay behind the writers with mp_reader_next_before. mp_reader_verify starts again.
 *
 * A file that was replaced or cut is read anew, and its streams go on from the record that they had
 * reached. One that is gone or refused gives nothing more, and its report says why. Neither is a
 * failure of this call, but both raise the report's `rewrites`. */
MP_API mp_status mp_reader_refresh(mp_reader *reader);

/* Loads a stream's definitions, which the four look-ups below need. They give false or NULL for
 * an id that is not defined. Unloading frees the definitions and voids pointers into them. */
MP_API mp_status mp_reader_load_definitions(mp_reader *reader, size_t stream);
MP_API void mp_reader_unload_definitions(mp_reader *reader, size_t stream);

MP_API const char *mp_reader_string(const mp_reader *reader, size_t stream, uint32_t id);
MP_API const mp_module *mp_reader_module(const mp_reader *reader, size_t stream, uint32_t id);
MP_API bool mp_reader_frame(const mp_reader *reader, size_t stream, uint32_t id, mp_frame *frame);
MP_API bool mp_reader_stack(const mp_reader *reader, size_t stream, uint32_t id, uint32_t *parent,
                            uint32_t *frame);

/* The names that the inputs embed for an address, innermost first; the count may be 0. MP_END if
 * the inputs do not list the address. */
MP_API mp_status mp_reader_symbols(mp_reader *reader, const mp_module *module, uint64_t address,
                                   const mp_symbol **symbols, size_t *count);

#ifdef __cplusplus
}
#endif
#endif
