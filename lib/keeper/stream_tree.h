/* The run's streams, each with the one whose blocks it began with. A search replays them. */
#ifndef MP_KEEPER_STREAM_TREE_H
#define MP_KEEPER_STREAM_TREE_H

#include "lib/base/map.h"
#include "lib/keeper/watch.h"

typedef struct {
    uint64_t id, linked_id;
    mp_watch *watch; /* NULL once the stream is over */
    uint64_t events; /* in all, from then on */
    char *path;
    mp_file_identity identity;
    uint32_t searches; /* that have begun in it */
} mp_known_stream;

/* Zero at first. */
typedef struct {
    MP_VECTOR(mp_known_stream) streams;
    mp_map by_id;
    uint64_t retired_events; /* of all that are over */
} mp_stream_tree;

/* For each new watch, and before it is freed. */
void mp_stream_tree_add(mp_stream_tree *all, mp_watch *w);
void mp_stream_tree_retire(mp_stream_tree *all, const mp_watch *w);

/* These give NULL if there is none. The pointers last until the next addition. */
mp_known_stream *mp_stream_tree_find(const mp_stream_tree *all, uint64_t id);
mp_known_stream *mp_stream_tree_of(const mp_stream_tree *all, const mp_watch *w);
mp_known_stream *mp_stream_tree_before(const mp_stream_tree *all, const mp_known_stream *stream);

/* How many events the captures of a stream and of all before it hold. */
uint64_t mp_stream_tree_events(const mp_stream_tree *all, const mp_known_stream *stream);

/* A descriptor of its capture, which may be the watch's own; or -1. */
int mp_stream_tree_open(const mp_known_stream *stream);

void mp_stream_tree_free(mp_stream_tree *all);

#endif
