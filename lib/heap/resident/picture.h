/* Follows one process's scans, and keeps its picture (spec/events.md, "Resident memory"). */
#ifndef MP_HEAP_RESIDENT_PICTURE_H
#define MP_HEAP_RESIDENT_PICTURE_H

#include "lib/base/vector.h"

#include <mp/format.h>

/* The range of a `region` or a `pages` event. `text` is a string of `stream`. */
typedef struct {
    uint64_t start, end, offset;
    uint32_t text, stream;
    uint8_t kind;
} mp_extent;

/* They ascend, and do not overlap. */
typedef MP_VECTOR(mp_extent) mp_extents;

/* Zeroed when there has been no scan. */
typedef struct {
    mp_extents regions, pages;
    uint64_t number; /* of its scan, among those of the process that ended, from 1 */
    uint64_t begin_time, end_time;
    uint64_t unshared, shared, swapped; /* bytes */
    bool doubtful;
} mp_picture;

/* Zeroed at first. */
typedef struct {
    mp_extents regions, pages; /* the changes of the open scan */
    uint64_t begin_time, ended;
    uint32_t scanner;
    bool open, restarts;
    bool doubtful, doubt_is_fresh; /* the latter: it arose since the open scan began */
} mp_scans;

typedef enum { MP_SCANS_OTHER, MP_SCANS_BEGAN, MP_SCANS_ENDED, MP_SCANS_NOMEM } mp_scans_step;

/* Takes any event of the process. */
mp_scans_step mp_scans_take(mp_scans *scans, size_t stream, const mp_event *event);

/* After MP_SCANS_ENDED at `time`, makes the next picture. False if there is no memory. */
bool mp_scans_apply(const mp_scans *scans, uint64_t time, const mp_picture *before,
                    mp_picture *after);

/* Gives the events from which another reader gets the same picture and the same open scan, to
 * follow any gaps that went before. */
typedef void mp_scan_visitor(void *context, size_t stream, mp_event event);
void mp_scans_rebuild(const mp_scans *scans, const mp_picture *picture, size_t stream,
                      mp_scan_visitor *visit, void *context);

/* Gives each run of resident pages that lies in one region, with that region's class. */
typedef void mp_pages_visitor(void *context, mp_extent pages, uint8_t region);
void mp_picture_each_resident(const mp_picture *picture, mp_pages_visitor *visit, void *context);

/* False if there is no memory. Free the copy either way. */
bool mp_picture_copy(const mp_picture *picture, mp_picture *copy);

void mp_scans_free(mp_scans *scans);
void mp_picture_free(mp_picture *picture);

#endif
