#include "lib/heap/resident/survey.h"

#include "lib/base/hash.h"
#include "lib/base/map.h"

#include <string.h>

/* A later scan must be higher by this part. Otherwise the one at the exit, which has paged in a
 * little more code, would beat the one from before the program freed everything. */
enum { MARGIN_DIVISOR = 256 };

/* The same for a scan during a teardown in its family, whose pages may outlast the blocks that
 * explain them. */
enum { TEARDOWN_MARGIN_DIVISOR = 16 };

/* The same for all processes of one run and one program. */
static uint64_t kin_key(const mp_stream_header *header)
{
    return mp_digest_next(header->origin, mp_hash(header->executable, strlen(header->executable))) |
           1;
}

static bool find_families(mp_survey *survey)
{
    mp_map families = {0}; /* by the id of a stream or of an absent parent, and by kin_key */
    bool ok = true;
    for (size_t i = 0; ok && i < mp_reader_stream_count(survey->reader); i++) {
        const mp_stream_header *header = &mp_reader_stream(survey->reader, i)->header;
        size_t index = mp_replay_process_of(survey->replay, i);
        mp_surveyed *process = &survey->processes[index];
        if (mp_replay_process(survey->replay, index)->first_stream == i) {
            bool inherits = header->link != MP_LINK_NONE && header->link != MP_LINK_EXEC;
            const mp_map_slot *parent =
                inherits ? mp_map_get(&families, header->linked_stream) : NULL;
            bool orphaned = inherits && !parent;
            /* A fork from before the recording began leaves no link. */
            if (!parent && header->flags & MP_STREAM_LATE_START)
                parent = mp_map_get(&families, kin_key(header));
            process->family = parent ? parent->extra : index;
            if (orphaned)
                ok = mp_map_put(&families,
                                (mp_map_slot){header->linked_stream, 1, (uint32_t)process->family});
        }
        ok = ok && mp_map_put(&families, (mp_map_slot){header->id, 1, (uint32_t)process->family}) &&
             mp_map_put(&families, (mp_map_slot){kin_key(header), 1, (uint32_t)process->family});
    }
    mp_map_clear(NULL, &families);
    return ok;
}

bool mp_survey_begin(mp_survey *survey, const mp_reader *reader, const mp_replay *replay,
                     uint64_t from)
{
    size_t count = mp_replay_process_count(replay);
    *survey = (mp_survey){.reader = reader, .replay = replay, .from = from};
    survey->processes = calloc(count + 1, sizeof *survey->processes);
    survey->process_count = survey->processes ? count : 0;
    return survey->processes && find_families(survey);
}

void mp_survey_free(mp_survey *survey)
{
    for (size_t i = 0; i < survey->process_count; i++) {
        mp_scans_free(&survey->processes[i].scans);
        free(survey->processes[i].family_pages.tree.items);
        mp_picture_free(&survey->processes[i].latest.picture);
        mp_picture_free(&survey->processes[i].aside.picture);
    }
    free(survey->processes);
    *survey = (mp_survey){0};
}

const mp_snapshot *mp_survey_snapshot(const mp_survey *survey, size_t index)
{
    const mp_surveyed *process = &survey->processes[index];
    const mp_snapshot *then =
        process->serial == survey->serial ? &process->aside : &process->latest;
    return then->picture.number ? then : NULL;
}

bool mp_survey_copy_moment(const mp_survey *survey, mp_survey *copy)
{
    *copy = (mp_survey){.from = survey->from,
                        .processes = calloc(survey->process_count + 1, sizeof *copy->processes),
                        .serial = 1,
                        .level = survey->level,
                        .time = survey->time,
                        .unscanned = survey->unscanned};
    bool ok = copy->processes != NULL;
    for (size_t i = 0; ok && i < survey->process_count; i++) {
        const mp_snapshot *snapshot = mp_survey_snapshot(survey, i);
        mp_surveyed *process = &copy->processes[copy->process_count++];
        process->family = survey->processes[i].family;
        process->rss_peak = survey->processes[i].rss_peak;
        if (snapshot) {
            process->latest = *snapshot;
            ok = mp_picture_copy(&snapshot->picture, &process->latest.picture);
        }
    }
    return ok;
}

static void replace(mp_survey *survey, mp_surveyed *process, mp_snapshot next, uint64_t time)
{
    const mp_picture *last = &process->latest.picture;
    survey->summed += next.picture.unshared + next.picture.shared - last->unshared - last->shared;
    survey->highest_summed =
        MP_HIGHER(time < survey->from ? 0 : survey->highest_summed, survey->summed);
    if (process->serial != survey->serial && time >= survey->from) {
        process->serial = survey->serial;
        mp_picture_free(&process->aside.picture);
        process->aside = process->latest;
    } else {
        mp_picture_free(&process->latest.picture);
    }
    process->latest = next;
}

