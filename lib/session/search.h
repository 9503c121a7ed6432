/* What a process tells the searcher about itself, beside the words in its tail. All of this lies in
 * the process's own memory, where the searcher reads it and trusts none of it. */
#ifndef MP_SESSION_SEARCH_H
#define MP_SESSION_SEARCH_H

#include <stdatomic.h>
#include <stdint.h>

enum { MP_GENERAL_REGISTERS = 32, MP_VECTOR_WORDS = 352, MP_ARENA_CHANGES = 8192 };

/* The roots that a stopped thread has. */
typedef struct {
    uint64_t stack_pointer;
    uint64_t thread_pointer;
    uint64_t waiting_at; /* where it is, if that is a system call that waits; else 0 */
    uint64_t in_call;    /* it has made a call, so nothing beneath the stack pointer is in use */
    uint64_t general[MP_GENERAL_REGISTERS], vectors[MP_VECTOR_WORDS];
} mp_thread_roots;

/* The allocator has mapped a range, or with `end` and `start` swapped has given it back. */
typedef struct {
    _Atomic uint64_t start, end;
} mp_arena_change;

/* The searcher may send a stopped thread on a detour, to take a snapshot. The thread finds its own
 * way back, so the searcher can die at any step. The detour's stack lies just beneath this. */
enum { MP_DETOUR_STACK = 64 << 10 };

typedef struct {
    uint64_t resume_at, resume_stack, signal_mask;
    uint64_t searcher;
    _Atomic uint64_t snapshot; /* its pid, or 0 */
    _Atomic uint64_t is_idle;  /* the thread has done, and waits a moment to be put back */
} mp_detour;

typedef struct {
    mp_thread_roots asker;
    uint64_t halted, halted_count; /* an array of mp_thread_roots, after MP_ASK_FOR_HALT */
    uint64_t resizing_offset;      /* from a thread pointer, of a byte that is 1 in mid-realloc */
    uint64_t is_ending;            /* the asker has run the exit handlers, and is about to exit */
    /* The rest are addresses. */
    uint64_t arena_changes, arena_change_count; /* an array, and a uint32_t */
    uint64_t has_python;                        /* a byte */
    uint64_t dropped;                           /* a count of events that no gap shows yet */
    uint64_t detour, detour_code;
} mp_search_facts;

#endif
