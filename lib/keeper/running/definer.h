/* Gives ids to the strings, modules, frames and stacks that the keeper names in a stream, and logs
 * each at its first use. They lie above any that the process gives. An id is 0 where there was no
 * room. */
#ifndef MP_KEEPER_RUNNING_DEFINER_H
#define MP_KEEPER_RUNNING_DEFINER_H

#include "lib/base/map.h"

#include "libfmt/record.h"

#include <mp/format.h>

/* The first two members are the caller's, and the rest start as zero. */
typedef struct {
    bool (*log)(void *context, uint8_t table, uint32_t id, const uint8_t *body, size_t size);
    void *context;
    mp_map numbers[MP_TABLE_STACK + 1]; /* for each table, from a key to the count before it */
} mp_definer;

/* A very long text is cut. */
uint32_t mp_definer_string(mp_definer *definer, const char *text, size_t size);
uint32_t mp_definer_module(mp_definer *definer, const mp_module *module);
uint32_t mp_definer_frame(mp_definer *definer, const mp_frame *frame);

/* `frames` are ids, innermost first. `cut`: there were more. */
uint32_t mp_definer_stack(mp_definer *definer, const uint32_t *frames, size_t count, bool cut);

void mp_definer_free(mp_definer *definer);

#endif
