#include "lib/report/views/pass.h"

#include "lib/base/text.h"
#include "lib/symbols/frames.h"

#include <stdlib.h>
#include <string.h>

/* Matches --function against the frames and stacks that were named since the last call. Parents
 * come before their children, so each stack costs one step. */
static bool match_functions(mp_pass *pass)
{
    const mp_query *query = pass->query;
    uint32_t frame = (uint32_t)pass->wanted_frames.count;
    uint32_t stack = (uint32_t)pass->wanted_stacks.count;
    if (!MP_EXTEND(pass->wanted_frames, mp_names_frame_count(query->names)) ||
        !MP_EXTEND(pass->wanted_stacks, mp_names_stack_count(query->names)))
        return false;
    for (; frame < pass->wanted_frames.count; frame++)
        for (size_t i = 0; i < query->functions.count; i++)
            pass->wanted_frames.items[frame] |= mp_function_matches(
                query->functions.items[i], mp_names_frame(query->names, frame)->label);
    for (; stack < pass->wanted_stacks.count; stack++) {
        const mp_named_stack *named = mp_names_stack(query->names, stack);
        pass->wanted_stacks.items[stack] =
            pass->wanted_frames.items[named->frame] || pass->wanted_stacks.items[named->parent];
    }
    return true;
}

static mp_status name_site(mp_pass *pass, mp_site *site)
{
    bool is_startup = false;
    mp_status status =
        mp_names_resolve(pass->query->names, pass->reader, site->stream, site->stack, &site->tag);
    if (status == MP_OK)
        status = mp_stack_is_startup(&pass->startup, site->stream, site->stack, &is_startup);
    mp_kept_by kept_by = MP_KEPT_BY_PROGRAM;
    if (status == MP_OK && site->memory == MP_MEMORY_HEAP && site->kind == MP_SITE_BLOCKS)
        status = mp_stack_kept_by(&pass->runtimes, site->stream, site->stack, &kept_by);
    site->startup = is_startup;
    site->kept_by = kept_by & 3;
    return status;
}

static mp_status take_site(void *context, mp_site *site, const mp_event *first)
{
    mp_pass *pass = context;
    const mp_query *query = pass->query;
    site->counted = mp_ids_take(&query->tids, first->tid);
    /* Its blocks may still excuse those of other threads. */
    if (!site->counted)
        return mp_suppressor_match(&pass->suppressor, site->stream, first, &site->suppression);
    pass->sampled |= first->weight > first->size;
    mp_status status = pass->names_late ? MP_OK : name_site(pass, site);
    if (status != MP_OK)
        return status;
    if (query->functions.count && !match_functions(pass))
        return MP_NOMEM;
    site->counted = !query->functions.count || pass->wanted_stacks.items[site->tag];
    return mp_suppressor_match(&pass->suppressor, site->stream, first, &site->suppression);
}

static void name_new_sites(mp_pass *pass)
{
    while (pass->names_late && pass->status == MP_OK &&
           pass->named_sites + 1 < pass->ledger->sites.count) {
        mp_site *site = mp_replay_site(pass->replay, ++pass->named_sites);
        pass->status = site->counted ? name_site(pass, site) : MP_OK;
    }
}

void mp_pass_name_late(mp_pass *pass)
{
    pass->names_late = !pass->query->functions.count;
}

static bool survey_event(const mp_pass *pass, mp_residence *into, size_t stream,
                         const mp_event *event)
{
    uint64_t moment = into->survey.serial;
    if (event->type == MP_EVENT_UNMAP)
        into->unmapped = event->time;
    if (!mp_survey_take(&into->survey, stream, event))
        return false;
    if (into->survey.serial == moment || mp_replay_process_count(pass->replay) != 1)
        return true;
    const mp_snapshot *scan = mp_survey_snapshot(&into->survey, 0);
    into->anonymous = scan && into->unmapped < scan->picture.begin_time
                          ? mp_account_anonymous_now(pass->replay, 0, &scan->picture)
                          : 0;
    return true;
}

static mp_status observe_residences(mp_pass *pass, size_t stream, const mp_event *event)
{
    mp_status status = MP_OK;
    for (mp_residence *each = pass->residence; each && status == MP_OK; each = each->next) {
        if (!each->surveying)
            status = mp_account_take(&each->account, stream, event);
        else if (!survey_event(pass, each, stream, event))
            status = MP_NOMEM;
    }
    return status;
}

static void free_residences(mp_residence *residence)
{
    for (mp_residence *next; residence; residence = next) {
        next = residence->next;
        mp_account_free(&residence->account);
        mp_survey_free(&residence->survey);
        mp_spare_history_free(&residence->history);
        free(residence);
    }
}

