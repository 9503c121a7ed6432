#include "lib/heap/resident/pieces.h"

#include "lib/base/hash.h"

#include <string.h>

static mp_status add_name(mp_piece_cutter *cutter, const char *text, uint32_t *index)
{
    uint64_t hash = mp_hash(text, strlen(text));
    const mp_map_slot *known = mp_map_get(&cutter->names_by_hash, hash);
    *index = known ? known->value : (uint32_t)MP_HIGHER(cutter->names.count, 1);
    bool ok = known || (MP_EXTEND(cutter->names, *index + 1) &&
                        (cutter->names.items[*index] = strdup(text)) &&
                        mp_map_put(&cutter->names_by_hash, (mp_map_slot){hash, *index, 0}));
    return ok ? MP_OK : MP_NOMEM;
}

static mp_status name_of(mp_piece_cutter *cutter, const mp_extent *region, uint32_t *index)
{
    uint64_t key = mp_map_key(region->stream, region->text);
    const mp_map_slot *known = mp_map_get(&cutter->names_by_id, key);
    *index = known ? known->extra : 0;
    if (known || !region->text)
        return MP_OK;
    mp_status status = mp_reader_load_definitions(cutter->reader, region->stream);
    const char *text = mp_reader_string(cutter->reader, region->stream, region->text);
    if (status == MP_OK && text)
        status = add_name(cutter, text, index);
    if (status == MP_OK && !mp_map_put(&cutter->names_by_id, (mp_map_slot){key, 1, *index}))
        status = MP_NOMEM;
    return status;
}

/* `first` is where the piece starts in its object. */
typedef bool piece_user(mp_piece_cutter *cutter, mp_page_piece piece, mp_sharing_edge first,
                        mp_page_pieces *out);

/* A page that one process had alone at its scan may have been shared by the time of another's. That
 * is not so for the private copies of a file's pages, which in large regions are rare. */
static bool is_shareable(const mp_extent *region)
{
    enum { LARGE_FILE = 16 << 20 };
    return region->kind == MP_REGION_SHARED ||
           (region->kind == MP_REGION_FILE && region->end - region->start >= LARGE_FILE);
}

static mp_status each_piece(mp_piece_cutter *cutter, size_t process, piece_user *use,
                            mp_page_pieces *out)
{
    static const mp_extent nowhere = {.start = UINT64_MAX, .end = UINT64_MAX};
    const mp_snapshot *snapshot = mp_survey_snapshot(cutter->survey, process);
    const mp_picture *picture = &snapshot->picture;
    bool forked = mp_snapshot_forked(snapshot, cutter->survey->time);
    const mp_extents *regions = &picture->regions;
    uint64_t family = (uint64_t)(cutter->survey->processes[process].family + 1) << 32;
    mp_status status = MP_OK;
    for (size_t i = 0, next = 0; i < picture->pages.count; i++) {
        const mp_extent *run = &picture->pages.items[i];
        if (run->kind < MP_PAGES_RESIDENT || run->kind > MP_PAGES_SHARED)
            continue;
        for (uint64_t at = run->start; at < run->end && status == MP_OK;) {
            while (next < regions->count && regions->items[next].end <= at)
                next++;
            const mp_extent *region = next < regions->count ? &regions->items[next] : &nowhere;
            bool inside = region->start <= at;
            mp_page_piece piece = {
                .start = at,
                .end = MP_LOWER(run->end, inside ? region->end : region->start),
                .sharers = 1,
                .region = inside ? region->kind : 0,
                .state = forked && run->kind == MP_PAGES_RESIDENT ? MP_PAGES_SHARED : run->kind};
            status = inside ? name_of(cutter, region, &piece.name) : MP_OK;
            if (inside && piece.state == MP_PAGES_RESIDENT && is_shareable(region))
                piece.state = MP_PAGES_SHARED;
            mp_sharing_edge first = {family, at, 1};
            if (piece.name)
                first = (mp_sharing_edge){piece.name, region->offset + (at - region->start), 1};
            if (status == MP_OK && !use(cutter, piece, first, out))
                status = MP_NOMEM;
            at = piece.end;
        }
    }
    return status;
}

