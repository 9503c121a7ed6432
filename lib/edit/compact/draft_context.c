/* The events that move no memory. Of those about one thing, the last before each moment stays. */
#include "lib/edit/compact/drafter.h"

/* So many steps of a stream are not worth saving. */
enum { FEW_STEPS = 1024 };

static uint64_t subject_of(const mp_event *event)
{
    uint64_t subject = event->type == MP_EVENT_THREAD   ? event->tid
                       : event->type == MP_EVENT_MODULE ? event->address
                       : event->type == MP_EVENT_NOTE   ? event->text
                                                        : event->kind;
    return subject << 8 | event->type;
}

static bool is_an_end(const mp_event *event)
{
    return (event->type == MP_EVENT_THREAD && event->kind == MP_THREAD_END) ||
           (event->type == MP_EVENT_MODULE && event->kind == MP_MODULE_UNLOAD);
}

static void overwrite(mp_event *earlier, mp_event later)
{
    if (later.type == MP_EVENT_GAP) {
        earlier->size = later.time + later.size - earlier->time;
        earlier->value = earlier->value && later.value ? earlier->value + later.value : 0;
    } else if (later.type == MP_EVENT_THREAD && later.kind == MP_THREAD_START &&
               earlier->kind == MP_THREAD_NAME) {
        return; /* its creator has named it */
    } else if (later.type != MP_EVENT_FAILED || later.size > earlier->size) {
        later.text = later.text || later.type != MP_EVENT_THREAD ? later.text : earlier->text;
        *earlier = later;
    }
}

/* The sum of ended processes shares the map of the first stream that it stands for. */
static mp_map *context_of(mp_drafter *d, size_t stream)
{
    size_t first = 0;
    while (!d->inputs[stream].planned->stays && d->inputs[first].planned->stays)
        first++;
    return &d->inputs[first ? first : stream].context;
}

static void keep_latest(mp_drafter *d, size_t index, mp_event event)
{
    const mp_drafted_input *in = &d->inputs[index];
    mp_draft_stream *stream = mp_drafter_stream(d, in);
    mp_map *context = context_of(d, index);
    mp_map_slot *known = mp_map_get(context, subject_of(&event));
    mp_draft_step *step = known ? &stream->steps.items[known->value - 1] : NULL;
    if (step && event.type == MP_EVENT_NOTE)
        return;
    bool is_crowded = stream->steps.count > FEW_STEPS;
    if (!step || step->moment != d->moment || (!is_crowded && event.type == MP_EVENT_FAILED)) {
        /* A gap casts its doubt on the blocks that come before it. */
        mp_drafter_add_step(d, in->output,
                            event.type == MP_EVENT_GAP ? MP_PHASE_LAST : MP_PHASE_CONTEXT, event);
        mp_drafter_check(
            d, mp_map_put(context,
                          (mp_map_slot){subject_of(&event), (uint32_t)stream->steps.count, !step}));
    } else if (is_crowded && is_an_end(&event) && known->extra) {
        step->phase = MP_PHASES; /* it came and went between two moments */
        mp_map_remove(context, known);
    } else {
        overwrite(&step->event, event);
    }
}

static bool is_in_kept_search(const mp_planned_stream *stream, uint64_t position)
{
    return (position > stream->search.begin.position && position < stream->search.end.position) ||
           (stream->open_search.time && position > stream->open_search.position);
}

/* Only those since the latest scan are still to be dealt pages. */
static bool is_pending_sample(const mp_drafter *d, const mp_drafted_input *in, uint64_t position)
{
    const mp_planned_stream *stream = in->planned;
    return !stream->end.time && mp_drafter_stream(d, in)->steps.count < 2 * d->most_steps &&
           (!stream->scans.count ||
            position > stream->scans.items[stream->scans.count - 1].end.position);
}

static bool stays_as_it_is(mp_drafter *d, const mp_drafted_input *in, const mp_event *event,
                           uint64_t position)
{
    if (event->type == MP_EVENT_FORK)
        return mp_plan_fork(d->plan, in->planned->source->header.id, event->value)->stays;
    if (event->type == MP_EVENT_UNREACHED && is_in_kept_search(in->planned, position))
        return mp_drafter_stream(d, in)->names_blocks = true;
    return event->type == MP_EVENT_RUNNING && is_pending_sample(d, in, position);
}

void mp_drafter_take_context(mp_drafter *d, size_t stream, const mp_event *event, uint64_t position)
{
    const mp_drafted_input *in = &d->inputs[stream];
    mp_event copy = *event;
    bool is_about_run = event->type == MP_EVENT_NOTE || event->type == MP_EVENT_FAILED ||
                        (event->type == MP_EVENT_GAP && event->kind != MP_GAP_COMPACTED);
    bool is_about_process = event->type == MP_EVENT_THREAD || event->type == MP_EVENT_MODULE ||
                            event->type == MP_EVENT_EXEC || event->type == MP_EVENT_EXEC_FAILED ||
                            (event->type == MP_EVENT_MARK && event->kind == MP_MARK_TITLE);
    if (is_about_run) {
        copy.text = mp_drafter_import(d, in->output, stream, MP_TABLE_STRING, event->text);
        copy.stack = mp_drafter_import(d, in->output, stream, MP_TABLE_STACK, event->stack);
    }
    if (is_about_run || (is_about_process && in->planned->stays))
        keep_latest(d, stream, copy);
    else if (in->planned->stays && stays_as_it_is(d, in, event, position))
        mp_drafter_add_step(d, in->output,
                            event->type == MP_EVENT_FORK ? MP_PHASE_LAST : MP_PHASE_CONTEXT, copy);
}

static void set_gauge(mp_drafter *d, uint32_t output, uint8_t kind, uint64_t reading)
{
    uint64_t *shown = &d->outputs[output].gauges[kind];
    if (reading != *shown)
        mp_drafter_add_step(d, output, reading < *shown ? MP_PHASE_FALLS : MP_PHASE_LAST,
                            (mp_event){.size = reading, .type = MP_EVENT_GAUGE, .kind = kind});
    *shown = reading;
}

void mp_drafter_read_gauges(mp_drafter *d)
{
    uint64_t summed_rss = 0;
    for (size_t i = 0; i < d->plan->stream_count; i++) {
        const mp_drafted_input *in = &d->inputs[i];
        const uint64_t *gauges = mp_replay_process(d->replay, i)->gauges;
        for (uint8_t kind = 1; in->is_running && in->planned->stays && kind < MP_GAUGES; kind++)
            set_gauge(d, in->output, kind, gauges[kind]);
        summed_rss += in->is_running && !in->planned->stays ? gauges[MP_GAUGE_RSS] : 0;
    }
    uint32_t last = (uint32_t)d->draft->streams.count - 1;
    if (d->draft->streams.items[last].input == SIZE_MAX)
        set_gauge(d, last, MP_GAUGE_RSS, summed_rss);
}