static mp_status observe(void *context, size_t stream, const mp_event *event)
{
    mp_pass *pass = context;
    if (pass->unseen && pass->status == MP_OK)
        pass->status = mp_unseen_take(pass->unseen, stream, event);
    if (pass->residence && pass->status == MP_OK)
        pass->status = observe_residences(pass, stream, event);
    if (pass->watch && pass->status == MP_OK)
        pass->status = pass->watch(pass, stream, event);
    if (event->type == MP_EVENT_END) {
        name_new_sites(pass);
        mp_names_release(pass->query->names, pass->reader, stream);
        mp_startup_finder_forget(&pass->startup, stream);
    }
    return pass->status;
}

static void survey_streams(mp_pass *pass)
{
    const mp_query *query = pass->query;
    uint64_t first = UINT64_MAX, last = 0;
    pass->tick = UINT64_MAX;
    for (size_t i = 0; i < mp_reader_stream_count(pass->reader); i++) {
        const mp_stream *stream = mp_reader_stream(pass->reader, i);
        pass->counted[i] = mp_ids_take(&query->pids, stream->header.pid);
        if (!pass->counted[i])
            continue;
        pass->sampled |= stream->header.sample_interval != 0;
        pass->culled |= stream->header.minimum_lifetime != 0;
        first = stream->first_time < first ? stream->first_time : first;
        last = stream->ending.time > last ? stream->ending.time : last;
        if (stream->header.tick && stream->header.tick < pass->tick)
            pass->tick = stream->header.tick;
    }
    if (pass->tick > INT64_MAX)
        pass->tick = 1;
    if (first > last)
        first = last = mp_reader_origin(pass->reader);
    pass->start = first > pass->subject->from ? first : pass->subject->from;
    pass->end = last < pass->subject->to ? last : pass->subject->to;
    if (pass->end < pass->start)
        pass->end = pass->start;
}

void mp_pass_begin(mp_pass *pass, const mp_query *query, size_t subject, mp_report *report)
{
    mp_reader *reader = query->subjects[subject].reader;
    const mp_names_options *naming = mp_names_options_of(query->names);
    *pass = (mp_pass){
        .query = query,
        .subject = &query->subjects[subject],
        .report = report,
        .reader = reader,
        .suppressor = {.suppressions = &query->suppressions,
                       .names = query->names,
                       .reader = reader},
        .startup = {.reader = reader, .mine = naming->mine, .mine_count = naming->mine_count},
        .runtimes = {.reader = reader, .names = query->names},
        .status = MP_NOMEM,
        .counted = calloc(mp_reader_stream_count(reader) + 1, sizeof(bool))};
    if (!pass->counted)
        return;
    if (query->measure == MP_MEASURE_LOST && pass->subject->at_count)
        pass->search_near = pass->subject->at[pass->subject->at_count - 1];
    survey_streams(pass);
    mp_pass_begin_replay(pass);
}

void mp_pass_begin_replay(mp_pass *pass)
{
    const mp_query *query = pass->query;
    bool follows_unseen =
        query->memory == MP_MEMORY_HEAP &&
        (query->unseen || query->has_budget[MP_BUDGET_PEAK] || query->has_budget[MP_BUDGET_LEAKED]);
    mp_replay_options options = {.from = pass->subject->from,
                                 .counted = pass->counted,
                                 .ignore_stacks = query->ignore_stacks,
                                 .by_thread = query->by == MP_BY_THREAD || query->tids.count,
                                 .by_call = mp_suppressions_name_allocator(&query->suppressions),
                                 .territory = query->memory == MP_MEMORY_HEAP,
                                 .excuses = query->suppressions.patterns.count,
                                 .search_near = pass->search_near,
                                 .context = pass,
                                 .new_site = take_site,
                                 .observe = observe,
                                 .block_ended = pass->block_ended};
    pass->status = mp_replay_new(pass->reader, &options, &pass->replay);
    if (pass->status == MP_OK)
        pass->ledger = mp_replay_ledger(pass->replay);
    mp_unseen_options unseen = {.from = options.from,
                                .adds_to_heap = query->unseen == MP_UNSEEN_ADDED,
                                .filtered = query->tids.count || query->functions.count};
    if (pass->status == MP_OK && follows_unseen &&
        !(pass->unseen = mp_unseen_new(pass->replay, &unseen)))
        pass->status = MP_NOMEM;
}

