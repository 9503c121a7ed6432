#include "lib/heap/totals.h"

#include "lib/symbols/runtimes.h"
#include "lib/symbols/startup.h"

#include <stdlib.h>

static void add_processes(const mp_reader *reader, const mp_replay *replay, mp_totals *totals)
{
    for (size_t i = 0; i < mp_replay_process_count(replay); i++) {
        const mp_process *process = mp_replay_process(replay, i);
        const mp_stream_header *header = &mp_reader_stream(reader, process->stream)->header;
        totals->processes += process->first_image == i;
        totals->interrupted += mp_process_interrupted(process);
        totals->searched |= process->searches.count != 0;
        totals->sampled |= header->sample_interval != 0;
        totals->culled |= header->minimum_lifetime != 0;
    }
}

static int by_stream(const void *left, const void *right)
{
    const mp_site *const *a = left, *const *b = right;
    return MP_ORDER((*a)->stream, (*b)->stream);
}

static void add_site(const mp_reader *reader, const mp_replay *replay, const mp_site *site,
                     mp_totals *totals)
{
    const mp_ledger *ledger = mp_replay_ledger(replay);
    const mp_process *process = mp_replay_process(replay, site->process);
    const mp_leaks leaks = mp_site_leaks(ledger, site);
    mp_amount_add(&totals->leaked, mp_site_leaked(ledger, site));
    mp_leaks_add(&totals->leaks, &leaks);
    totals->of_python |= process->shut_down && leaks.parts[MP_LEAK_REACHABLE].blocks;
    totals->leaked_unsearched += process->searches.is_last ? 0 : mp_site_leaked(ledger, site).bytes;
    if (!totals->missing.why && leaks.parts[MP_LEAK_UNSEARCHED].blocks &&
        !process->searches.is_last)
        totals->missing = mp_explain_missing_search(reader, process);
}

/* Stream by stream, so that the definitions of only one are loaded at a time. */
static mp_status add_leaks(mp_reader *reader, mp_replay *replay, mp_totals *totals)
{
    const mp_ledger *ledger = mp_replay_ledger(replay);
    MP_VECTOR(mp_site *) sites = {0};
    mp_status status = MP_OK;
    for (size_t i = 1; status == MP_OK && i < ledger->sites.count; i++) {
        mp_site *site = mp_replay_site(replay, i);
        const mp_amount left = mp_site_unfreed(ledger, site);
        if (site->memory == MP_MEMORY_HEAP && (left.blocks || left.bytes) &&
            !MP_PUSH(NULL, sites, site))
            status = MP_NOMEM;
    }
    if (mp_reader_stream_count(reader) > 1)
        MP_SORT(sites, by_stream);
    mp_startup_finder finder = {.reader = reader};
    mp_runtime_finder runtimes = {.reader = reader};
    for (size_t i = 0; status == MP_OK && i < sites.count; i++) {
        mp_site *site = sites.items[i];
        bool is_startup;
        mp_kept_by kept_by = MP_KEPT_BY_PROGRAM;
        status = mp_stack_is_startup(&finder, site->stream, site->stack, &is_startup);
        if (status == MP_OK && !is_startup && site->kind == MP_SITE_BLOCKS)
            status = mp_stack_kept_by(&runtimes, site->stream, site->stack, &kept_by);
        site->kept_by = kept_by & 3;
        if (!is_startup && mp_site_is_unseen(site))
            totals->unseen_left += mp_site_unfreed(ledger, site).bytes;
        else if (!is_startup)
            add_site(reader, replay, site, totals);
        if (i + 1 == sites.count || sites.items[i + 1]->stream != site->stream) {
            mp_startup_finder_forget(&finder, site->stream);
            mp_reader_unload_definitions(reader, site->stream);
        }
    }
    mp_startup_finder_free(&finder);
    mp_runtime_finder_free(&runtimes);
    free(sites.items);
    return status;
}

static void add_unseen(const mp_ledger *ledger, mp_totals *totals)
{
    for (size_t i = 1; i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        if (mp_site_is_unseen(site))
            totals->unseen += mp_site_at_peak(ledger, site).bytes;
    }
}

mp_status mp_totals_of_replay(mp_reader *reader, mp_replay *replay, mp_totals *totals)
{
    const mp_ledger *ledger = mp_replay_ledger(replay);
    const mp_sums heap = mp_ledger_sums(ledger, MP_MEMORY_HEAP);
    *totals = (mp_totals){.peak = heap.peak,
                          .rss = mp_replay_program_rss(replay).bytes,
                          .allocated = heap.allocated,
                          .lost_events = mp_replay_journal(replay)->lost_events};
    add_unseen(ledger, totals);
    add_processes(reader, replay, totals);
    mp_status status = add_leaks(reader, replay, totals);
    if (status == MP_OK)
        status = mp_coverage_of_files(&totals->coverage, reader, NULL, NULL);
    return status == MP_OK ? mp_coverage_of_replay(&totals->coverage, reader, replay) : status;
}
