/* Replays a run slice by slice, and notes what changed at each site.
 *
 * Each slice is a generation of the replay, so all live blocks of a site were born in one slice. */
#include "lib/report/history.h"
#include "lib/report/views/groups.h"
#include "lib/report/views/lifetimes.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/slice_scans.h"

/* The first LAYERS are differences of what a site holds. Lifetimes also come from ended blocks. */
enum {
    PEAK,
    LEAKED,
    LOST,
    DOUBTFUL,
    ALLOCATED,
    TEMPORARY,
    UNFREED,
    LAYERS,
    FREED = LAYERS, /* one for each class of lifetime */
    RESIDENT = FREED + MP_LIFE_UNFREED,
    SCANS
};

typedef struct {
    uint64_t bytes[LAYERS], blocks[LAYERS]; /* after the previous slice */
    float variance[LAYERS];
    uint32_t cell_plus_one;
    uint8_t born;
} tracked_site;

typedef struct {
    mp_pass *pass;
    mp_query query;
    mp_history *history;
    mp_groups threads, processes;
    mp_map cell_index;
    MP_VECTOR(tracked_site) sites;
    uint64_t serial, previous_serial; /* the ledger's, when this slice and the one before began */
    uint64_t searches;                /* that have ended */
    bool has_new_search;
    mp_slice_scans scans;
    mp_lifetimes lifetimes;
} recorder;

static uint32_t find_owner(recorder *record, mp_groups *groups, mp_grouping by, size_t site)
{
    record->query.by = by;
    uint32_t owner = mp_groups_entry(groups, record->pass, site).owner;
    record->query.by = MP_BY_THREAD;
    return owner;
}

static uint32_t find_thread(recorder *record, size_t site)
{
    mp_history *history = record->history;
    mp_report *report = record->pass->report;
    uint32_t thread = find_owner(record, &record->threads, MP_BY_THREAD, site);
    if (thread < history->threads.count)
        return thread;
    uint32_t process = find_owner(record, &record->processes, MP_BY_PROCESS, site);
    if (report->failed)
        return 0;
    if (process == history->processes.count)
        MP_REPORT_ADD(report, history->processes, record->processes.owners.items[process].label);
    MP_REPORT_ADD(report, history->threads,
                  (mp_history_thread){record->threads.owners.items[thread].label, process});
    return thread;
}

static uint32_t find_cell(recorder *record, size_t site)
{
    mp_history *history = record->history;
    const mp_site *at = &record->pass->ledger->sites.items[site];
    mp_history_cell cell = {find_thread(record, site), at->tag, mp_site_is_unseen(at)};
    uint64_t key = mp_map_key((size_t)cell.thread * 2 + cell.unseen, cell.stack);
    const mp_map_slot *known = mp_map_get(&record->cell_index, key);
    if (known)
        return known->value - 1;
    MP_REPORT_ADD(record->pass->report, history->cells, cell);
    if (!mp_map_put(&record->cell_index, (mp_map_slot){key, (uint32_t)history->cells.count, 0}))
        record->pass->report->failed = true;
    return (uint32_t)history->cells.count - 1;
}

/* Most sites rest in most slices. What one held at a peak changes once more after its last event,
 * and a search changes what is lost with no event of the site's. */
static bool is_at_rest(const recorder *record, const mp_site *site, const tracked_site *tracked)
{
    const mp_ledger *ledger = record->pass->ledger;
    return site->serial < record->previous_serial && !mp_site_doubtful(ledger, site) &&
           !(site->searched && record->has_new_search) &&
           mp_site_sum(ledger, site, MP_SUM_ALLOCATED).blocks == tracked->blocks[ALLOCATED];
}

static void add_step(recorder *record, size_t site, unsigned layer, uint8_t slice, mp_amount change)
{
    tracked_site *tracked = &record->sites.items[site];
    if (!tracked->cell_plus_one)
        tracked->cell_plus_one = find_cell(record, site) + 1;
    uint8_t born = layer == PEAK || layer == ALLOCATED ? slice : tracked->born;
    MP_REPORT_ADD(record->pass->report, record->history->steps,
                  (mp_history_step){change.bytes, change.blocks, change.variance,
                                    tracked->cell_plus_one - 1, (uint8_t)layer, born, slice});
}

