/* Finds which pages of a process are in RAM, and records what has changed since it last did.
 *
 * A scan reads the mappings, walks their pages, finds the stacks, and then reports. It goes in
 * slices, each ending soon after a millisecond, and may be given up between any two. The keeper and
 * the process itself both have a scanner. The tail says whose picture a reader holds, and any other
 * starts afresh. Safe inside malloc. */
#ifndef MP_SESSION_RESIDENT_SCANNER_H
#define MP_SESSION_RESIDENT_SCANNER_H

#include "lib/session/gauges.h"

/* Scanning takes one part in this many of one core: under 2%, with the draining that it causes. */
enum { MP_SCAN_SHARE = 64 };

/* A lower peak of RSS gets no scan of its own. */
enum { MP_LEAST_PEAK = 16 << 20 };

typedef struct {
    mp_tail *tail;
    mp_gauges *gauges;
    uint32_t proc_id; /* from mp_proc_id, or 0 for this process */
    uint32_t tid;     /* that the events carry, to tell the two scanners apart */
    bool (*publish)(void *context, mp_entry entry);
    uint32_t (*name)(void *context, const char *text); /* gives a string id, or 0 */
    void *context;
    /* NULL, or as in capture/base/descriptors.h. The other callbacks are never inside the lock. */
    void (*lock)(void), (*unlock)(void);
    int (*hide)(int fd);
} mp_scan_target;

typedef struct mp_scanner mp_scanner;

/* NULL if there is no memory. */
mp_scanner *mp_scanner_new(void);

/* These need the target's lock, if it has one. The second gives up the scan and the picture. */
void mp_scanner_free(mp_scanner *scanner);
void mp_scanner_forget(mp_scanner *scanner);

/* Whether the process has changed enough for a scan, going by the target's gauges as they are. */
bool mp_scanner_is_due(mp_scanner *scanner, const mp_scan_target *target, uint64_t now);

/* Whether the last scan is under a second old, and RSS still within an eighth of what it was. */
bool mp_scanner_is_fresh(const mp_scanner *scanner, const mp_gauges *gauges, uint64_t now);

bool mp_scanner_is_busy(const mp_scanner *scanner);

/* Has the next slice begin a scan, even if one is under way. */
void mp_scanner_start_over(mp_scanner *scanner);

typedef enum { MP_SCAN_MORE, MP_SCAN_DONE, MP_SCAN_FAILED } mp_scan_result;

/* Begins a scan if none is under way. */
mp_scan_result mp_scanner_slice(mp_scanner *scanner, const mp_scan_target *target);

/* Whether a process is so young and small that a scan would be much of its cost, and dull.
 * `inherited`: its RSS may be a parent's, as between a fork and an exec. */
bool mp_too_slight_to_scan(uint64_t age, uint64_t rss, bool inherited);

#endif
