#include "lib/heap/resident/account.h"

enum {
    /* A shorter space after a block cannot be a free chunk of glibc's. */
    LEAST_FREE_CHUNK = 32,
    /* Such a block goes back to the kernel when freed, so its pages were never the allocator's. */
    LARGE_BLOCK = 64 << 10,
    /* A scanner notices any change within this time. */
    IDLE_NS = 1000000000
};

typedef enum { LAYER_BLOCKS, LAYER_MAPS, LAYER_MODULES, LAYER_POOL } layer;

/* The accounting of one process. */
typedef struct {
    mp_account *account;
    size_t process;
    mp_page_pieces left;
    mp_claims blocks, maps, pool;
    double spare;     /* of the allocator's memory, what no recorded block covers */
    double unsampled; /* the bytes that samples stand for, beyond their own */
    bool failed;
} tally;

static bool add_claim(mp_claims *claims, uint32_t site, const mp_event *event)
{
    mp_claim *claim = MP_APPEND(*claims);
    uint64_t size = MP_LOWER(event->size, UINT64_MAX - event->address);
    if (claim)
        *claim = (mp_claim){event->address, event->address + size, event->weight, .site = site};
    return claim;
}

static mp_memory memory_of(const mp_account *account, uint32_t site)
{
    return mp_replay_ledger(account->replay)->sites.items[site].memory;
}

static mp_status collect(void *context, uint32_t site, const mp_event *held)
{
    tally *t = context;
    mp_memory memory = memory_of(t->account, site);
    mp_claims *claims = memory == MP_MEMORY_HEAP   ? &t->blocks
                        : memory == MP_MEMORY_POOL ? &t->pool
                                                   : &t->maps;
    return add_claim(claims, site, held) ? MP_OK : MP_NOMEM;
}

static mp_status collect_large(void *context, uint32_t site, const mp_event *held)
{
    tally *t = context;
    if (held->size < LARGE_BLOCK || memory_of(t->account, site) == MP_MEMORY_POOL)
        return MP_OK;
    return collect(t, site, held);
}

