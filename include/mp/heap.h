/* Replays a capture: what is live at a time, each block's lifetime, and the names of stacks.
 * The second part gives captures as Arrow tables.
 *
 * These calls are in libmpheap, which also holds all of libmpfmt. The conventions are those of
 * <mp/format.h>, as are the promises to programs. The structs of columns may grow at their ends.
 *
 * Results come by column: an array for each member, with `count` items. A visitor's batch is valid
 * during that call, in which only mp_heap_stack may be used. A visitor that gives another status
 * than MP_OK ends the call with it. Calls fail with MP_NOMEM, or as the reader does; after
 * mp_heap_advance or mp_heap_refresh has failed, the heap can only be freed. */
#ifndef MP_HEAP_H
#define MP_HEAP_H

#include <mp/reader.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mp_heap mp_heap;

/* The kinds of memory, which must not be added up: a pool's blocks lie inside other memory. */
enum { MP_IN_HEAP, MP_IN_POOL, MP_IN_ANONYMOUS_MAPPING, MP_IN_FILE_MAPPING };

typedef struct {
    size_t count;
    const uint64_t *address, *size;
    const uint64_t *weight;    /* the bytes that it stands for; its size unless it was sampled */
    const uint64_t *allocated; /* a time */
    const uint64_t *freed;     /* a time, or 0 if it has not been */
    const uint32_t *pid, *tid; /* that allocated it */
    const uint32_t *stack;     /* for mp_heap_stack */
    const uint8_t *memory;
} mp_block_columns;

typedef mp_status mp_block_visitor(void *context, const mp_block_columns *blocks);

/* What the members point to must outlive the heap. */
typedef struct {
    /* Keep each block's thread, function and time of allocation, which are 0 otherwise. That takes
     * 48 more bytes for each live block. */
    bool details;
    /* Gets each block once, when its last holder frees it or ends. It implies `details`. */
    mp_block_visitor *ended;
    void *context;
    /* As mpreport's --debug-dir and --sysroot. */
    const char *const *debug_dirs;
    size_t debug_dir_count;
    const char *sysroot;
    uint64_t reserved[4];
} mp_heap_options;

/* Takes a started reader, which must outlive the heap. Nothing else may select or take its events
 * meanwhile. The heap stands before the first event. */
MP_API mp_status mp_heap_new(mp_reader *reader, const mp_heap_options *options, mp_heap **heap);
MP_API void mp_heap_free(mp_heap *heap); /* takes NULL */

/* Replays the events before `until`; UINT64_MAX is all. It never goes back. */
MP_API mp_status mp_heap_advance(mp_heap *heap, uint64_t until);

/* Calls mp_reader_refresh, so that the heap can advance through what the files have gained. This or
 * a later advance gives MP_END if news comes too late, such as a child whose fork has been passed:
 * then start again with a new reader. Staying a second behind the writers makes that rare. */
MP_API mp_status mp_heap_refresh(mp_heap *heap);

/* A row for each stack of each stream that has allocated. Under sampling they are estimates. A
 * block that children inherit counts once, for the process that allocated it. */
typedef struct {
    size_t count;
    const uint32_t *stack, *pid;
    const uint8_t *memory;
    const uint64_t *live_bytes, *live_blocks;
    const uint64_t *peak_bytes, *peak_blocks;     /* when that kind of memory was highest so far */
    const uint64_t *leaked_bytes, *leaked_blocks; /* what ended processes left, as in `leaks` */
    const uint64_t *allocated_bytes, *allocated_blocks;
} mp_total_columns;

typedef mp_status mp_total_visitor(void *context, const mp_total_columns *totals);
MP_API mp_status mp_heap_totals(mp_heap *heap, mp_total_visitor *visit, void *context);

/* The blocks and mappings that the process of one of the reader's streams holds now, inherited ones
 * too; none if it has ended. */
MP_API mp_status mp_heap_live(mp_heap *heap, size_t stream, mp_block_visitor *visit, void *context);

