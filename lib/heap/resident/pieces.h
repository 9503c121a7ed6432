/* Cuts the pictures of a moment into pieces that are alike throughout, and works out what part of
 * each is its process's own: a page that n of the processes map counts 1/n in each, as in PSS.
 * Pages are taken to be the same if they have the same offset in a file of the same name, or the
 * same address in one family. */
#ifndef MP_HEAP_RESIDENT_PIECES_H
#define MP_HEAP_RESIDENT_PIECES_H

#include "lib/base/map.h"
#include "lib/heap/resident/survey.h"

typedef struct {
    uint64_t start, end;
    uint32_t sharers;
    uint32_t name; /* an index of the names */
    uint8_t region, state;
} mp_page_piece;

typedef MP_VECTOR(mp_page_piece) mp_page_pieces;

/* From this place in an object up to the next, so many processes map its pages. */
typedef struct {
    uint64_t object, place;
    int64_t sharers;
} mp_sharing_edge;

/* Zeroed, but for the first two members. */
typedef struct {
    mp_reader *reader;
    const mp_survey *survey;
    MP_VECTOR(char *) names; /* of files, each once; the first is NULL, for none */
    mp_map names_by_id, names_by_hash;
    MP_VECTOR(mp_sharing_edge) edges;
} mp_piece_cutter;

/* Each fails with MP_NOMEM, or as the reader does. The first is only for several processes. */
mp_status mp_pieces_count_sharers(mp_piece_cutter *cutter);
mp_status mp_pieces_cut(mp_piece_cutter *cutter, size_t process, mp_page_pieces *pieces);

void mp_piece_cutter_free(mp_piece_cutter *cutter);

/* What a survey's moment had in RAM, without the profiler's own. It fails as the others do. */
mp_status mp_pieces_add_up(mp_reader *reader, const mp_survey *survey, uint64_t *bytes);

#endif