void mp_pass_refresh(mp_pass *pass, mp_report *report)
{
    pass->report = report;
    pass->finished = pass->shows_leaks = false;
    mp_coverage_free(&pass->coverage);
    bool *counted = realloc(pass->counted, mp_reader_stream_count(pass->reader) + 1);
    if (!counted) {
        pass->status = MP_NOMEM;
        return;
    }
    pass->counted = counted;
    survey_streams(pass);
    if (pass->status == MP_OK)
        pass->status = mp_replay_refresh(pass->replay, counted);
}

void mp_pass_free_replay(mp_pass *pass)
{
    mp_unseen_free(pass->unseen);
    mp_replay_free(pass->replay);
    mp_names_release(pass->query->names, pass->reader, SIZE_MAX);
    pass->unseen = NULL;
    pass->replay = NULL;
    pass->ledger = NULL;
}

mp_status mp_pass_end(mp_pass *pass)
{
    free_residences(pass->residence);
    mp_coverage_free(&pass->coverage);
    mp_pass_free_replay(pass);
    mp_suppressor_free(&pass->suppressor);
    mp_startup_finder_free(&pass->startup);
    mp_runtime_finder_free(&pass->runtimes);
    free(pass->counted);
    free(pass->wanted_stacks.items);
    free(pass->wanted_frames.items);
    free(pass->left_earlier.items);
    return pass->status == MP_OK && pass->report->failed ? MP_NOMEM : pass->status;
}

bool mp_pass_run(mp_pass *pass, uint64_t until)
{
    if (pass->status == MP_OK)
        pass->status = pass->report->failed ? MP_NOMEM : mp_replay_run(pass->replay, until);
    pass->report->has_unseen |= pass->unseen && mp_unseen_peak(pass->unseen);
    return pass->status == MP_OK;
}

bool mp_pass_run_all(mp_pass *pass)
{
    pass->finished = pass->finished || mp_pass_run(pass, pass->subject->to);
    name_new_sites(pass);
    return pass->status == MP_OK;
}

/* What a process leaves when it ends at this very time counts as live, so that its last printed
 * time shows its last state. */
bool mp_pass_run_at(mp_pass *pass, uint64_t time)
{
    if (!mp_pass_run(pass, time))
        return false;
    if (!MP_EXTEND(pass->left_earlier, pass->ledger->sites.count))
        pass->status = MP_NOMEM;
    for (size_t i = 0; i < pass->left_earlier.count; i++)
        pass->left_earlier.items[i] =
            mp_site_sum(pass->ledger, &pass->ledger->sites.items[i], MP_SUM_LEAKED);
    return mp_pass_run(pass, time + 1);
}

uint64_t mp_pass_round_interval(const mp_pass *pass, unsigned most)
{
    static const unsigned steps[] = {1, 2, 5};
    uint64_t least = (pass->end - pass->start) / most + 1;
    least = least > pass->tick ? least : pass->tick;
    for (uint64_t power = 1;; power *= 10)
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (power * steps[i] >= least)
                return power * steps[i];
}

const mp_stream_header *mp_pass_header(const mp_pass *pass, size_t stream)
{
    return &mp_reader_stream(pass->reader, stream)->header;
}

const char *mp_pass_string(mp_pass *pass, size_t stream, uint32_t id)
{
    if (id && pass->status == MP_OK)
        pass->status = mp_reader_load_definitions(pass->reader, stream);
    const char *text = id ? mp_reader_string(pass->reader, stream, id) : NULL;
    return text ? mp_report_text(pass->report, "%s", text) : "";
}

const char *mp_pass_command(mp_pass *pass, size_t stream)
{
    const mp_stream_header *header = mp_pass_header(pass, stream);
    size_t size = 0;
    for (size_t i = 0; i < header->argument_count; i++)
        size += mp_text_escape(NULL, 0, MP_TEXT_SHELL, header->arguments[i]) + 1;
    if (!size)
        return *header->executable ? header->executable : "[unknown]";
    char *command = malloc(size);
    if (!command) {
        pass->report->failed = true;
        return "";
    }
    for (size_t i = 0, used = 0; i < header->argument_count; i++) {
        if (i)
            command[used++] = ' ';
        used += mp_text_escape(command + used, size - used, MP_TEXT_SHELL, header->arguments[i]);
    }
    const char *kept = mp_report_text(pass->report, "%s", command);
    free(command);
    return kept;
}

const char *mp_pass_process_name(mp_pass *pass, const mp_process *process)
{
    const char *title = mp_pass_string(pass, process->title_stream, process->title);
    return *title ? title : mp_pass_command(pass, process->first_stream);
}
