/* The values of the mp capture format, and the conventions of libmpfmt.
 *
 * The library has no global state, never prints and never exits. An object may be used by one
 * thread at a time. A zeroed options struct, or NULL, means the defaults. No other pointer may be
 * NULL unless stated. Times are nanoseconds since the Unix epoch.
 *
 * Programs built against this release keep working with later ones:
 * - No struct changes its size or layout, except that mp_input_report and mp_stream, which only
 *   the library makes, may grow at their ends.
 * - `reserved` members may get a meaning. Zero them: anything else is MP_MISUSE today.
 * - Enumerations and flags may gain values. Take an unknown status as a failure, skip an event of
 *   an unknown type, and treat other unknown values as the spec says. A type that the spec adds
 *   as required stays MP_UNSUPPORTED unless the caller asks for it. */
#ifndef MP_FORMAT_H
#define MP_FORMAT_H

#include <mp/allocator.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MP_VERSION "0.1.0"
#define MP_FORMAT_VERSION 1
#define MP_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    MP_OK,
    MP_END,       /* nothing is left to give */
    MP_TRUNCATED, /* the spec's "unfinished"; the next four are its other verdicts */
    MP_CORRUPT,
    MP_UNSUPPORTED,
    MP_NOT_CAPTURE,
    MP_LIMIT,
    MP_IO,
    MP_NOMEM,
    MP_MISUSE /* a call out of turn, or an argument out of range */
} mp_status;

typedef struct {
    mp_status status;
    int sys_errno;
    uint64_t offset;  /* from the start of the file */
    const char *rule; /* a static id from the spec, such as "record.sync", or NULL */
} mp_error;

/* Random-access input. `read` fills all of `size` and returns 0, or returns an errno. */
typedef struct {
    int (*read)(void *context, void *buffer, size_t size, uint64_t offset);
    void *context;
    uint64_t size;
} mp_source;

/* Sequential output. `write` takes all of `size` and returns 0, or returns an errno. */
typedef struct {
    int (*write)(void *context, const void *data, size_t size);
    void *context;
} mp_sink;

/* MP_CODEC_DEFAULT is LZ4 for a writer, and "as it is" for a merge. */
typedef enum {
    MP_CODEC_DEFAULT,
    MP_CODEC_NONE,
    MP_CODEC_LZ4,
    MP_CODEC_ZLIB,
    MP_CODEC_ZSTD
} mp_codec;

typedef enum {
    MP_EVENT_ALLOC = 1,
    MP_EVENT_FREE,
    MP_EVENT_MAP,
    MP_EVENT_UNMAP,
    MP_EVENT_FAILED,
    MP_EVENT_GAP,
    MP_EVENT_FORK,
    MP_EVENT_EXEC,
    MP_EVENT_EXEC_FAILED,
    MP_EVENT_THREAD,
    MP_EVENT_MODULE,
    MP_EVENT_GAUGE,
    MP_EVENT_MARK,
    MP_EVENT_NOTE,
    MP_EVENT_HELD,
    MP_EVENT_HELD_MAP,
    MP_EVENT_CULLED,
    MP_EVENT_SCAN,
    MP_EVENT_REGION,
    MP_EVENT_PAGES,
    MP_EVENT_RUNNING = 80, /* skippable, as are those up to MP_EVENT_CLAIM */
    MP_EVENT_SEARCH,
    MP_EVENT_UNREACHED,
    MP_EVENT_TOTAL = 96,
    MP_EVENT_TERRITORY,
    MP_EVENT_CLAIM,
    /* Never stored: a reader makes these for a stream's bounds. */
    MP_EVENT_START = 254,
    MP_EVENT_END
} mp_event_type;

