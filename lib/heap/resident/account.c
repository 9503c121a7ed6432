#include "lib/heap/resident/account.h"

enum {
    /* Such a block goes back to the kernel when freed, so its pages were never the allocator's. */
    LARGE_BLOCK = 64 << 10,
    /* A scanner notices any change within this time. */
    IDLE_NS = 1000000000,
    /* And soon one of RSS, if it is by this part and this much. */
    STEADY_PART = 128,
    STEADY_BYTES = 256 << 10
};

/* In this order, each takes the pages that the earlier ones left. Pool blocks lie inside other
 * memory, so they take nothing away. */
typedef enum {
    LAYER_POOL,
    LAYER_BLOCKS,
    LAYER_EARLY_BLOCKS,
    LAYER_MAPS,
    LAYER_EARLY_MAPS,
    LAYER_MODULES,
    LAYER_REST
} layer;

/* The accounting of one process. There may be too many blocks to copy, so they pass by in the order
 * of their addresses, and the pages between them go straight on to the later layers. */
typedef struct {
    mp_account *account;
    size_t process;
    mp_page_pieces pieces;
    layer passing;                 /* whose blocks are passing by */
    size_t piece;                  /* the first that they have not passed in full */
    uint64_t passed;               /* the address up to which pages are put down */
    uint64_t previous_end;         /* of the latest block, or UINT64_MAX */
    mp_claims *claims[LAYER_REST]; /* of the later layers, sorted */
    size_t next[LAYER_REST];       /* the first of each that may lie ahead */
    double spare;                  /* of the allocator's memory, what no recorded block covers */
    double unsampled;              /* the bytes that samples stand for, beyond their own */
    mp_splitter *splitter;         /* NULL unless the spare memory is split */
    bool failed;
} tally;

static mp_claim claim_of(uint32_t site, const mp_event *event)
{
    uint64_t size = MP_LOWER(event->size, UINT64_MAX - event->address);
    return (mp_claim){event->address, event->address + size, event->weight, .site = site};
}

static bool add_claim(mp_claims *claims, uint32_t site, const mp_event *event)
{
    return MP_PUSH(NULL, *claims, claim_of(site, event));
}

static mp_memory memory_of(const mp_account *account, uint32_t site)
{
    return mp_replay_ledger(account->replay)->sites.items[site].memory;
}

static mp_status collect(void *claims, uint32_t site, const mp_event *held)
{
    return add_claim(claims, site, held) ? MP_OK : MP_NOMEM;
}

static void put_down(tally *t, const mp_page_piece *piece, uint64_t size, mp_cause cause)
{
    mp_account *account = t->account;
    double bytes = (double)size / piece->sharers;
    if (piece->state == MP_PAGES_SWAPPED) {
        account->swapped += bytes;
        return;
    }
    if (cause == MP_CAUSE_FREED && t->splitter) {
        mp_splitter_take_gap(t->splitter, piece);
        return;
    }
    *(cause == MP_CAUSE_FREED ? &t->spare : &account->causes[cause]) += bytes;
    if (!piece->name || (cause != MP_CAUSE_FILES && cause != MP_CAUSE_SHARED))
        return;
    if (MP_EXTEND(account->files, piece->name + 1)) {
        account->files.items[piece->name].bytes += bytes;
        account->files.items[piece->name].cause = cause;
    } else {
        t->failed = true;
    }
}

/* `anonymous` is the cause if the kernel knows no better. */
static mp_cause cause_of(const mp_page_piece *piece, mp_cause anonymous)
{
    switch (piece->region) {
    case MP_REGION_ANONYMOUS:
    case MP_REGION_HEAP:
        return anonymous;
    case MP_REGION_STACK:
        /* A thread's stack is only known by the guard below it. */
        return anonymous == MP_CAUSE_ANONYMOUS ? anonymous : MP_CAUSE_STACKS;
    case MP_REGION_FILE:
        return MP_CAUSE_FILES;
    case MP_REGION_SHARED:
        return MP_CAUSE_SHARED;
    case MP_REGION_PROFILER:
        return MP_CAUSE_PROFILER;
    default:
        return MP_CAUSE_REMAINDER;
    }
}

