/* The table with a row for each block, in the order in which their lives end. */
#include "lib/heap/replay/replay.h"
#include "lib/report/tables/reading.h"

enum { ALLOCATED, FREED, SHARED };

typedef struct {
    mp_replay *replay; /* the tag of each site is its entry in the census, or 0 if it has no rows */
    mp_shared_rows rows;
    uint64_t *allocated, *freed;
} block_reading;

static mp_status prepare(mp_table *table, mp_dataset *claimed, mp_problem *problem)
{
    static const mp_field_spec first[] = {{"allocated", MP_FIELD_TIME, false},
                                          {"freed", MP_FIELD_TIME, true}};
    (void)claimed, (void)problem;
    mp_request *request = &table->options.request;
    if (request->query.memory > MP_MEMORY_POOL ||
        (request->seen[MP_FLAG_MEMORY] && request->query.unseen))
        return mp_complain(&request->complaint, "only the heap and pools have blocks, so give "
                                                "--memory as heap or pool; events has mappings");
    bool ok = mp_table_add_fields(table, first, SHARED) &&
              mp_table_add_fields(table, mp_shared_fields, MP_SHARED_COLUMNS);
    return ok ? MP_OK : MP_NOMEM;
}

static mp_status take_site(void *context, mp_site *site, const mp_event *first)
{
    (void)first;
    mp_table_reading *reading = context;
    const mp_query *query = &reading->table->options.request.query;
    const mp_census *census = &reading->claimed->census;
    uint32_t entry = mp_census_find(census, site->stream, site->stack);
    uint32_t pid = mp_reader_stream(reading->claimed->reader, site->stream)->header.pid;
    bool taken = site->memory == query->memory && mp_ids_take(&query->pids, pid) &&
                 mp_reading_takes_stack(reading, &census->entries.items[entry]);
    site->tag = taken ? entry : 0;
    site->counted = false; /* no totals are needed */
    return MP_OK;
}

static void make_room(mp_table_reading *reading)
{
    block_reading *state = reading->state;
    mp_shared_rows_begin(&state->rows, reading, SHARED);
    state->allocated = mp_sheet_room(&reading->sheet, ALLOCATED, state->rows.capacity);
    state->freed = mp_sheet_room(&reading->sheet, FREED, state->rows.capacity);
}

static bool passes(const mp_table_options *options, const mp_lifetime *block)
{
    const mp_subject *range = options->request.query.subjects;
    return block->allocated >= range->from && block->allocated < range->to &&
           block->size >= options->filter.min_size && block->size <= options->filter.max_size &&
           mp_ids_take(&options->filter.tids, block->tid);
}

/* The end of a process gives all that it holds at once, which may fill many batches. */
static void add_block(void *context, const mp_lifetime *block)
{
    mp_table_reading *reading = context;
    block_reading *state = reading->state;
    mp_shared_rows *rows = &state->rows;
    const mp_site *site = &mp_replay_ledger(state->replay)->sites.items[block->site];
    if (!site->tag || reading->sheet.failed || !passes(&reading->table->options, block))
        return;
    const size_t row = rows->count++;
    state->allocated[row] = block->allocated;
    state->freed[row] = block->freed ? block->ended : MP_NULL_CELL;
    rows->pid[row] = mp_reader_stream(reading->claimed->reader, site->stream)->header.pid;
    rows->tid[row] = block->tid;
    rows->stream[row] = site->stream + 1;
    rows->address[row] = block->address;
    rows->size[row] = block->size;
    rows->weight[row] = block->weight ? block->weight : block->size;
    mp_shared_rows_name(rows, row, &reading->claimed->census.entries.items[site->tag]);
    if (rows->count == rows->capacity) {
        mp_shared_rows_end(rows, reading);
        mp_reading_flush(reading);
        make_room(reading);
    }
}

static mp_status begin(mp_table_reading *reading)
{
    block_reading *state = reading->state;
    mp_replay_options options = {
        .context = reading, .new_site = take_site, .block_ended = add_block};
    make_room(reading);
    mp_status status = mp_replay_new(reading->claimed->reader, &options, &state->replay);
    return status == MP_OK ? mp_replay_run(state->replay, 0) : status;
}

static mp_status advance(mp_table_reading *reading)
{
    block_reading *state = reading->state;
    if (!state->replay)
        return begin(reading);
    mp_batch batch;
    mp_status status = mp_reader_next(reading->claimed->reader, &batch);
    if (status == MP_OK)
        return mp_replay_apply(state->replay, batch.stream, batch.events, batch.count);
    mp_shared_rows_end(&state->rows, reading);
    return status;
}

static void end(mp_table_reading *reading)
{
    block_reading *state = reading->state;
    reading->sheet.failed = true; /* the replay may give blocks as it is freed */
    mp_replay_free(state->replay);
}

const mp_table_kind mp_blocks_table = {.name = "blocks",
                                       .allowed = MP_OPTIONS_OF_RANGE "min-size max-size memory ",
                                       .prepare = prepare,
                                       .state_size = sizeof(block_reading),
                                       .advance = advance,
                                       .end = end};