typedef enum {
    MP_CALL_MALLOC = 1,
    MP_CALL_CALLOC,
    MP_CALL_REALLOC,
    MP_CALL_REALLOCARRAY,
    MP_CALL_POSIX_MEMALIGN,
    MP_CALL_ALIGNED_ALLOC,
    MP_CALL_MEMALIGN,
    MP_CALL_VALLOC,
    MP_CALL_PVALLOC,
    MP_CALL_FREE,
    MP_CALL_FREE_SIZED,
    MP_CALL_FREE_ALIGNED_SIZED,
    MP_CALL_NEW,
    MP_CALL_NEW_ARRAY,
    MP_CALL_DELETE,
    MP_CALL_DELETE_ARRAY,
    MP_CALL_MMAP,
    MP_CALL_MUNMAP,
    MP_CALL_MREMAP,
    MP_CALL_PY_MALLOC,
    MP_CALL_PY_CALLOC,
    MP_CALL_PY_REALLOC,
    MP_CALL_PY_FREE,
    MP_CALL_POOL_ALLOC,
    MP_CALL_POOL_FREE,
    MP_CALL_MALLOCX,
    MP_CALL_RALLOCX,
    MP_CALL_XALLOCX,
    MP_CALL_DALLOCX,
    MP_CALL_SDALLOCX
} mp_call;

/* The kinds of the other event types. */
enum { MP_GAP_DAMAGE = 1, MP_GAP_CUT, MP_GAP_DROPPED, MP_GAP_TAIL, MP_GAP_COMPACTED };
enum { MP_THREAD_START = 1, MP_THREAD_NAME, MP_THREAD_END };
enum { MP_MODULE_LOAD = 1, MP_MODULE_UNLOAD };
enum {
    MP_GAUGE_RSS = 1,
    MP_GAUGE_RSS_ANON,
    MP_GAUGE_RSS_FILE,
    MP_GAUGE_RSS_SHMEM,
    MP_GAUGE_SWAP,
    MP_GAUGE_RSS_PEAK,
    MP_GAUGE_PSS,
    MP_GAUGE_PROFILER,
    MP_GAUGE_WAITS,
    MP_GAUGE_WAIT_NS,
    MP_GAUGE_LONGEST_WAIT_NS,
    MP_GAUGE_HUGETLB,
    MP_GAUGE_LIMIT,
    MP_GAUGE_OOM_KILLS
};
enum { MP_MARK_SHUTDOWN = 1, MP_MARK_TITLE };
enum { MP_NOTE_REMARK = 1, MP_NOTE_BLOCKS, MP_NOTE_PROCESS };
enum { MP_SCAN_BEGIN = 1, MP_SCAN_END, MP_SCAN_RESTART };
enum {
    MP_REGION_ANONYMOUS = 1,
    MP_REGION_HEAP,
    MP_REGION_STACK,
    MP_REGION_FILE,
    MP_REGION_SHARED,
    MP_REGION_PROFILER
};
enum { MP_PAGES_ABSENT = 1, MP_PAGES_RESIDENT, MP_PAGES_SWAPPED, MP_PAGES_SHARED };
enum { MP_RUNNING_PYTHON = 1, MP_RUNNING_FAULT };
enum { MP_SEARCH_BEGIN = 1, MP_SEARCH_END, MP_SEARCH_SKIPPED };
enum { MP_UNREACHED_LOST = 1, MP_UNREACHED_INDIRECT, MP_UNREACHED_POSSIBLE };

/* A search event's value: a bit of a `begin`, a bit of an `end`, and the reasons of a `skipped`. */
enum { MP_SEARCH_IS_LAST = 1 };
enum { MP_SEARCH_WAS_CAUTIOUS = 1 };
enum {
    MP_SKIPPED_UNWANTED = 1,
    MP_SKIPPED_NO_KEEPER,
    MP_SKIPPED_BRIEF,
    MP_SKIPPED_TOO_COSTLY,
    MP_SKIPPED_NO_MEMORY,
    MP_SKIPPED_UNREADABLE,
    MP_SKIPPED_THREADS,
    MP_SKIPPED_UNKNOWN_BLOCKS,
    MP_SKIPPED_LONG_PAUSE
};

enum { MP_TOTAL_LIVE = 1, MP_TOTAL_ALLOCATED, MP_TOTAL_TEMPORARY, MP_TOTAL_LEAKED, MP_TOTAL_OLDER };
enum { MP_CLAIM_UNSEEN = 1, MP_CLAIM_FILE, MP_CLAIM_SHARED, MP_CLAIM_END };