static void grant(tally *t, layer which, mp_claim *claim, const mp_page_piece *piece, uint64_t size)
{
    *(piece->state == MP_PAGES_SWAPPED ? &claim->swapped : &claim->resident) +=
        (double)size / piece->sharers;
    if (which == LAYER_BLOCKS || which == LAYER_EARLY_BLOCKS)
        put_down(t, piece, size, MP_CAUSE_BLOCKS);
    else if (which != LAYER_POOL)
        put_down(t, piece, size,
                 cause_of(piece, which == LAYER_MODULES ? MP_CAUSE_STATIC : MP_CAUSE_ANONYMOUS));
}

static bool is_padding(const mp_page_piece *part, uint64_t end_of_block)
{
    return part->start == end_of_block && part->end - part->start < MP_LEAST_CHUNK;
}

static int compare_claims(const void *left, const void *right)
{
    const mp_claim *a = left, *b = right;
    return a->start != b->start ? MP_ORDER(a->start, b->start) : MP_ORDER(a->site, b->site);
}

/* Puts down pages that the layers before `which` left. */
// NOLINTNEXTLINE(misc-no-recursion): once for each layer
static void lay_over(tally *t, layer which, const mp_page_piece *piece)
{
    if (which == LAYER_REST) {
        put_down(t, piece, piece->end - piece->start, cause_of(piece, MP_CAUSE_FREED));
        return;
    }
    const mp_claims *claims = t->claims[which];
    size_t *next = &t->next[which];
    for (mp_page_piece part = *piece; part.start < piece->end; part.start = part.end) {
        while (*next < claims->count && claims->items[*next].end <= part.start)
            ++*next;
        mp_claim *claim = *next < claims->count ? &claims->items[*next] : NULL;
        bool covered = claim && claim->start <= part.start;
        part.end = MP_LOWER(piece->end, covered ? claim->end : claim ? claim->start : piece->end);
        if (covered)
            grant(t, which, claim, piece, part.end - part.start);
        else if (which == LAYER_EARLY_BLOCKS && *next &&
                 is_padding(&part, claims->items[*next - 1].end))
            put_down(t, &part, part.end - part.start, MP_CAUSE_OVERHEAD);
        else
            lay_over(t, which + 1, &part);
    }
}

/* Puts down the pages up to the end of the next block. */
static void pass_block(tally *t, mp_claim *block)
{
    while (t->piece < t->pieces.count) {
        const mp_page_piece *piece = &t->pieces.items[t->piece];
        mp_page_piece part = *piece;
        part.start = MP_HIGHER(part.start, t->passed);
        if (block->end <= part.start)
            break;
        bool covered = block->start <= part.start;
        t->passed = part.end = MP_LOWER(piece->end, covered ? block->end : block->start);
        t->piece += part.end == piece->end;
        if (covered)
            grant(t, t->passing, block, piece, part.end - part.start);
        else if (t->passing == LAYER_BLOCKS && !t->splitter && is_padding(&part, t->previous_end))
            put_down(t, &part, part.end - part.start, MP_CAUSE_OVERHEAD);
        else if (t->passing == LAYER_BLOCKS)
            lay_over(t, LAYER_EARLY_BLOCKS, &part);
    }
    t->previous_end = block->end;
}

static void credit_site(tally *t, const mp_claim *claim)
{
    uint64_t size = claim->end - claim->start;
    mp_amount amount = mp_amount_of(size, claim->weight, 1);
    double part = size ? claim->resident / (double)size : 0;
    mp_site_residence *site = &t->account->sites.items[claim->site];
    site->resident += part * (double)amount.bytes;
    site->swapped += size ? claim->swapped / (double)size * (double)amount.bytes : 0;
    site->variance += part * part * amount.variance;
    if (memory_of(t->account, claim->site) == MP_MEMORY_HEAP && amount.bytes > size)
        t->unsampled += part * (double)(amount.bytes - size);
    if (site->holder != t->process)
        site->held = (mp_amount){0};
    site->holder = t->process;
    mp_amount_add(&site->held, amount);
    if (site->held.bytes >= site->requested.bytes)
        site->requested = site->held;
}

