/* Reduces the old part of a capture to a history that fits a budget (spec/events.md, "Histories").
 *
 * The history has each block that was live at its end, and the sites' totals at a few hundred
 * moments, among them the peak. Where that is too much, it gives up in turn: the streams of ended
 * processes, exact ages, and blocks, which it thins by their bytes. */
#ifndef MP_EDIT_COMPACT_COMPACT_H
#define MP_EDIT_COMPACT_COMPACT_H

#include "lib/edit/compact/plan.h"
#include "lib/edit/compact/rewriter.h"

/* What the compactions of one run pass on to the next. Set the codec, and zero the rest. */
typedef struct {
    mp_codec codec;
    uint32_t serial; /* of the latest rewriter */
    mp_thrift thrift;
    bool rounds_ages;
    uint64_t interval, highest_interval; /* of thinning */
    size_t summed;
    uint64_t size; /* of the latest history */
} mp_compactor;

/* Opens `to` on `bytes`, and writes the history there. The caller goes on with the later events,
 * and closes it whatever this gives. The size passes the budget only if no detail is left to give
 * up. */
mp_status mp_compact(mp_compactor *compactor, const mp_compaction_input *input, uint64_t shift,
                     mp_rewriter *to, mp_buffer *bytes);

#endif
