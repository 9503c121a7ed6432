/* Reads a CPython's threads and stacks from outside, while it runs.
 *
 * Any of it may change between two reads, or be made up. So every list is bounded, a code object is
 * believed only if it has the right type, and a stack only as far as two readings agree. */
#ifndef MP_KEEPER_RUNNING_PYTHON_H
#define MP_KEEPER_RUNNING_PYTHON_H

#include "lib/keeper/running/definer.h"
#include "lib/keeper/running/remote.h"
#include "lib/session/python/layout.h"
#include "lib/tail/layout.h"

enum { MP_MOST_PYTHON_THREADS = 1024 };

/* Zero at first. */
typedef struct {
    const mp_python_layout *layout; /* NULL until it is opened */
    const mp_remote *remote;
    mp_definer *definer;
    uint64_t runtime, code_type, code_salts, tid_offset;
    uint64_t interpreters, interpreter_next, interpreter_threads;
    mp_map frames;            /* from a code's address, its salt and a position to a frame's id */
    uint64_t line_bytes_left; /* of line tables, that the present stack may still read */
} mp_python_reader;

/* A thread that has Python frames. */
typedef struct {
    uint64_t state; /* the address of its PyThreadState */
    uint64_t place; /* changes when its innermost frame moves on */
    uint32_t tid;   /* as the process numbers it */
} mp_remote_thread;

/* Call it before each use. False if the signpost shows no interpreter that can be read. */
bool mp_python_reader_open(mp_python_reader *reader, const mp_python_signpost *signpost,
                           const mp_remote *remote, mp_definer *definer);
void mp_python_reader_free(mp_python_reader *reader);

/* Returns their count. The newest come first. */
size_t mp_python_reader_threads(const mp_python_reader *reader,
                                mp_remote_thread threads[MP_MOST_PYTHON_THREADS]);

/* The stack's id, or 0. */
uint32_t mp_python_reader_stack(mp_python_reader *reader, const mp_remote_thread *thread);

/* Whether the thread's innermost frame is in one of the standard library's modules whose functions
 * wait for other Python threads. */
bool mp_python_reader_is_parked(const mp_python_reader *reader, const mp_remote_thread *thread);

#endif
