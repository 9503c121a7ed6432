/* Chooses the frame of a stack that is blamed. docs/symbols.md gives the rules.
 *
 * Each call narrows a stack's suspects by the roles of its frames. What the whole run shows can
 * then pass the blame from the first suspect to another: see lib/heap/suspects.h. */
#ifndef MP_SYMBOLS_BLAME_H
#define MP_SYMBOLS_BLAME_H

#include "lib/symbols/roles.h"

/* What is known of a frame. */
typedef struct {
    uint32_t owner;  /* equal for frames of one function, or of one package for MP_ROLE_PACKAGE */
    uint16_t traits; /* of mp_trait */
    uint8_t role;
    uint8_t excuse; /* an mp_excuse */
} mp_frame_facts;

/* The suspects after one more call. `facts` is indexed by frame. */
mp_suspects mp_suspects_after(mp_suspects suspects, uint32_t frame, const mp_frame_facts *facts);

/* The headline. */
static inline uint32_t mp_suspects_pick(const mp_suspects *suspects, const mp_frame_facts *facts)
{
    const uint32_t *frames = suspects->frames;
    if (suspects->inner && facts[frames[0]].excuse == MP_EXCUSE_GATEWAY)
        return suspects->inner;
    size_t i = 0;
    while (i + 1 < MP_SUSPECTS && frames[i + 1] && facts[frames[i]].excuse == MP_EXCUSE_WRAPPER)
        i++;
    return frames[i];
}

#endif
