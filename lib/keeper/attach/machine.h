/* What borrowing a thread takes on each processor: its registers, and the stub that it runs.
 *
 * The stub makes a list of calls, and then raises SIGURG, at which the tracer puts the registers
 * back. With no tracer left that signal does nothing, and the stub puts them back itself, from a
 * signal frame that was left on the stack. So the thread never depends on the tracer. */
#ifndef MP_KEEPER_ATTACH_MACHINE_H
#define MP_KEEPER_ATTACH_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The stub reads these two. */
typedef struct {
    uint64_t function; /* an address, or the number of a system call; 0 is skipped */
    uint64_t arguments[6];
    uint64_t result;  /* not stored for the last call, which may unmap the list */
    uint64_t copy_to; /* where else the result goes, or 0 */
} mp_stub_call;

enum { MP_MOST_STUB_CALLS = 12 };

typedef struct {
    uint64_t count;
    mp_stub_call calls[MP_MOST_STUB_CALLS];
} mp_stub_calls;

/* Position-independent. At its start is a function that takes a list, and so can start a thread.
 * The size is 0 on a processor that has none. */
const uint8_t *mp_stub_code(size_t *size);

enum { MP_MOST_VECTOR_BYTES = 16 << 10, MP_LARGEST_SIGNAL_FRAME = MP_MOST_VECTOR_BYTES + 1024 };

typedef struct {
    uint64_t general[34];
    uint64_t pc, sp, signal_mask;
    _Alignas(16) uint8_t vector[MP_MOST_VECTOR_BYTES];
    size_t vector_size;
} mp_thread_context;

/* A system call, as /proc shows it for a sleeping thread. The number is -1 if there is none. */
typedef struct {
    long number;
    uint64_t arguments[6], sp, pc;
    bool was_blocked; /* and has yet to finish */
} mp_system_call;

/* These need a thread that ptrace has stopped. */

/* Reads the general registers, and gives the call that the stop came in. One that the stop has made
 * fail with EINTR is set to go on instead. `before` is what /proc showed just before the stop. */
bool mp_context_read(pid_t tid, mp_thread_context *context, const mp_system_call *before,
                     mp_system_call *call);

/* Reads the signal mask and the vector registers too. */
bool mp_context_complete(pid_t tid, mp_thread_context *context);

bool mp_context_restore(pid_t tid, const mp_thread_context *context);

/* How much of the stack the signal frame takes. */
size_t mp_signal_frame_size(const mp_thread_context *context);

/* Fills a zeroed frame that will lie at `address`, a multiple of 64. */
void mp_signal_frame_fill(uint8_t *frame, uint64_t address, const mp_thread_context *context);

typedef struct {
    uint64_t stub, frame, calls, errno_location; /* addresses in the process */
} mp_stub_start;

/* Points the thread at the stub. */
bool mp_context_divert(pid_t tid, const mp_thread_context *context, const mp_stub_start *start);

#endif
