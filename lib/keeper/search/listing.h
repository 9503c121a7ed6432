/* What a process holds, as a list. It comes from the searcher's own replay, or over a socket from
 * the follower, which has most of that replay behind it. */
#ifndef MP_KEEPER_SEARCH_LISTING_H
#define MP_KEEPER_SEARCH_LISTING_H

#include "lib/heap/replay/replay.h"

enum {
    MP_LISTED_OBJECT = 1, /* Python's */
    MP_LISTED_INHERITED = 2,
    MP_LISTED_SAMPLE = 4,
    MP_LISTED_MAPPING = 8,
    /* The last item, whose `address` is the processor time that another process spent on the list.
     * It may also say that there are blocks which the capture does not show. */
    MP_LISTED_END = 16,
    MP_LISTED_BLIND = 32
};

typedef struct {
    uint64_t address;
    uint64_t size : 56;
    unsigned flags : 8;
} mp_listed;

/* False ends the listing. */
typedef bool mp_listed_taker(void *context, mp_listed item);

/* Whether a replay has all of a process's frees. A block whose free is missing would pass for lost.
 */
bool mp_listing_is_possible(const mp_replay *replay, size_t process);

/* Gives the blocks in ascending order, the mappings, and the end. False if it did not get through.
 */
bool mp_listing_give(mp_replay *replay, size_t process, mp_listed_taker *take, void *context);

/* For what a stream held at a search's `begin`. */
typedef struct {
    uint64_t stream_id;
    uint32_t earlier_searches; /* that began in it */
    uint32_t forced;
} mp_listing_request;

enum { MP_LISTED_PER_PACKET = 2048 };

/* Sends a request to the follower, and takes its answer. False if that did not reach its end. */
bool mp_listing_fetch(int requests, const mp_listing_request *request, mp_listed_taker *take,
                      void *context);

/* The follower's side. Gives the socket for the answer, or -1. To refuse, close it. */
int mp_listing_hear(int requests, mp_listing_request *request);

#endif