static void note_site(recorder *record, size_t index, uint8_t slice)
{
    mp_pass *pass = record->pass;
    const mp_site *site = &pass->ledger->sites.items[index];
    tracked_site *tracked = &record->sites.items[index];
    if (!site->closed)
        tracked->born = slice;
    if (is_at_rest(record, site, tracked))
        return;
    mp_amount now[LAYERS] = {
        [PEAK] = mp_site_at_peak(pass->ledger, site),
        [LEAKED] = mp_pass_measure(pass, index, MP_MEASURE_LEAKED),
        [LOST] = record->searches ? mp_pass_measure(pass, index, MP_MEASURE_LOST) : (mp_amount){0},
        [UNFREED] = pass->lifetimes ? mp_lifetimes_running(pass, index) : (mp_amount){0},
        [DOUBTFUL].bytes = mp_pass_doubtful(pass, index),
        [ALLOCATED] = mp_site_sum(pass->ledger, site, MP_SUM_ALLOCATED),
        [TEMPORARY] = mp_site_sum(pass->ledger, site, MP_SUM_TEMPORARY)};
    for (unsigned layer = 0; layer < LAYERS; layer++) {
        float variance = (float)now[layer].variance;
        mp_amount change = {now[layer].bytes - tracked->bytes[layer],
                            now[layer].blocks - tracked->blocks[layer],
                            (double)variance - tracked->variance[layer]};
        if (!change.bytes && !change.blocks)
            continue;
        add_step(record, index, layer, slice, change);
        tracked->bytes[layer] = now[layer].bytes;
        tracked->blocks[layer] = now[layer].blocks;
        tracked->variance[layer] = variance;
    }
}

static void note_ended_blocks(recorder *record, uint8_t slice)
{
    for (size_t i = 0; i < record->lifetimes.ended.count && !record->pass->report->failed; i++) {
        const mp_ended_blocks *ended = &record->lifetimes.ended.items[i];
        add_step(record, ended->site,
                 ended->life == MP_LIFE_UNFREED ? UNFREED : FREED + ended->life, slice,
                 ended->amount);
    }
    mp_lifetimes_forget(&record->lifetimes);
}

static void note_searches(recorder *record, uint8_t slice)
{
    const mp_replay *replay = record->pass->replay;
    mp_history *history = record->history;
    uint64_t searches = 0;
    for (size_t i = 0; i < mp_replay_process_count(replay); i++)
        searches += mp_replay_process(replay, i)->searches.count;
    record->has_new_search = searches != record->searches;
    record->searches = searches;
    if (!history->layers[LOST].name && record->query.memory == MP_MEMORY_HEAP &&
        mp_lost_is_known(record->pass)) {
        history->layers[LOST].name = "lost";
        history->first_search = slice;
    }
}

/* A sample stands for about one interval's bytes, or for itself if it is larger. */
static uint64_t recorded_blocks(const mp_pass *pass, const mp_site *site)
{
    mp_amount live = mp_site_sum(pass->ledger, site, MP_SUM_LIVE);
    uint64_t blocks = live.blocks / MP_ONE_BLOCK;
    uint64_t interval = pass->sampled ? mp_pass_header(pass, site->stream)->sample_interval : 0;
    if (!interval && live.variance > 0)
        interval = (uint64_t)(live.variance / (double)MP_HIGHER(live.bytes, 1));
    return interval ? MP_LOWER(blocks, live.bytes / interval) : blocks;
}

static mp_survey *slice_survey(const recorder *record)
{
    return &record->pass->residence->next->survey;
}

static void note_slice(recorder *record, uint8_t slice)
{
    const mp_ledger *ledger = record->pass->ledger;
    mp_report *report = record->pass->report;
    mp_memory memory = record->query.memory;
    record->history->layers[PEAK].levels[slice] = ledger->levels[memory].peak;
    record->history->layers[PEAK].times[slice] = ledger->levels[memory].peak_time;
    if (!MP_EXTEND(record->sites, ledger->sites.count))
        report->failed = true;
    note_searches(record, slice);
    uint64_t blocks = 0;
    for (size_t i = 1; i < ledger->sites.count && !report->failed; i++) {
        const mp_site *site = &ledger->sites.items[i];
        blocks += recorded_blocks(record->pass, site);
        if (site->counted && site->memory == memory)
            note_site(record, i, slice);
    }
    note_ended_blocks(record, slice);
    report->failed |= !mp_slice_scans_offer(&record->scans, slice, slice_survey(record), blocks,
                                            record->history->cells.count);
}