static bool add_edges(mp_piece_cutter *cutter, mp_page_piece piece, mp_sharing_edge first,
                      mp_page_pieces *out)
{
    (void)out;
    size_t count = cutter->edges.count;
    uint64_t end = first.place + (piece.end - piece.start);
    if (piece.state != MP_PAGES_SHARED || end < first.place)
        return true;
    if (!MP_EXTEND(cutter->edges, count + 2))
        return false;
    cutter->edges.items[count] = first;
    cutter->edges.items[count + 1] = (mp_sharing_edge){first.object, end, -1};
    return true;
}

static int compare_edges(const void *left, const void *right)
{
    const mp_sharing_edge *a = left, *b = right;
    return a->object != b->object ? MP_ORDER(a->object, b->object) : MP_ORDER(a->place, b->place);
}

mp_status mp_pieces_count_sharers(mp_piece_cutter *cutter)
{
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < cutter->survey->process_count; i++)
        if (mp_survey_snapshot(cutter->survey, i))
            status = each_piece(cutter, i, add_edges, NULL);
    MP_SORT(cutter->edges, compare_edges);
    mp_sharing_edge *edges = cutter->edges.items;
    size_t kept = 0;
    int64_t sharers = 0;
    for (size_t i = 0; i < cutter->edges.count; i++) {
        sharers += edges[i].sharers;
        kept -= kept && !compare_edges(&edges[kept - 1], &edges[i]);
        edges[kept] = edges[i];
        edges[kept++].sharers = sharers;
    }
    cutter->edges.count = kept;
    return status;
}

/* How many edges are at or before a place. */
static size_t edges_up_to(const mp_piece_cutter *cutter, const mp_sharing_edge *place)
{
    size_t low = 0;
    for (size_t high = cutter->edges.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_edges(&cutter->edges.items[middle], place) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool add_shares(mp_piece_cutter *cutter, mp_page_piece piece, mp_sharing_edge first,
                       mp_page_pieces *out)
{
    const mp_sharing_edge *edges = cutter->edges.items;
    size_t next = piece.state == MP_PAGES_SHARED ? edges_up_to(cutter, &first) : 0;
    for (uint64_t done = 0, size = piece.end - piece.start; done < size; next++) {
        mp_page_piece *part = MP_APPEND(*out);
        if (!part)
            return false;
        *part = piece;
        part->start += done;
        done = size;
        if (next && next < cutter->edges.count && edges[next].object == first.object) {
            done = MP_LOWER(size, edges[next].place - first.place);
            part->sharers = (uint32_t)MP_HIGHER(edges[next - 1].sharers, 1);
        }
        part->end = piece.start + done;
    }
    return true;
}

mp_status mp_pieces_cut(mp_piece_cutter *cutter, size_t process, mp_page_pieces *pieces)
{
    return each_piece(cutter, process, add_shares, pieces);
}

void mp_piece_cutter_free(mp_piece_cutter *cutter)
{
    for (size_t i = 0; i < cutter->names.count; i++)
        free(cutter->names.items[i]);
    free(cutter->names.items);
    free(cutter->edges.items);
    mp_map_clear(NULL, &cutter->names_by_id);
    mp_map_clear(NULL, &cutter->names_by_hash);
}

mp_status mp_pieces_add_up(mp_reader *reader, const mp_survey *survey, uint64_t *bytes)
{
    mp_piece_cutter cutter = {.reader = reader, .survey = survey};
    mp_page_pieces pieces = {0};
    *bytes = 0;
    mp_status status = mp_pieces_count_sharers(&cutter);
    for (size_t i = 0; status == MP_OK && i < survey->process_count; i++) {
        pieces.count = 0;
        if (mp_survey_snapshot(survey, i))
            status = mp_pieces_cut(&cutter, i, &pieces);
        for (size_t at = 0; at < pieces.count; at++) {
            const mp_page_piece *piece = &pieces.items[at];
            if (piece->state != MP_PAGES_SWAPPED && piece->region != MP_REGION_PROFILER)
                *bytes += (piece->end - piece->start) / piece->sharers;
        }
    }
    free(pieces.items);
    mp_piece_cutter_free(&cutter);
    return status;
}
