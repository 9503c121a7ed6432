#include "lib/heap/totals.h"

#include "lib/heap/replay/replay.h"

static void add_processes(const mp_reader *reader, const mp_replay *replay, mp_totals *totals)
{
    for (size_t i = 0; i < mp_replay_process_count(replay); i++) {
        const mp_process *process = mp_replay_process(replay, i);
        const mp_stream_header *header = &mp_reader_stream(reader, process->stream)->header;
        totals->processes += process->first_image == i;
        totals->interrupted += mp_process_interrupted(process);
        totals->sampled |= header->sample_interval != 0;
        totals->culled |= header->minimum_lifetime != 0;
    }
}

mp_status mp_totals_read(mp_reader *reader, mp_totals *totals)
{
    *totals = (mp_totals){0};
    mp_replay *replay;
    mp_status status = mp_replay_new(reader, NULL, &replay);
    if (status == MP_OK)
        status = mp_replay_run(replay, UINT64_MAX);
    if (status == MP_OK) {
        const mp_ledger *ledger = mp_replay_ledger(replay);
        const mp_journal *journal = mp_replay_journal(replay);
        mp_sums heap = mp_ledger_sums(ledger, MP_MEMORY_HEAP);
        *totals = (mp_totals){.peak_bytes = heap.peak.bytes,
                              .leaked_bytes = heap.leaked.bytes,
                              .leaked_blocks = mp_amount_blocks(heap.leaked),
                              .allocations = mp_amount_blocks(heap.allocated),
                              .lost_events = journal->lost_events};
        add_processes(reader, replay, totals);
        status = mp_coverage_of_files(&totals->coverage, reader, NULL, NULL);
    }
    if (status == MP_OK)
        status = mp_coverage_of_replay(&totals->coverage, reader, replay);
    mp_replay_free(replay);
    return status;
}
