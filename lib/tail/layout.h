/* The tail: a shared mapping that holds whatever a process has recorded and the capture does not
 * hold yet. spec/tail.md explains it. Another process writes these bytes, and a crash may tear
 * them, so the drain believes nothing in them that it has not checked. */
#ifndef MP_TAIL_LAYOUT_H
#define MP_TAIL_LAYOUT_H

#include "libfmt/segment.h"

#include <stdatomic.h>

enum {
    MP_TAIL_VERSION = 1,
    MP_BLOCKS = 768,
    MP_OUTSIDE_BLOCKS = 16, /* the first ones, for events that the keeper measures */
    MP_BLOCK_ENTRIES = 204,
    MP_LOG_SIZE = 512 << 10,
    MP_MAX_DEFINITION = 8 << 10,
    MP_MAX_STREAM_HEADER = 32 << 10,
    MP_CHUNK_SIZE = 512 << 10,
    MP_MAX_RELEASES = 512,
    MP_OWN_RANGES = 4096,
    MP_PARKED_ENTRIES = 160 << 10,
    MP_SPACE_UNIT = 4096,
    MP_SPACE_WORDS = 64
};

/* The host drains when so many of its blocks are full: enough for a record, or more while the
 * keeper means to do it. */
enum { MP_RECORD_BLOCKS = MP_MAX_EVENTS / MP_BLOCK_ENTRIES + 2, MP_RELIEVED_BLOCKS = 560 };

/* Each has its own log and its own two slots. */
typedef enum { MP_PARTY_HOST, MP_PARTY_OUTSIDE, MP_PARTIES } mp_party;

typedef enum { MP_CLOCK_CYCLES = 1, MP_CLOCK_LOGICAL } mp_clock_kind;

/* One instant on both the stamp clock and CLOCK_MONOTONIC. */
typedef struct {
    uint64_t stamp, nanoseconds;
} mp_instant;

/* The type of an `alloc` of a small Python object that was sampled, where other blocks are not. Its
 * weight follows from this interval. */
enum { MP_ENTRY_SAMPLED_OBJECT = 28, MP_OBJECT_INTERVAL = 16 << 10 };

/* Entry types that are not events. A release that may yet fail is announced, and then either
 * confirmed by the thread's next free or unmap, or cancelled. */
enum { MP_ENTRY_WILL_FREE = 29, MP_ENTRY_WILL_UNMAP, MP_ENTRY_CANCEL };

typedef struct {
    uint64_t stamp, address, size;
    uint32_t stack, extra;
    uint32_t label; /* thread id, type and kind */
    uint32_t check;
} mp_entry;

/* In a region's entry, `stack` is the offset in its file, in this unit. */
enum { MP_ENTRY_OFFSET_UNIT = 4096 };

/* A range of the profiler's own memory is one word, so that it is never seen torn: its start and,
 * in the low bits, its size, both in units of 4 KiB. 0 is no range. */
enum { MP_OWN_UNIT = 4096, MP_OWN_SIZE_BITS = 22 };

static inline uint64_t mp_own_start(uint64_t range)
{
    return (range >> MP_OWN_SIZE_BITS) * MP_OWN_UNIT;
}

static inline uint64_t mp_own_end(uint64_t range)
{
    return mp_own_start(range) + (range & ((1 << MP_OWN_SIZE_BITS) - 1)) * MP_OWN_UNIT;
}

/* A ring with one writer at a time. Entry n is at n modulo MP_BLOCK_ENTRIES. */
typedef struct {
    _Atomic uint64_t head;     /* entries ever published here */
    _Atomic uint64_t borrowed; /* a lane has it, so it may not be trimmed */
    uint64_t padding[2];
    mp_entry entries[MP_BLOCK_ENTRIES];
} mp_block;

typedef struct {
    uint64_t address, size;
    uint32_t label;
    uint32_t reported; /* the address was handed out again, so the release is already an event */
} mp_announcement;

/* Byte positions in a log. Those up to `due` are repeated once the file is `due_length` long. */
typedef struct {
    uint64_t written, repeated, due, due_length;
} mp_log_progress;

/* Where the stream stands between two records. */
typedef struct {
    uint64_t event, time;
    uint32_t number, padding;
} mp_stream_position;