static mp_status settle_block(void *context, uint32_t site, const mp_event *held)
{
    tally *t = context;
    mp_claim block = claim_of(site, held);
    mp_splitter *splitter = t->passing == LAYER_BLOCKS ? t->splitter : NULL;
    if (splitter)
        mp_splitter_next_block(splitter, site, block.start, block.end - block.start);
    pass_block(t, &block);
    credit_site(t, &block);
    if (splitter)
        mp_splitter_weigh_block(splitter, block.resident, block.weight);
    return MP_OK;
}

static mp_status settle_blocks(tally *t, layer which, mp_memory memory)
{
    t->passing = which;
    t->piece = 0;
    t->passed = 0;
    t->previous_end = UINT64_MAX;
    return mp_replay_each_block(t->account->replay, t->process, memory, 0, settle_block, t);
}

/* An early claim that gets nothing was still live at the end, and has been counted. */
static void credit_layer(tally *t, layer which)
{
    const mp_claims *claims = t->claims[which];
    for (size_t i = 0; i < claims->count; i++)
        if (which == LAYER_MAPS || claims->items[i].resident > 0)
            credit_site(t, &claims->items[i]);
}

static void credit_unseen(mp_account *account, size_t process)
{
    const mp_page_claims *claims = mp_unseen_claims(account->unseen, process);
    for (size_t i = 0; i < claims->count; i++)
        if (claims->items[i].site)
            account->sites.items[claims->items[i].site].resident += (double)claims->items[i].bytes;
}

/* Beyond those that samples stand for. */
static bool hides_blocks(const mp_account *account, size_t index)
{
    enum { FEW_BLOCKS = 256, FEW_BYTES = 1 << 20 };
    const mp_process *process = mp_replay_process(account->replay, index);
    mp_amount unlisted = mp_replay_unlisted(account->replay, index);
    return process->blind || process->lost_events ||
           mp_reader_stream(account->cutter.reader, process->stream)->header.minimum_lifetime ||
           mp_amount_blocks(unlisted) > FEW_BLOCKS || unlisted.bytes > FEW_BYTES;
}

static bool shows_all_blocks(const mp_account *account, size_t index)
{
    size_t stream = mp_replay_process(account->replay, index)->stream;
    return !hides_blocks(account, index) &&
           !mp_reader_stream(account->cutter.reader, stream)->header.sample_interval;
}

static mp_status begin_split(tally *t, mp_splitter *splitter)
{
    mp_account *account = t->account;
    if (!MP_EXTEND(account->spare.sites, account->sites.count))
        return MP_NOMEM;
    size_t stream = mp_replay_process(account->replay, t->process)->stream;
    *splitter = (mp_splitter){
        .sums = &account->spare,
        .zones = &account->zones,
        .process = t->process,
        .family = account->cutter.survey->processes[t->process].family,
        .platform.page = mp_reader_stream(account->cutter.reader, stream)->header.page_size,
        .is_complete = shows_all_blocks(account, t->process)};
    mp_splitter_begin(splitter, &t->pieces, account->cutter.names.items);
    t->splitter = splitter;
    return MP_OK;
}

static mp_split split_of(tally *t)
{
    if (t->splitter)
        return mp_splitter_end(t->splitter);
    double estimated = MP_LOWER(t->unsampled, t->spare);
    return (mp_split){.unsampled_blocks = estimated, .freed = t->spare - estimated};
}