/* Good enough to compare moments. It takes two to share, so what only one process of a family
 * shows as shared is left out: its picture may be older than the end of the sharing. */
static uint64_t family_level(const mp_family_pages *family)
{
    const mp_family_sums sums = mp_family_total(family);
    return MP_HIGHER(sums.largest, sums.unshared + sums.next_most_shared);
}

/* Call it when a process's latest snapshot has changed. */
static bool update_level(mp_survey *survey, mp_surveyed *process)
{
    mp_family_pages *family = &survey->processes[process->family].family_pages;
    const mp_picture *picture = &process->latest.picture;
    uint64_t all = picture->unshared + picture->shared;
    uint64_t shared = process->latest.fork_time ? all : picture->shared;
    survey->level_now -= family_level(family);
    bool ok = mp_family_set(family, &process->member, all - shared, shared);
    survey->level_now += family_level(family);
    return ok;
}

static void consider(mp_survey *survey, uint64_t time, uint64_t divisor)
{
    uint64_t level = time < survey->from ? 0 : survey->level_now;
    if (time >= survey->from && survey->level && level <= survey->level + survey->level / divisor)
        return;
    survey->serial++;
    survey->level = level;
    survey->time = time;
    survey->unscanned = survey->running - survey->pictured;
}

static bool end_scan(mp_survey *survey, size_t index, uint64_t time)
{
    mp_surveyed *process = &survey->processes[index];
    mp_snapshot next = {.rss = process->rss, .hugetlb = process->hugetlb, .pss = process->pss};
    if (process->fork_time > process->scans.begin_time)
        next.fork_time = process->fork_time;
    survey->pictured += !process->latest.picture.number;
    if (!mp_scans_apply(&process->scans, time, &process->latest.picture, &next.picture))
        return false;
    replace(survey, process, next, time);
    bool ok = update_level(survey, process);
    bool in_teardown = survey->processes[process->family].ending;
    consider(survey, time, in_teardown ? TEARDOWN_MARGIN_DIVISOR : MARGIN_DIVISOR);
    return ok;
}

static bool end_process(mp_survey *survey, size_t index, uint64_t time)
{
    mp_surveyed *process = &survey->processes[index];
    survey->pictured -= process->latest.picture.number != 0;
    process->running = false;
    survey->processes[process->family].ending -= process->shutting_down;
    process->shutting_down = false;
    survey->running--;
    mp_scans_free(&process->scans);
    replace(survey, process, (mp_snapshot){0}, time);
    bool ok = update_level(survey, process);
    if (time < survey->from)
        consider(survey, time, MARGIN_DIVISOR);
    return ok;
}

static void take_gauge(mp_surveyed *process, const mp_event *event)
{
    if (event->kind == MP_GAUGE_RSS)
        process->rss = event->size;
    else if (event->kind == MP_GAUGE_HUGETLB)
        process->hugetlb = event->size;
    else if (event->kind == MP_GAUGE_PSS)
        process->pss = event->size;
    if (event->kind == MP_GAUGE_RSS || event->kind == MP_GAUGE_RSS_PEAK)
        process->rss_peak = MP_HIGHER(process->rss_peak, event->size);
}

static bool begins_teardown(const mp_event *event)
{
    if (event->type == MP_EVENT_SEARCH)
        return event->kind == MP_SEARCH_BEGIN && event->value & MP_SEARCH_IS_LAST;
    return event->type == MP_EVENT_MARK && event->kind == MP_MARK_SHUTDOWN;
}

bool mp_survey_take(mp_survey *survey, size_t stream, const mp_event *event)
{
    size_t index = mp_replay_process_of(survey->replay, stream);
    const mp_process *about = mp_replay_process(survey->replay, index);
    mp_surveyed *process = &survey->processes[index];
    if (event->type == MP_EVENT_START && about->counted && !process->running) {
        process->running = true;
        survey->running++;
        survey->unscanned += event->time < survey->from;
    }
    if (!process->running)
        return true;
    if (event->type == MP_EVENT_FORK) {
        process->fork_time = event->time;
        if (!process->latest.fork_time)
            process->latest.fork_time = event->time;
        if (!update_level(survey, process))
            return false;
    }
    if (begins_teardown(event) && !process->shutting_down) {
        process->shutting_down = true;
        survey->processes[process->family].ending++;
    }
    if (event->type == MP_EVENT_GAUGE)
        take_gauge(process, event);
    if (event->type == MP_EVENT_END &&
        (event->kind != MP_END_ROTATION ||
         (about->ending.reason == MP_END_ROTATION && about->ending.time <= event->time)))
        return end_process(survey, index, event->time);
    mp_scans_step step = mp_scans_take(&process->scans, stream, event);
    return step == MP_SCANS_ENDED ? end_scan(survey, index, event->time) : step != MP_SCANS_NOMEM;
}