static void run_slice(recorder *record, unsigned slice)
{
    mp_pass *pass = record->pass;
    mp_history *history = record->history;
    uint64_t time = history->start + slice * history->slice_length, to = pass->subject->to;
    uint64_t length = history->slice_length / history->points_in_slice;
    mp_replay_begin_generation(pass->replay, MP_HIGHER(time, pass->start));
    if (slice)
        mp_survey_restart(slice_survey(record), time);
    record->previous_serial = record->serial;
    record->serial = pass->ledger->levels[record->query.memory].serial;
    for (unsigned point = 0; point < history->points_in_slice; point++, time += length) {
        bool last = length > pass->end - time || time + length >= to;
        mp_replay_begin_interval(pass->replay);
        if (!mp_pass_run(pass, last ? to : time + length))
            return;
        MP_REPORT_ADD(pass->report, history->points,
                      (mp_point){time, pass->ledger->levels[record->query.memory].high,
                                 mp_replay_journal(pass->replay)->rss_high});
        if (last)
            break;
    }
    note_slice(record, (uint8_t)slice);
}

static void plan_slices(mp_history *history, const mp_pass *pass)
{
    enum { MOST_POINTS_IN_SLICE = 10 };
    /* One slice is spare, for a start that moves back to a round time. */
    uint64_t length = history->slice_length = mp_pass_round_interval(pass, MP_MOST_SLICES - 1);
    history->start = pass->start;
    if (!pass->subject->from && pass->start > pass->report->origin)
        history->start -= (pass->start - pass->report->origin) % length;
    uint64_t last = pass->end - (pass->end == pass->subject->to && pass->end > pass->start);
    history->slices = (unsigned)((last - history->start) / length) + 1;
    history->bounded_start = pass->subject->from != 0;
    history->bounded_end = pass->subject->to <= pass->end;
    unsigned points = MOST_POINTS_IN_SLICE;
    while (points > 1 && (length % points || length / points % pass->tick))
        points--;
    history->points_in_slice = points;
}

/* Whatever the view, the page shows leaks and threads, so the notices on them are due. */
static void complete_heading(mp_pass *pass)
{
    mp_report *report = pass->report;
    report->gaps.count = report->marks.count = 0;
    pass->shows_leaks = true;
    mp_quality_assess(pass);
    mp_figures_command(pass);
}

/* Of the pass's first residence, as one text. */
static const char *scan_notices(mp_pass *pass)
{
    mp_report *report = pass->report;
    const char *text = "";
    mp_sentences others = report->notices;
    report->notices = (mp_sentences){0};
    mp_resident_notices(pass);
    for (size_t i = 0; i < report->notices.count; i++)
        text = mp_report_text(report, "%s%s%s", text, i ? " " : "", report->notices.items[i]);
    free(report->notices.items);
    report->notices = others;
    return text;
}

typedef MP_VECTOR(mp_amount) site_amounts;

/* Adds the steps that lead from `before` to what the pass's first residence found. */
static void note_scan(recorder *record, uint8_t layer, uint8_t slice, site_amounts *before)
{
    mp_pass *pass = record->pass;
    mp_report *report = pass->report;
    report->failed |= !MP_EXTEND(*before, pass->residence->account.sites.count);
    for (size_t i = 1; i < before->count && !report->failed; i++) {
        mp_amount now = mp_pass_measure(pass, i, MP_MEASURE_RESIDENT), change = now;
        mp_amount_subtract(&change, before->items[i]);
        before->items[i] = now;
        if (!change.bytes && !change.blocks)
            continue;
        uint32_t cell = find_cell(record, i);
        MP_REPORT_ADD(
            report, record->history->steps,
            (mp_history_step){change.bytes, change.blocks, change.variance, cell, layer, 0, slice});
    }
    record->history->resident_is_estimate |= pass->residence->account.process_count > 1;
}

static void note_bands(uint64_t bands[MP_BANDS], const mp_account *account)
{
    static const mp_band band_of[MP_CAUSE_COUNT] = {
        [MP_CAUSE_BLOCKS] = MP_BAND_BLOCKS,       [MP_CAUSE_OVERHEAD] = MP_BAND_SPARE,
        [MP_CAUSE_FREED] = MP_BAND_SPARE,         [MP_CAUSE_UNTRACKED] = MP_BAND_SPARE,
        [MP_CAUSE_ANONYMOUS] = MP_BAND_ANONYMOUS, [MP_CAUSE_FILES] = MP_BAND_FILES,
        [MP_CAUSE_SHARED] = MP_BAND_SHARED,       [MP_CAUSE_STATIC] = MP_BAND_STATIC,
        [MP_CAUSE_STACKS] = MP_BAND_STATIC,       [MP_CAUSE_PROFILER] = MP_BAND_PROFILER,
        [MP_CAUSE_REMAINDER] = MP_BAND_REMAINDER};
    for (unsigned cause = 0; cause < MP_CAUSE_COUNT; cause++)
        bands[band_of[cause]] += mp_whole_bytes(account->causes[cause]);
}