/* A total's address is an mp_call, and may have this bit. */
enum { MP_TOTAL_OF_FILE = 256 };

/* Bits of a claim's value, and of that of an `end`. */
enum { MP_CLAIM_IS_BY_MAPPING = 1, MP_CLAIM_IS_SHARED = 2, MP_CLAIM_IS_UNCHARGED = 4 };
enum { MP_CLAIMS_COUNT_MAPPED = 1, MP_CLAIMS_COUNT_STRAYS = 2 };

/* Bits of a map event's value. */
enum { MP_MAP_FILE = 1, MP_MAP_SHARED = 2 };

/* spec/events.md says which members each type uses. The skippable types, 64 to 127, keep all. */
typedef struct {
    uint64_t time, address, size, weight, value;
    uint32_t tid, stack, text;
    uint8_t type, kind;
    uint16_t reserved;
} mp_event;

typedef enum {
    MP_FRAME_UNKNOWN,
    MP_FRAME_NATIVE,
    MP_FRAME_INTERPRETER,
    MP_FRAME_PYTHON,
    MP_FRAME_NAMED,
    MP_FRAME_CUT
} mp_frame_kind;

typedef struct {
    mp_frame_kind kind;
    uint32_t module;               /* native and interpreter frames */
    uint64_t address;              /* in the module's file, or at run time if there is no module */
    uint32_t function, file, line; /* Python and named frames: two string ids and a number */
} mp_frame;

typedef struct {
    const char *path;
    uint64_t bias;
    uint8_t build_id[64];
    uint8_t build_id_size;
} mp_module;

/* One level of a native frame's name. Unknown parts are "" and 0. */
typedef struct {
    const char *function, *file;
    uint32_t line;
} mp_symbol;

typedef enum { MP_LINK_NONE, MP_LINK_FORK, MP_LINK_EXEC, MP_LINK_ROTATION, MP_LINK_WINDOW } mp_link;

enum {
    MP_STREAM_NATIVE_STACKS = 0x001,
    MP_STREAM_PYTHON_STACKS = 0x002,
    MP_STREAM_PYTHON_OBJECTS = 0x004,
    MP_STREAM_LATE_START = 0x008,
    MP_STREAM_EXCERPT = 0x010,
    MP_STREAM_REDACTED = 0x020,
    MP_STREAM_MADE_UP_ADDRESSES = 0x040,
    MP_STREAM_UNKNOWN_THREADS = 0x080,
    MP_STREAM_COARSE_TIME = 0x100,
    MP_STREAM_NO_INTERPRETER_FRAMES = 0x200
};

/* The fields of a STREAM record. A reader gives "" for absent text, MP_LINK_NONE for an unknown
 * link and 4,096 for an unusable page size. A writer also takes NULL for text. */
typedef struct {
    uint64_t id, start, origin, monotonic_origin, tick;
    uint32_t pid, parent_pid;
    const char *host, *boot_id, *executable, *source;
    const char *const *arguments;
    size_t argument_count;
    mp_link link;
    uint64_t linked_stream, fork_token;
    uint32_t flags, page_size;
    uint64_t sample_interval, minimum_lifetime;
    uint32_t rank_plus_one;
    uint64_t reserved[4];
} mp_stream_header;

typedef enum {
    MP_END_UNKNOWN,
    MP_END_EXIT,
    MP_END_SIGNAL,
    MP_END_EXEC,
    MP_END_STOP,
    MP_END_ROTATION,
    MP_END_SIZE_CAP,
    MP_END_WRITE_ERROR,
    MP_END_CUT = 255 /* never stored: the stream's end is missing */
} mp_end_reason;

typedef struct {
    mp_end_reason reason;
    uint32_t code; /* exit status, signal or errno */
    uint64_t time;
} mp_ending;

/* Static names as in the spec. The last two give NULL for a value that has none. */
MP_API const char *mp_status_name(mp_status status);
MP_API const char *mp_event_type_name(unsigned type);
MP_API const char *mp_event_kind_name(unsigned type, unsigned kind);

#ifdef __cplusplus
}
#endif
#endif