/* The same as `held` and `held-map` events, whose ids belong to the stream of their batch. */
typedef mp_status mp_snapshot_visitor(void *context, const mp_batch *held);
MP_API mp_status mp_heap_snapshot(mp_heap *heap, size_t stream, mp_snapshot_visitor *visit,
                                  void *context);

/* Innermost first, with inlined calls as frames of their own. Unknown parts are "" and 0; a
 * function with no name has its module and offset. Texts live as long as the heap. */
typedef struct {
    size_t count;
    const char *const *function, *const *file, *const *module;
    const uint32_t *line;
    size_t blamed; /* the frame that reports put the memory down to; `count` if there is none */
} mp_frame_columns;

/* The arrays are valid until the next call. MP_MISUSE for a number that the heap has not given.
 * Wrappers are told by what has been replayed, so `blamed` can change with mp_heap_advance. */
MP_API mp_status mp_heap_stack(mp_heap *heap, uint32_t stack, mp_frame_columns *frames);

/* The verdict of a report's Capture line, on what has been replayed: 0 is complete. */
enum { MP_VERDICT_PARTIAL = 1, MP_VERDICT_CUT = 2, MP_VERDICT_DAMAGED = 4 };
MP_API mp_status mp_heap_verdict(mp_heap *heap, unsigned *verdict);

/* Tables, as streams of Arrow's C interface. docs/tables.md has their columns and options.
 *
 * Unlike other objects, these may be used from any number of threads at once, and freed in any
 * order. A stream, and each array that it gave, stays valid until its own release. */
typedef struct mp_dataset mp_dataset;
typedef struct mp_table mp_table;
struct ArrowArrayStream;

/* A tool's long option without the dashes, such as {"min-size", "1M"}. The value of one that takes
 * none is NULL. Options are copied. */
typedef struct {
    const char *name, *value;
} mp_option;

/* Why a call failed: the line that a tool would print, which names the file or the option. */
typedef struct {
    int sys_errno; /* of MP_IO, or 0 */
    char text[4096];
} mp_problem;

/* Opens captures as one timeline, and checks their hashes. Fails as mp_reader_add_path does, or
 * with MP_MISUSE for an option. Those are debug-dir, sysroot, skip, mine and interpreter-frames.
 * The paths are opened again if two streams are read at once. */
MP_API mp_status mp_dataset_open(const char *const *paths, size_t path_count,
                                 const mp_option *options, size_t option_count,
                                 mp_dataset **dataset, mp_problem *problem);
MP_API void mp_dataset_free(mp_dataset *dataset); /* takes NULL */

/* The name is "events", "blocks", "stacks", "streams" or a view of mpreport. A view is worked out
 * here. The first three are as they are read, after one replay for the whole dataset that finds the
 * blamed lines and the verdict. Fails with MP_MISUSE for a name or an option, with MP_NOMEM, or as
 * the reader does. */
MP_API mp_status mp_table_new(mp_dataset *dataset, const char *name, const mp_option *options,
                              size_t option_count, mp_table **table, mp_problem *problem);
MP_API void mp_table_free(mp_table *table); /* takes NULL */

/* The words of a report's Capture line, such as "complete, sampled"; and its notices, by index
 * until NULL. "streams" has only the notices on damaged files. Texts live as long as the table. */
MP_API const char *mp_table_verdict(const mp_table *table);
MP_API const char *mp_table_notice(const mp_table *table, size_t index);

/* Starts a stream at the first row. Fails with MP_NOMEM. */
MP_API mp_status mp_table_stream(mp_table *table, struct ArrowArrayStream *stream);

/* The same as a new PyCapsule, which frees a stream that nobody took. Only for a caller that holds
 * Python's lock; NULL comes with an exception. The library does not link to Python. */
MP_API void *mp_table_capsule(mp_table *table);

#ifdef __cplusplus
}
#endif
#endif