static void note_scans(recorder *record, mp_residence *const *of_slices)
{
    mp_pass *pass = record->pass;
    mp_history *history = record->history;
    mp_residence *highest = pass->residence;
    site_amounts before = {0};
    note_scan(record, RESIDENT, 0, &before);
    history->resident_notices = scan_notices(pass);
    before.count = 0;
    for (unsigned slice = 0; slice < history->slices; slice++) {
        if (!(pass->residence = of_slices[slice]))
            continue;
        note_scan(record, SCANS, (uint8_t)slice, &before);
        note_bands(history->bands[slice], &pass->residence->account);
        history->scan_notices[slice] = scan_notices(pass);
    }
    pass->residence = highest;
    free(before.items);
}

/* Only once the scans are known can a replay lay the blocks over them. */
static void add_resident(recorder *record)
{
    mp_pass scanned, *sliced = record->pass;
    mp_history *history = record->history;
    mp_layer *highest = &history->layers[RESIDENT], *scans = &history->layers[SCANS];
    mp_residence *of_slices[MP_MOST_SLICES] = {0};
    *highest = (mp_layer){.name = "resident", .has_levels = true};
    *scans = (mp_layer){.name = "scans", .has_levels = true};
    history->has_scans = true;
    record->pass = &scanned;
    mp_pass_free_replay(sliced);
    mp_pass_begin(&scanned, &record->query, 0, sliced->report);
    uint64_t last = 0;
    for (unsigned slice = 0; slice < history->slices; slice++) {
        mp_survey *moment = &record->scans.scans[slice];
        highest->times[slice] = sliced->residence->survey.time;
        scans->levels[slice] = moment->level;
        scans->times[slice] = MP_HIGHER(moment->time, history->start);
        last = MP_HIGHER(last, moment->time);
        if (moment->level)
            of_slices[slice] = mp_residence_add(&scanned, moment);
    }
    if (mp_residence_run_after(&scanned, sliced) &&
        (last <= sliced->residence->survey.time || mp_pass_run(&scanned, last + 1)))
        note_scans(record, of_slices);
    sliced->status = mp_pass_end(&scanned);
    record->pass = sliced;
}

mp_status mp_history_replay(const mp_query *query, mp_report *report)
{
    static const char *const names[SCANS + 1] = {[PEAK] = "peak",
                                                 [LEAKED] = "leaked",
                                                 [DOUBTFUL] = "doubtful",
                                                 [ALLOCATED] = "allocated",
                                                 [TEMPORARY] = "temporary"};
    mp_history *history = report->history;
    history->knows_processes = history->knows_threads = true;
    for (; history->layer_count <= SCANS; history->layer_count++)
        history->layers[history->layer_count].name = names[history->layer_count];
    history->layers[PEAK].has_levels = true;

    mp_pass sliced, *pass = &sliced;
    recorder record = {.pass = pass, .query = *query, .history = history};
    record.query.by = MP_BY_THREAD;
    mp_pass_begin(pass, &record.query, 0, report);
    if (query->memory <= MP_MEMORY_POOL) {
        mp_lifetimes_watch(&record.lifetimes, pass);
        history->layers[UNFREED].name = mp_life_key(MP_LIFE_UNFREED);
        for (unsigned life = 0; life < MP_LIFE_UNFREED; life++)
            history->layers[FREED + life].name = mp_life_key(life);
    }
    mp_residence_survey_along(pass); /* for each slice */
    mp_residence_survey_along(pass); /* for the whole */
    if (pass->status == MP_OK) {
        plan_slices(history, pass);
        mp_pass_run(pass, MP_LOWER(history->start, pass->subject->to));
    }
    for (unsigned slice = 0; slice < history->slices && pass->status == MP_OK; slice++)
        run_slice(&record, slice);
    if (pass->status == MP_OK)
        complete_heading(pass);
    free(record.sites.items);
    mp_lifetimes_forget(&record.lifetimes);
    if (pass->status == MP_OK && pass->residence->survey.level)
        add_resident(&record);
    mp_slice_scans_free(&record.scans);
    mp_groups_free(&record.threads);
    mp_groups_free(&record.processes);
    mp_map_clear(NULL, &record.cell_index);
    return mp_pass_end(pass);
}
