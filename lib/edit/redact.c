#include "lib/edit/redact.h"

#include "lib/edit/copier.h"
#include "lib/heap/coverage.h"
#include "libfmt/missing.h"

typedef struct {
    mp_copier copier;
    mp_aliases aliases;
    uint64_t first_id;
    mp_map ids, tokens; /* each numbers its keys from 1 */
    bool *selected;
    MP_VECTOR(const char *) arguments;
} redactor;

static void check(redactor *job, mp_status status)
{
    if (job->copier.status == MP_OK)
        job->copier.status = job->aliases.store.failed ? MP_NOMEM : status;
}

static uint64_t renumber(redactor *job, mp_map *table, uint64_t old)
{
    if (!old)
        return 0;
    const mp_map_slot *known = mp_map_get(table, old);
    mp_map_slot slot = known ? *known : (mp_map_slot){old, (uint32_t)table->count + 1, 0};
    check(job, mp_map_put(table, slot) ? MP_OK : MP_NOMEM);
    return job->first_id + slot.value;
}

/* Member by member, so that whatever a header gains later is left out until it is listed here. */
static mp_stream_header header_for(redactor *job, const mp_stream *stream)
{
    const mp_stream_header *old = &stream->header;
    mp_stream_header header = {.id = renumber(job, &job->ids, old->id),
                               .start = old->start,
                               .origin = old->origin,
                               .tick = old->tick,
                               .pid = old->pid,
                               .parent_pid = old->parent_pid,
                               .link = old->link,
                               .flags = old->flags | MP_STREAM_REDACTED,
                               .page_size = old->page_size,
                               .sample_interval = old->sample_interval,
                               .minimum_lifetime = old->minimum_lifetime,
                               .rank_plus_one = old->rank_plus_one};
    header.linked_stream = renumber(job, &job->ids, old->linked_stream);
    header.fork_token = renumber(job, &job->tokens, old->fork_token);
    header.host = mp_alias(&job->aliases, MP_ALIAS_HOST, old->host);
    header.boot_id = mp_alias(&job->aliases, MP_ALIAS_BOOT, old->boot_id);
    header.executable = mp_alias(&job->aliases, MP_ALIAS_MODULE, old->executable);
    header.source = mp_alias(&job->aliases, MP_ALIAS_SOURCE, old->source);
    if (MP_EXTEND(job->arguments, old->argument_count))
        header.argument_count = old->argument_count;
    else
        check(job, MP_NOMEM);
    for (size_t i = 0; i < header.argument_count; i++)
        job->arguments.items[i] = mp_alias(&job->aliases, MP_ALIAS_ARGUMENT, old->arguments[i]);
    header.arguments = job->arguments.items;
    mp_copier_fit_times(&header, stream->first_time);
    return header;
}

static void copy_event(redactor *job, size_t index, mp_event event)
{
    bool is_cut = mp_reader_stream(job->copier.reader, index)->ending.reason == MP_END_CUT;
    /* Readers make these again from the stream's bounds. */
    if (event.type == MP_EVENT_START || event.type == MP_EVENT_END ||
        (is_cut && event.type == MP_EVENT_GAP && event.kind == MP_GAP_CUT))
        return;
    if (event.type == MP_EVENT_FORK)
        event.value = renumber(job, &job->tokens, event.value);
    if (mp_event_type_name(event.type))
        mp_copier_event(&job->copier, index, event);
}

static void copy_stream(redactor *job, size_t index)
{
    mp_reader *reader = job->copier.reader;
    mp_stream_header header = header_for(job, mp_reader_stream(reader, index));
    check(job, mp_writer_begin_stream(job->copier.writer, &header));
    job->selected[index] = true;
    mp_status status = mp_reader_select(reader, 0, UINT64_MAX, job->selected);
    job->selected[index] = false;
    mp_batch batch;
    while (status == MP_OK && job->copier.status == MP_OK &&
           (status = mp_reader_next(reader, &batch)) == MP_OK)
        for (size_t i = 0; i < batch.count; i++)
            copy_event(job, index, batch.events[i]);
    check(job, status == MP_END ? MP_OK : status);
    mp_copier_end_stream(&job->copier, mp_reader_stream(reader, index)->ending);
}

mp_status mp_redact(mp_reader *reader, mp_names *names, uint64_t seed, mp_writer *writer)
{
    size_t count = mp_reader_stream_count(reader);
    redactor job = {.copier = {.reader = reader, .writer = writer, .names = names},
                    .aliases.seed = seed,
                    .first_id = seed >> 1,
                    .selected = calloc(count + 1, sizeof(bool))};
    job.copier.aliases = &job.aliases;
    check(&job, job.selected ? MP_OK : MP_NOMEM);
    /* Ids rise with rank, since they break ties in it. */
    for (size_t i = 0; i < count; i++)
        renumber(&job, &job.ids, mp_reader_stream(reader, i)->header.id);
    for (size_t i = 0; job.selected && i < count && job.copier.status == MP_OK; i++)
        copy_stream(&job, i);
    uint64_t missing;
    if (job.copier.status == MP_OK && mp_reader_misses_streams(reader, &missing))
        check(&job, mp_writer_missing(writer, (uint32_t)MP_LOWER(missing, UINT32_MAX),
                                      count ? job.first_id + 1 : 0));
    if (job.copier.status == MP_OK)
        check(&job, mp_coverage_pass_on(reader, NULL, true, writer));
    check(&job, mp_copier_finish(&job.copier));
    mp_aliases_free(&job.aliases);
    mp_map_clear(NULL, &job.ids);
    mp_map_clear(NULL, &job.tokens);
    free(job.arguments.items);
    free(job.selected);
    return job.copier.status;
}
