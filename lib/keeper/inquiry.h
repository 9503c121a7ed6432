/* Asks another run's keeper to search one of its processes. The way to that keeper is found from
 * the process's tail, since servers overwrite their environment. */
#ifndef MP_KEEPER_INQUIRY_H
#define MP_KEEPER_INQUIRY_H

#include <limits.h>
#include <stdint.h>

/* The keeper's answer, as it is sent. */
typedef struct {
    uint32_t reason; /* 0 if the results are in the capture, else an MP_SKIPPED_* */
    uint32_t pid;
    uint64_t pause; /* for how long the process stood still */
    uint64_t origin;
    char pinned[PATH_MAX]; /* the template of the run's file names; empty if it is streamed */
} mp_inquiry;

/* Waits until the search is over. `pid` may be the keeper's, for its oldest process. A `max_pause`
 * of 0 is that run's own. Returns 0 or an errno: ESRCH for no such process, EACCES for another
 * user's, ENOENT for one that is not being recorded, ECONNREFUSED if it has no keeper, and EPIPE if
 * that gave no answer. */
int mp_inquire(mp_inquiry *result, uint32_t pid, uint64_t max_pause);

#endif
