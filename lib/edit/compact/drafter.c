#include "lib/edit/compact/drafter.h"

void mp_drafter_add_step(mp_drafter *d, uint32_t output, mp_phase phase, mp_event event)
{
    mp_draft_stream *stream = &d->draft->streams.items[output];
    mp_drafter_check(d, MP_PUSH(NULL, stream->steps, ((mp_draft_step){event, d->moment, phase})));
}

uint32_t mp_drafter_import(mp_drafter *d, uint32_t output, size_t stream, uint8_t table,
                           uint32_t id)
{
    return mp_sources_import(d->plan->input.sources, d->draft->streams.items[output].source,
                             d->plan->streams[stream].source, table, id);
}
