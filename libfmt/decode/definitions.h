/* Decodes a DEFINITIONS payload, one entry at a time. */
#ifndef MP_LIBFMT_DECODE_DEFINITIONS_H
#define MP_LIBFMT_DECODE_DEFINITIONS_H

#include "lib/base/bytes.h"
#include "libfmt/input/bulk.h"

#include <mp/format.h>

typedef struct {
    uint32_t parent, frame;
} mp_stack_definition;

/* Start it with only `payload` set, which is bad afterwards if it breaks [payload.syntax]. */
typedef struct {
    mp_cursor payload, run;
    uint64_t next_id;

    uint8_t table;
    uint32_t id;
    mp_cursor text, build_id; /* a string, or a module's path and build id */
    uint64_t bias;
    mp_frame frame;
    uint32_t parent, stack_frame;
} mp_definition_decoder;

/* False at the end, or at a bad entry. */
bool mp_next_definition(mp_definition_decoder *decoder);

/* A quick way through the stacks that directly follow the last entry, whose ids continue from its
 * id. Gives how many it decoded, up to `room`. It leaves a bad one to mp_next_definition. */
size_t mp_next_stacks(mp_definition_decoder *decoder, mp_stack_definition *stacks, size_t room);

#ifdef MP_HAVE_AVX2_PATH
/* Its first part, which may stop sooner. */
size_t mp_next_stacks_avx2(mp_definition_decoder *decoder, mp_stack_definition *stacks,
                           size_t room);
#endif

/* Passes over up to `count` such stacks, in a payload that is known to be well formed. */
void mp_skip_stacks(mp_definition_decoder *decoder, uint64_t count);

bool mp_definitions_are_well_formed(mp_cursor payload);

#endif
