/* Replays a capture: what is live at a time, each block's lifetime, and the names of stacks.
 *
 * These calls are in libmpheap, which also holds all of libmpfmt. The conventions are those of
 * <mp/format.h>, but this header is not settled yet, and may change with the next release.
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

#ifdef __cplusplus
}
#endif
#endif
