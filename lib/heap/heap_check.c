#include "lib/heap/heap_check.h"

#include "lib/heap/replay/replay.h"

typedef struct {
    mp_reader *reader;
    mp_replay *replay;
    mp_heap_findings *findings;
} checker;

const char *mp_heap_fault_name(mp_heap_fault_kind kind)
{
    if (kind == MP_HEAP_LIVE_TWICE)
        return "an address live twice";
    return kind == MP_HEAP_FREE_OF_NOTHING ? "a free of nothing" : "an undefined stack";
}

static const char *excuse_for(const checker *check, mp_heap_fault_kind kind, size_t index,
                              const mp_event *event)
{
    const mp_stream *stream = mp_reader_stream(check->reader, index);
    const mp_process *process =
        mp_replay_process(check->replay, mp_replay_process_of(check->replay, index));
    if (kind == MP_HEAP_UNDEFINED_STACK) {
        bool lossy = stream->gaps || stream->ending.reason == MP_END_CUT;
        return lossy || process->lost_events ? "records were lost" : NULL;
    }
    if (process->lost_events)
        return "events were lost";
    if (kind == MP_HEAP_LIVE_TWICE)
        return event->kind == MP_CALL_POOL_ALLOC ? "a pool may drop its blocks all at once" : NULL;
    if (process->blind)
        return "the process had blocks from before the capture";
    if (stream->header.sample_interval)
        return "allocations were sampled";
    if (event->kind == MP_CALL_PY_FREE || event->kind == MP_CALL_PY_REALLOC)
        return "Python had objects from before they were traced";
    return NULL;
}

static void note_fault(void *context, mp_heap_fault_kind kind, size_t stream, const mp_event *event)
{
    const checker *check = context;
    mp_heap_findings *findings = check->findings;
    const char *excuse = excuse_for(check, kind, stream, event);
    if (excuse) {
        if (!findings->expected[kind]++)
            findings->excuse[kind] = excuse;
        return;
    }
    findings->unexpected[kind]++;
    if (findings->listed_count < MP_HEAP_FAULTS_LISTED)
        findings->listed[findings->listed_count++] =
            (mp_heap_fault){.kind = kind,
                            .stream = stream,
                            .time = event->time,
                            .address = event->address,
                            .pid = mp_reader_stream(check->reader, stream)->header.pid,
                            .tid = event->tid,
                            .stack = event->stack};
}

static mp_status check_stack(void *context, mp_site *site, const mp_event *event)
{
    const checker *check = context;
    mp_status status = mp_reader_load_definitions(check->reader, site->stream);
    for (uint32_t stack = site->stack; status == MP_OK && stack;) {
        uint32_t frame_id;
        mp_frame frame;
        if (!mp_reader_stack(check->reader, site->stream, stack, &stack, &frame_id) ||
            (frame_id && !mp_reader_frame(check->reader, site->stream, frame_id, &frame))) {
            note_fault(context, MP_HEAP_UNDEFINED_STACK, site->stream, event);
            break;
        }
    }
    return status;
}

static mp_status unload_at_end(void *context, size_t stream, const mp_event *event)
{
    const checker *check = context;
    if (event->type == MP_EVENT_END)
        mp_reader_unload_definitions(check->reader, stream);
    return MP_OK;
}

mp_status mp_heap_check(mp_reader *reader, mp_heap_findings *findings)
{
    checker check = {reader, NULL, findings};
    mp_replay_options options = {
        .context = &check, .new_site = check_stack, .observe = unload_at_end, .fault = note_fault};
    *findings = (mp_heap_findings){0};
    mp_status status = mp_replay_new(reader, &options, &check.replay);
    if (status == MP_OK)
        status = mp_replay_run(check.replay, UINT64_MAX);
    mp_replay_free(check.replay);
    return status;
}
