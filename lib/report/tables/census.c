#include "lib/report/tables/census.h"

#include "lib/base/hash.h"
#include "lib/heap/suspects.h"
#include "lib/report/event_filter.h"
#include "lib/report/tables/sheet.h"
#include "lib/report/views/measures.h"

#include <string.h>

typedef struct {
    mp_report report; /* first, so that a pass leads here */
    mp_census *census;
    MP_VECTOR(uint32_t) entry_of; /* by named stack */
} census_job;

static bool enter(census_job *job, size_t stream, uint32_t stack, uint32_t named)
{
    mp_census *census = job->census;
    if (!MP_EXTEND(job->entry_of, (size_t)named + 1))
        return false;
    uint32_t *entry = &job->entry_of.items[named];
    if (!*entry) {
        if (!MP_APPEND(census->entries))
            return false;
        *entry = (uint32_t)census->entries.count - 1;
        census->entries.items[*entry].named = named;
    }
    return mp_map_put(&census->by_stack, (mp_map_slot){mp_map_key(stream, stack), *entry, 0});
}

/* Some events with stacks, such as failed allocations, make no site. */
static mp_status enter_event(mp_pass *pass, size_t stream, const mp_event *event)
{
    if (!(mp_event_members[event->type] & SHOW_STACK))
        return MP_OK;
    uint32_t named;
    mp_status status =
        mp_names_resolve(pass->query->names, pass->reader, stream, event->stack, &named);
    if (status != MP_OK)
        return status;
    return enter((census_job *)pass->report, stream, event->stack, named) ? MP_OK : MP_NOMEM;
}

static void enter_all(mp_pass *pass)
{
    pass->watch = enter_event;
    mp_pass_name_late(pass);
    if (!mp_pass_run_all(pass))
        return;
    bool ok = mp_excuse_suspects(pass->query->names, pass->ledger, NULL);
    for (size_t i = 1; ok && i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        ok = enter((census_job *)pass->report, site->stream, site->stack, site->tag);
    }
    pass->report->failed |= !ok;
    /* The verdict has the word for that where a summary's totals would show a margin. */
    pass->report->quality[MP_QUALITY_SAMPLED] |=
        mp_amount_is_rough(mp_pass_total(pass, MP_MEASURE_PEAK)) ||
        mp_amount_is_rough(mp_pass_total(pass, MP_MEASURE_LEAKED));
}

static uint64_t hash_frame(const mp_named_frame *frame)
{
    const uint64_t parts[] = {mp_hash(frame->label, strlen(frame->label)),
                              mp_hash(frame->file, strlen(frame->file)),
                              mp_hash(frame->module, strlen(frame->module)),
                              frame->offset,
                              frame->line,
                              (uint64_t)frame->kind << 1 | frame->inlined};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        hash = mp_digest_next(hash, parts[i]);
    return hash;
}

static bool give_ids(mp_census *census)
{
    const mp_names *names = census->names;
    uint64_t *frames = calloc(mp_names_frame_count(names) + 1, sizeof *frames);
    uint64_t *stacks = frames ? calloc(mp_names_stack_count(names) + 1, sizeof *stacks) : NULL;
    bool ok = stacks;
    for (uint32_t id = 0; ok && id < mp_names_frame_count(names); id++)
        frames[id] = hash_frame(mp_names_frame(names, id));
    for (uint32_t id = 1; ok && id < mp_names_stack_count(names); id++) {
        const mp_named_stack *stack = mp_names_stack(names, id);
        stacks[id] = mp_digest_next(stacks[stack->parent], frames[stack->frame]);
    }
    /* In 63 bits, an id survives tools that have only signed numbers. */
    for (size_t i = 1; ok && i < census->entries.count; i++)
        census->entries.items[i].id = stacks[census->entries.items[i].named] >> 1;
    free(frames);
    free(stacks);
    return ok;
}

static bool give_lines(mp_census *census)
{
    /* By frame: the first entry that is blamed on it. */
    uint32_t *firsts = calloc(mp_names_frame_count(census->names) + 1, sizeof *firsts);
    for (uint32_t i = 1; firsts && i < census->entries.count; i++) {
        mp_census_entry *entry = &census->entries.items[i];
        uint32_t blamed = mp_names_stack(census->names, entry->named)->headline;
        const mp_named_frame *frame = mp_names_frame(census->names, blamed);
        const mp_census_entry *first = &census->entries.items[firsts[blamed]];
        entry->line = frame->line;
        if (firsts[blamed]) {
            entry->function = first->function;
            entry->file = first->file;
            entry->module = first->module;
            continue;
        }
        firsts[blamed] = i;
        entry->function = mp_dictionary_add(&census->store, &census->functions, frame->label);
        entry->file = mp_dictionary_add(&census->store, &census->files, frame->file);
        entry->module = mp_dictionary_add(&census->store, &census->modules, frame->module);
    }
    mp_store_note(&census->store, firsts);
    free(firsts);
    return !census->store.failed;
}

mp_status mp_census_take(mp_census *census, mp_request *request, mp_reader *reader)
{
    static const mp_view view = {.name = "census", .fill = enter_all};
    if (census->is_taken)
        return MP_OK;
    request->names.resolver.warn = mp_remarks_add;
    request->names.resolver.warn_context = &census->remarks;
    mp_status status =
        request->query.subject_count ? MP_OK : mp_request_add_subject(request, reader);
    if (status == MP_OK)
        status =
            MP_APPEND(census->entries) ? mp_names_new(&request->names, &census->names) : MP_NOMEM;
    census_job job = {.census = census};
    request->query.names = census->names;
    if (status == MP_OK)
        status = mp_view_report(&view, &request->query, &job.report);
    if (status == MP_OK) {
        mp_remarks_add_inputs(&census->remarks, reader);
        mp_remarks_add_report(&census->remarks, &job.report);
        if (!give_ids(census) || !give_lines(census) || census->remarks.store.failed)
            status = MP_NOMEM;
    }
    mp_report_free(&job.report);
    free(job.entry_of.items);
    census->is_taken = status == MP_OK;
    if (status != MP_OK)
        mp_census_free(census);
    return status;
}

void mp_census_free(mp_census *census)
{
    mp_names_free(census->names);
    free(census->entries.items);
    mp_map_clear(NULL, &census->by_stack);
    mp_texts_clear(&census->store, &census->functions);
    mp_texts_clear(&census->store, &census->files);
    mp_texts_clear(&census->store, &census->modules);
    mp_remarks_free(&census->remarks);
    *census = (mp_census){0};
}
