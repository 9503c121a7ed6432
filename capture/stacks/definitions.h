/* Gives strings, modules, frames and stacks their ids, and logs each at its first use. The caller
 * holds a lane. An id is 0 where memory or the output failed: that costs a name, never a total. */
#ifndef MP_CAPTURE_DEFINITIONS_H
#define MP_CAPTURE_DEFINITIONS_H

#include "capture/base/host.h"
#include "capture/base/table.h"
#include "capture/stacks/native/unwind.h"

#include <mp/format.h>

extern MP_HIDDEN mp_id_table mp_stack_table;

/* Counts the resets. */
extern MP_HIDDEN _Atomic uint32_t mp_definitions_serial;

/* Forgets all ids, for a new stream. */
void mp_definitions_reset(void);

/* A `key` is any number but 0 that stands for one frame for as long as the stream lasts. */
static inline __attribute__((always_inline)) uint32_t mp_known_stack(uint32_t parent, uint64_t key)
{
    return mp_table_find(&mp_stack_table, parent, key);
}

/* How many ids a table has given out. The latest is this number. */
uint32_t mp_definitions_count(uint8_t table);

uint32_t mp_known_frame(uint64_t key);

/* Defines the string if it is new. It takes the lock itself. */
uint32_t mp_string_id(const char *text);

typedef struct {
    uint64_t key;
    uint32_t frame;
} mp_keyed_frame;

enum { MP_LONGEST_CHAIN = 24 };

/* Like mp_define_chain, for a process with one thread. It spares the lock's two system calls, and
 * so may be interrupted by a signal at any point, even for good. 0 if the lock is needed after all.
 */
uint32_t mp_define_chain_alone(uint32_t parent, const mp_keyed_frame *chain, uint32_t count);

/* The rest need mp_host.definitions_lock. */

/* The text has no 0 byte; a very long one is cut. */
uint32_t mp_define_string(const char *text, size_t size);
uint32_t mp_define_module(const mp_loaded_module *module);

uint32_t mp_define_frame(uint64_t key, const mp_frame *frame);
uint32_t mp_define_stack(uint32_t parent, uint64_t key, uint32_t frame);

/* Defines stacks that are not known, each the parent of the next. Their ids count up from the
 * result. */
uint32_t mp_define_chain(uint32_t parent, const mp_keyed_frame *chain, uint32_t count);

/* Gives back the memory of the tables, while others may be looking up. Ids stay valid, and what is
 * met again is defined again. */
void mp_definitions_forget(void);

#endif
