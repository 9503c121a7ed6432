/* One version of the recorder's file: a history, and every event since. */
#ifndef MP_KEEPER_RECORDER_EDITION_H
#define MP_KEEPER_RECORDER_EDITION_H

#include "lib/edit/compact/rewriter.h"
#include "lib/keeper/recorder/spool.h"

typedef struct {
    uint64_t first_time, last_time;
    uint64_t size;
} mp_edition_record;

/* It must not move. */
typedef struct {
    mp_rewriter rewriter;
    mp_spool spool;
    uint64_t history_size, history_end;   /* bytes, and a time; 0 if it has none */
    MP_VECTOR(mp_edition_record) records; /* of events, after that */
    uint64_t latest;                      /* time */
    uint64_t events_waiting;              /* for room in the file */
} mp_edition;

/* Adds a record of the stream that was recorded as `id`, without what lies before a time. Its
 * STREAM must be among the sources. */
void mp_edition_add(mp_edition *edition, uint64_t id, const mp_record *record, const uint8_t *bytes,
                    uint64_t from);

/* The time from which its events take about so many bytes. */
uint64_t mp_edition_time_for(const mp_edition *edition, uint64_t bytes);

/* The latest time at which a history may end, which is on a tick. */
uint64_t mp_edition_safe_end(const mp_edition *edition, uint64_t wanted, bool more_may_come);

/* Takes NULL. It does not close the file. */
void mp_edition_free(mp_edition *edition);

#endif