static void settle_rest(tally *t)
{
    mp_account *account = t->account;
    if (t->splitter)
        mp_splitter_next_block(t->splitter, 0, 0, 0);
    pass_block(t, &(mp_claim){.start = UINT64_MAX, .end = UINT64_MAX});
    for (layer which = LAYER_EARLY_BLOCKS; which < LAYER_MODULES; which++)
        credit_layer(t, which);
    if (account->unseen)
        credit_unseen(account, t->process);
    mp_split split = split_of(t);
    account->causes[MP_CAUSE_BLOCKS] += split.unsampled_blocks;
    account->causes[MP_CAUSE_OVERHEAD] += split.rounding;
    account->causes[MP_CAUSE_UNTRACKED] += split.unknown;
    account->causes[shows_all_blocks(account, t->process) ? MP_CAUSE_FREED : MP_CAUSE_UNTRACKED] +=
        split.freed;

    const mp_snapshot *snapshot = mp_survey_snapshot(account->cutter.survey, t->process);
    double missing = (double)snapshot->rss + (double)snapshot->hugetlb -
                     (double)snapshot->picture.unshared - (double)snapshot->picture.shared;
    account->causes[MP_CAUSE_REMAINDER] += MP_HIGHER(missing, 0);
    account->excess += MP_HIGHER(-missing, 0);
}

static mp_status settle(mp_account *account, size_t index, uint64_t time)
{
    mp_account_process *process = &account->processes[index];
    mp_claims maps = {0};
    mp_splitter splitter;
    tally t = {.account = account,
               .process = index,
               .claims = {[LAYER_EARLY_BLOCKS] = &process->early_blocks,
                          [LAYER_MAPS] = &maps,
                          [LAYER_EARLY_MAPS] = &process->early_maps,
                          [LAYER_MODULES] = &process->modules}};
    process->settled = true;
    account->hides_blocks |= hides_blocks(account, index);
    account->latest = MP_HIGHER(account->latest, time);
    MP_SORT(process->modules, compare_claims);
    mp_status status = mp_pieces_cut(&account->cutter, index, &t.pieces);
    if (status == MP_OK)
        status = mp_replay_each_mapping(account->replay, index, 0, collect, &maps);
    if (status == MP_OK &&
        !MP_EXTEND(account->sites, mp_replay_ledger(account->replay)->sites.count))
        status = MP_NOMEM;
    if (status == MP_OK && account->flags & MP_ACCOUNT_SPLITS)
        status = begin_split(&t, &splitter);
    if (status == MP_OK)
        status = settle_blocks(&t, LAYER_POOL, MP_MEMORY_POOL);
    if (status == MP_OK)
        status = settle_blocks(&t, LAYER_BLOCKS, MP_MEMORY_HEAP);
    if (status == MP_OK)
        settle_rest(&t);
    free(t.pieces.items);
    for (layer which = LAYER_EARLY_BLOCKS; which < LAYER_REST; which++)
        MP_CLEAR(NULL, *t.claims[which]);
    return t.failed ? MP_NOMEM : status;
}

static mp_status note_early_claims(mp_account *account, size_t index)
{
    mp_account_process *process = &account->processes[index];
    process->early_blocks.count = process->early_maps.count = 0;
    mp_status status = mp_replay_each_block(account->replay, index, MP_MEMORY_HEAP, LARGE_BLOCK,
                                            collect, &process->early_blocks);
    if (status != MP_OK)
        return status;
    return mp_replay_each_mapping(account->replay, index, LARGE_BLOCK, collect,
                                  &process->early_maps);
}

static bool follow_module(mp_claims *modules, const mp_event *event)
{
    for (size_t i = 0; i < modules->count; i++)
        if (modules->items[i].start == event->address)
            modules->items[i] = modules->items[--modules->count];
    return event->kind != MP_MODULE_LOAD || add_claim(modules, 0, event);
}

static bool is_idle(const mp_account *account, size_t index)
{
    const mp_snapshot *snapshot = mp_survey_snapshot(account->cutter.survey, index);
    uint64_t scanned = snapshot->picture.end_time;
    uint64_t since = account->time - MP_LOWER(account->time, scanned);
    uint64_t rss = account->cutter.survey->processes[index].rss;
    uint64_t moved = MP_HIGHER(rss, snapshot->rss) - MP_LOWER(rss, snapshot->rss);
    /* A history has all blocks only at its scans. */
    if (account->time < mp_replay_process(account->replay, index)->compacted_until)
        return false;
    if (account->flags & MP_ACCOUNT_PREFERS_TIME)
        return since && moved <= MP_HIGHER(rss / STEADY_PART, STEADY_BYTES);
    return since > IDLE_NS && !moved;
}