static void put_down(tally *t, const mp_page_piece *piece, uint64_t size, mp_cause cause)
{
    mp_account *account = t->account;
    double bytes = (double)size / piece->sharers;
    if (piece->state == MP_PAGES_SWAPPED) {
        account->swapped += bytes;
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
    if (which == LAYER_BLOCKS)
        put_down(t, piece, size, MP_CAUSE_BLOCKS);
    else if (which != LAYER_POOL)
        put_down(t, piece, size,
                 cause_of(piece, which == LAYER_MAPS ? MP_CAUSE_ANONYMOUS : MP_CAUSE_STATIC));
}

static void leave(tally *t, mp_page_pieces *left, mp_page_piece piece, bool follows_block)
{
    uint64_t size = piece.end - piece.start;
    mp_page_piece *kept = NULL;
    if (follows_block && size < LEAST_FREE_CHUNK)
        put_down(t, &piece, size, MP_CAUSE_OVERHEAD);
    else if ((kept = MP_APPEND(*left)))
        *kept = piece;
    else
        t->failed = true;
}

static int compare_claims(const void *left, const void *right)
{
    const mp_claim *a = left, *b = right;
    return a->start != b->start ? MP_ORDER(a->start, b->start) : MP_ORDER(a->site, b->site);
}

/* Pool blocks lie inside other memory, so they take nothing away. */
static void lay_over(tally *t, layer which, mp_claims *claims)
{
    mp_page_pieces left = {0};
    MP_SORT(*claims, compare_claims);
    for (size_t i = 0, next = 0; claims->count && i < t->left.count; i++) {
        const mp_page_piece *piece = &t->left.items[i];
        for (mp_page_piece part = *piece; part.start < piece->end; part.start = part.end) {
            while (next < claims->count && claims->items[next].end <= part.start)
                next++;
            mp_claim *claim = next < claims->count ? &claims->items[next] : NULL;
            bool covered = claim && claim->start <= part.start;
            part.end = MP_LOWER(piece->end, covered ? claim->end
                                            : claim ? claim->start
                                                    : piece->end);
            if (covered)
                grant(t, which, claim, piece, part.end - part.start);
            else if (which != LAYER_POOL)
                leave(t, &left, part,
                      which == LAYER_BLOCKS && next && claims->items[next - 1].end == part.start);
        }
    }
    if (claims->count && which != LAYER_POOL) {
        free(t->left.items);
        t->left = left;
    }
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

/* An early claim that gets nothing was still live at the end, and has been counted. */
static void settle_layer(tally *t, layer which, mp_claims *claims, bool early)
{
    lay_over(t, which, claims);
    for (size_t i = 0; which != LAYER_MODULES && i < claims->count; i++)
        if (!early || claims->items[i].resident > 0)
            credit_site(t, &claims->items[i]);
    free(claims->items);
    *claims = (mp_claims){0};
}

static bool shows_all_blocks(const mp_account *account, size_t index)
{
    const mp_process *process = mp_replay_process(account->replay, index);
    const mp_stream_header *header =
        &mp_reader_stream(account->cutter.reader, process->stream)->header;
    return !process->blind && !process->lost_events && !header->sample_interval &&
           !header->minimum_lifetime;
}

static void settle_rest(tally *t)
{
    mp_account *account = t->account;
    for (size_t i = 0; i < t->left.count; i++) {
        const mp_page_piece *piece = &t->left.items[i];
        put_down(t, piece, piece->end - piece->start, cause_of(piece, MP_CAUSE_FREED));
    }
    double estimated = MP_LOWER(t->unsampled, t->spare);
    account->causes[MP_CAUSE_BLOCKS] += estimated;
    account->causes[shows_all_blocks(account, t->process) ? MP_CAUSE_FREED : MP_CAUSE_UNTRACKED] +=
        t->spare - estimated;

    const mp_snapshot *snapshot = mp_survey_snapshot(account->cutter.survey, t->process);
    double missing = (double)snapshot->rss + (double)snapshot->hugetlb -
                     (double)snapshot->picture.unshared - (double)snapshot->picture.shared;
    account->causes[MP_CAUSE_REMAINDER] += MP_HIGHER(missing, 0);
    account->excess += MP_HIGHER(-missing, 0);
}

static mp_status settle(mp_account *account, size_t index)
{
    mp_account_process *process = &account->processes[index];
    tally t = {.account = account, .process = index};
    process->settled = true;
    mp_status status = mp_pieces_cut(&account->cutter, index, &t.left);
    if (status == MP_OK)
        status = mp_replay_each_held(account->replay, index, collect, &t);
    if (status == MP_OK &&
        !MP_EXTEND(account->sites, mp_replay_ledger(account->replay)->sites.count))
        status = MP_NOMEM;
    if (status == MP_OK) {
        settle_layer(&t, LAYER_POOL, &t.pool, false);
        settle_layer(&t, LAYER_BLOCKS, &t.blocks, false);
        settle_layer(&t, LAYER_BLOCKS, &process->early_blocks, true);
        settle_layer(&t, LAYER_MAPS, &t.maps, false);
        settle_layer(&t, LAYER_MAPS, &process->early_maps, true);
        settle_layer(&t, LAYER_MODULES, &process->modules, false);
        settle_rest(&t);
    }
    free(t.left.items);
    free(t.pool.items);
    free(t.blocks.items);
    free(t.maps.items);
    return t.failed ? MP_NOMEM : status;
}

static mp_status note_early_claims(mp_account *account, size_t index)
{
    mp_account_process *process = &account->processes[index];
    tally t = {.account = account, .blocks = process->early_blocks, .maps = process->early_maps};
    t.blocks.count = t.maps.count = 0;
    mp_status status = mp_replay_each_held(account->replay, index, collect_large, &t);
    process->early_blocks = t.blocks;
    process->early_maps = t.maps;
    return status;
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
    return account->time > scanned && account->time - scanned > IDLE_NS &&
           account->cutter.survey->processes[index].rss == snapshot->rss;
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
        return settle(account, index);
    return MP_OK;
}

mp_status mp_account_settle_idle(mp_account *account)
{
    const mp_survey *survey = account->cutter.survey;
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < survey->process_count; i++)
        if (mp_survey_snapshot(survey, i) && is_idle(account, i))
            status = settle(account, i);
    return status;
}

mp_status mp_account_begin(mp_account *account, mp_reader *reader, const mp_survey *survey,
                           mp_replay *replay, uint64_t time)
{
    *account =
        (mp_account){.cutter = {.reader = reader, .survey = survey},
                     .replay = replay,
                     .processes = calloc(survey->process_count + 1, sizeof(mp_account_process)),
                     .time = time};
    if (!account->processes)
        return MP_NOMEM;
    for (size_t i = 0; i < survey->process_count; i++)
        account->process_count += mp_survey_snapshot(survey, i) != NULL;
    return account->process_count > 1 ? mp_pieces_count_sharers(&account->cutter) : MP_OK;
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
    free(account->processes);
    free(account->sites.items);
    free(account->files.items);
    *account = (mp_account){0};
}
