#include "lib/keeper/stream_tree.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

mp_known_stream *mp_stream_tree_find(const mp_stream_tree *all, uint64_t id)
{
    size_t index = id ? mp_map_find(&all->by_id, id) : MP_NOWHERE;
    return index == MP_NOWHERE ? NULL : &all->streams.items[index];
}

mp_known_stream *mp_stream_tree_of(const mp_stream_tree *all, const mp_watch *w)
{
    mp_known_stream *own =
        mp_stream_tree_find(all, w->drain.tail ? w->drain.constants.stream_id : 0);
    return own && own->watch == w ? own : NULL;
}

/* A stream can only follow one that came before it, so no lineage is a circle. */
mp_known_stream *mp_stream_tree_before(const mp_stream_tree *all, const mp_known_stream *stream)
{
    mp_known_stream *earlier = mp_stream_tree_find(all, stream->linked_id);
    return earlier && earlier < stream ? earlier : NULL;
}

void mp_stream_tree_add(mp_stream_tree *all, mp_watch *w)
{
    uint64_t id = w->drain.tail ? w->drain.constants.stream_id : 0;
    if (!id || mp_stream_tree_find(all, id))
        return;
    mp_known_stream stream = {.id = id,
                              .linked_id = w->drain.tail->search.linked_stream,
                              .watch = w,
                              .path = strdup(w->files.path),
                              .identity = w->files.identity};
    if (stream.path && MP_RESERVE(NULL, all->streams, all->streams.count + 1) &&
        mp_map_add(NULL, &all->by_id, id, all->streams.count))
        all->streams.items[all->streams.count++] = stream;
    else
        free(stream.path);
}

void mp_stream_tree_retire(mp_stream_tree *all, const mp_watch *w)
{
    mp_known_stream *stream = mp_stream_tree_of(all, w);
    if (stream) {
        stream->watch = NULL;
        stream->events = w->drain.state.position.event;
        all->retired_events += stream->events;
    }
}

uint64_t mp_stream_tree_events(const mp_stream_tree *all, const mp_known_stream *stream)
{
    uint64_t events = 0;
    for (; stream; stream = mp_stream_tree_before(all, stream)) {
        mp_watch *w = stream->watch;
        if (w && !w->over && mp_watch_map_whole_tail(w))
            mp_drain_refresh(&w->drain);
        events += w ? w->drain.state.position.event : stream->events;
    }
    return events;
}

int mp_stream_tree_open(const mp_known_stream *stream)
{
    int held = stream->watch ? stream->watch->files.fd : -1;
    return held >= 0 ? held : mp_open_if_same_file(stream->path, stream->identity, O_RDONLY);
}

void mp_stream_tree_free(mp_stream_tree *all)
{
    for (size_t i = 0; i < all->streams.count; i++)
        free(all->streams.items[i].path);
    MP_CLEAR(NULL, all->streams);
    mp_map_clear(NULL, &all->by_id);
}