enum { MP_STATE_ENDED = 1, MP_STATE_SEALED = 2, MP_STATE_HEADER_REPEATED = 4 };

/* The drain's state after a chunk. */
typedef struct {
    uint64_t check; /* hash of the rest */
    uint64_t generation;
    uint64_t chunk_offset, chunk_hash;
    uint32_t chunk_size, flags;
    uint32_t end_reason, end_code;
    mp_instant synchronised;
    uint64_t header_due_length;
    uint64_t dropped; /* how many of the tail's dropped events have been reported */
    uint64_t parked_cursor;
    mp_stream_position position;
    /* From before the chunk, to end the file there if the chunk cannot be written. */
    mp_stream_position fallback_position;
    mp_segment_totals fallback_totals;
    mp_log_progress logs[MP_PARTIES];
    uint64_t cursors[MP_BLOCKS];
    mp_segment segment;
    uint64_t release_count;
    mp_announcement releases[MP_MAX_RELEASES];
} mp_drain_state;

typedef struct {
    mp_drain_state state;
    uint8_t chunk[MP_CHUNK_SIZE];
} mp_drain_slot;

/* Tells a process from any other, on any machine. Unknown parts are zero. */
typedef struct {
    uint64_t start_ticks, pid_namespace;
    uint32_t pid, padding;
    char boot_id[40];
} mp_owner;

/* Set before anything else, and never changed. */
typedef struct {
    uint8_t signature[8];
    uint32_t version; /* in the writer's byte order, so another kind of machine refuses it */
    uint32_t size;
    uint64_t file_id, stream_id;
    mp_owner owner;
    uint64_t origin, monotonic_origin, tick;
    uint64_t max_size, sample_interval;
    uint64_t deadline; /* when the stream is to stop, on CLOCK_MONOTONIC, or 0 */
    mp_instant base;
    uint32_t clock, codec;
    uint32_t header_size;
    uint32_t parked_count; /* 0 or MP_PARKED_ENTRIES */
    uint64_t header_hash;
    uint64_t check; /* hash of the above */
} mp_tail_constants;

/* What the keeper needs to read a host's Python stacks. The addresses are the host's. */
typedef struct {
    _Atomic uint64_t runtime; /* the interpreter's _PyRuntime, or 0; set after the rest */
    uint64_t code_type;
    uint64_t code_salts; /* of words that change when code objects are freed */
    uint16_t minor, free_threaded;
    uint32_t tid_offset; /* of a thread's id, in what its pthread_t points to */
} mp_python_signpost;

/* The keeper asks, and the host answers by sending it a descriptor of its memory if it will. */
enum { MP_MEMORY_ASKED = 1, MP_MEMORY_ANSWERED };

/* Whose turn it is in a search for lost blocks. spec/tail.md has the steps. */
typedef enum {
    MP_ASK_NONE,
    MP_ASK_PREPARING,
    MP_ASK_FOR_HELP,
    MP_ASK_RELEASED,
    MP_ASK_GIVEN_UP,
    MP_ASK_WAITING, /* in this and the rest, an asker holds still */
    MP_ASK_FOR_CONSENT,
    MP_ASK_FOR_HALT,
    MP_ASK_FOR_SNAPSHOT,
    MP_ASK_FOR_QUIET
} mp_search_state;

typedef enum { MP_IN_MID_RUN, MP_AT_WINDOW_END, MP_AT_EXIT } mp_search_occasion;

typedef struct {
    _Atomic uint32_t state, occasion;
    /* From the host. */
    uint64_t facts;         /* the address of its mp_search_facts */
    uint64_t linked_stream; /* whose blocks this one began with */
    uint32_t is_forked;
    _Atomic uint32_t asker;   /* the thread that waits, or 0 */
    uint64_t blocked_signals; /* by that thread anyway */
    uint32_t snapshot;        /* a pid, after MP_ASK_FOR_SNAPSHOT */
    /* From the searcher. */
    uint32_t searcher;
    _Atomic uint32_t reason; /* for a `skipped`, should it end without a word */
    uint32_t padding;
    uint64_t pause, cost; /* in nanoseconds, the latter of processor time */
    /* From the host again, for whoever asks for a search from outside. */
    uint64_t keeper_address;
} mp_search_words;

typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): parts keep to their own lines
    mp_tail_constants constants;

    /* 4 x the current state's generation, plus its slot. */
    _Alignas(256) _Atomic uint64_t commit;
    _Atomic uint64_t written; /* the latest generation whose chunk is in the file */
    _Atomic uint64_t log_heads[MP_PARTIES];
    _Atomic uint64_t dropped; /* events that the host could not record */
    _Atomic uint64_t waits, wait_ns, longest_wait_ns;
    _Atomic uint64_t heartbeat; /* when the keeper last looked, on CLOCK_MONOTONIC */
    _Atomic uint64_t ending;    /* how the host expects to end: reason + 2^32 x code */
    _Atomic uint32_t blocks_used;
    _Atomic uint32_t write_errno;
    _Atomic uint64_t log_claims[MP_PARTIES]; /* where the entries that are being written end */

    _Alignas(256) _Atomic uint64_t logical_clock;
    _Atomic uint64_t stamps_per_second; /* of that clock; 0 while stamps are the cycle counter */

    /* For scans of resident pages. */
    _Alignas(256) _Atomic uint64_t scan_claim; /* raised by each scanner that starts afresh */
    _Atomic uint64_t address;                  /* of the tail in the host, once `own` is filled */
    _Atomic uint32_t scans_asked, scans_answered;
    _Atomic uint32_t scans_refused; /* the keeper cannot look into the host */
    _Atomic uint32_t forked;        /* the host is a parent or a child */
    _Atomic uint32_t own_count;
    _Atomic uint64_t highest_scanned; /* the highest RSS that held from start to end of a scan */

    /* For space.h. The lists have a bit for each unit. All is 0 in a tail that has no holes. */
    _Alignas(256) _Atomic uint64_t gate;
    _Atomic uint64_t log_limit; /* where logs go back to their start early, or 0 */
    _Alignas(256) _Atomic uint64_t holes[MP_SPACE_WORDS];
    _Atomic uint64_t leaving[MP_SPACE_WORDS]; /* what is being trimmed */

    /* For samples of the running line. */
    _Alignas(256) mp_python_signpost python;
    _Atomic uint64_t challenge;     /* random, and read back through the host's memory */
    _Atomic uint32_t memory_wanted; /* 0, MP_MEMORY_ASKED or MP_MEMORY_ANSWERED */
    _Atomic uint32_t code_changes;  /* rises when the host loads or unloads a module */
    _Atomic uint64_t mapped;        /* the sum of the sizes of all mappings that it has recorded */

    _Alignas(256) mp_search_words search;

    /* Hints: for the keeper to drain a busy host, and for each to repeat gauges after the other. */
    _Alignas(256) _Atomic uint64_t blocks_filled; /* by the host, ever */
    _Atomic uint32_t is_relieved;
    _Atomic uint32_t gauge_reports; /* by either party, ever */

    _Alignas(4096) uint8_t header[MP_MAX_STREAM_HEADER]; /* the STREAM payload */
    uint8_t logs[MP_PARTIES][MP_LOG_SIZE];
    mp_block blocks[MP_BLOCKS];
    mp_drain_slot slots[2 * MP_PARTIES];
    _Atomic uint64_t own[MP_OWN_RANGES]; /* the profiler's own memory in the host */

    /* Under culling: young blocks and running totals, in no order. An entry is empty if its label
     * is 0. Those that are left when the stream ends become its last events. */
    _Alignas(4096) mp_entry parked[MP_PARKED_ENTRIES];
} mp_tail;

/* Without culling the file ends early, and the rest of the mapping is never touched. */
static inline size_t mp_tail_file_size(bool culling)
{
    return culling ? sizeof(mp_tail) : offsetof(mp_tail, parked);
}

_Static_assert(sizeof(mp_entry) == 40 && sizeof(mp_block) == 8192 &&
                   offsetof(mp_tail, python) == 2304 && offsetof(mp_tail, search) == 2560 &&
                   offsetof(mp_tail, blocks_filled) == 2816 &&
                   offsetof(mp_tail, blocks) == 1085440 && offsetof(mp_tail, parked) == 9609216,
               "spec/tail.md gives these");
_Static_assert(offsetof(mp_tail, gate) == 1024 &&
                   sizeof(mp_tail) <= MP_SPACE_WORDS * 64 * MP_SPACE_UNIT,
               "the lists cover the tail");

#endif