mp_status mp_account_take(mp_account *account, size_t stream, const mp_event *event)
{
    size_t index = mp_replay_process_of(account->replay, stream);
    const mp_snapshot *snapshot = mp_survey_snapshot(account->cutter.survey, index);
    mp_account_process *process = &account->processes[index];
    if (!snapshot || process->settled)
        return MP_OK;
    if (event->type == MP_EVENT_MODULE)
        return follow_module(&process->modules, event) ? MP_OK : MP_NOMEM;
    if (event->type != MP_EVENT_SCAN || is_idle(account, index))
        return MP_OK;
    mp_scans_step step = mp_scans_take(&process->scans, stream, event);
    if (step == MP_SCANS_BEGAN && process->scans.ended + 1 == snapshot->picture.number)
        return note_early_claims(account, index);
    if (step == MP_SCANS_ENDED && process->scans.ended == snapshot->picture.number)
        return settle(account, index, event->time);
    return MP_OK;
}

mp_status mp_account_settle_idle(mp_account *account)
{
    const mp_survey *survey = account->cutter.survey;
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < survey->process_count; i++)
        if (mp_survey_snapshot(survey, i) && is_idle(account, i))
            status = settle(account, i, account->time);
    return status;
}

mp_status mp_account_begin(mp_account *account, mp_reader *reader, const mp_survey *survey,
                           mp_replay *replay, uint64_t time, unsigned flags)
{
    *account =
        (mp_account){.cutter = {.reader = reader, .survey = survey},
                     .replay = replay,
                     .processes = calloc(survey->process_count + 1, sizeof(mp_account_process)),
                     .time = time,
                     .flags = flags};
    if (!account->processes)
        return MP_NOMEM;
    for (size_t i = 0; i < survey->process_count; i++)
        account->process_count += mp_survey_snapshot(survey, i) != NULL;
    mp_status status = MP_OK;
    if (flags & MP_ACCOUNT_SPLITS && account->process_count)
        status = mp_zones_read(&account->zones, reader, replay, survey,
                               MP_HIGHER(time, survey->time) + 1);
    if (status == MP_OK && account->process_count > 1)
        status = mp_pieces_count_sharers(&account->cutter);
    return status;
}

typedef struct {
    const mp_replay *replay;
    size_t process;
    uint64_t bytes;
} mapped_sum;

static void add_mapped(void *context, mp_extent pages, uint8_t region)
{
    mapped_sum *sum = context;
    mp_held_mapping mapping;
    if (cause_of(&(mp_page_piece){.region = region}, MP_CAUSE_ANONYMOUS) != MP_CAUSE_ANONYMOUS)
        return;
    for (; pages.start < pages.end &&
           mp_replay_first_mapping(sum->replay, sum->process, pages.start, pages.end, &mapping);
         pages.start = mapping.end)
        sum->bytes += MP_LOWER(mapping.end, pages.end) - MP_HIGHER(mapping.start, pages.start);
}

uint64_t mp_account_anonymous_now(const mp_replay *replay, size_t process,
                                  const mp_picture *picture)
{
    mapped_sum sum = {replay, process, 0};
    mp_picture_each_resident(picture, add_mapped, &sum);
    return sum.bytes;
}

void mp_account_free(mp_account *account)
{
    for (size_t i = 0; account->processes && i < account->cutter.survey->process_count; i++) {
        mp_account_process *process = &account->processes[i];
        mp_scans_free(&process->scans);
        free(process->modules.items);
        free(process->early_blocks.items);
        free(process->early_maps.items);
    }
    mp_piece_cutter_free(&account->cutter);
    mp_zones_free(&account->zones);
    free(account->spare.sites.items);
    free(account->processes);
    free(account->sites.items);
    free(account->files.items);
    *account = (mp_account){0};
}
