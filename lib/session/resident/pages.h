/* Asks the kernel which pages of a range are in RAM, a fraction of a millisecond at a time, since
 * the process cannot map or unmap meanwhile. Safe inside malloc. */
#ifndef MP_SESSION_RESIDENT_PAGES_H
#define MP_SESSION_RESIDENT_PAGES_H

#include "lib/session/resident/spans.h"

enum { MP_PAGE_WORDS = 3072 };

/* Zero at the start of a scan, but for the members that the caller sets. */
typedef struct {
    uint64_t page_size;
    bool forked; /* its private pages may be another process's too */
    mp_spans *found;
    mp_spans
        *guards; /* pages from MADV_GUARD_INSTALL, which leave no trace in the list of mappings */

    bool plain_only;                             /* the kernel has no PAGEMAP_SCAN */
    bool no_guard_category;                      /* it has, but that cannot tell guards */
    bool guards_look_swapped;                    /* and yet it has guards */
    unsigned strides;                            /* how many calls in a row have found nothing */
    uint64_t own_anonymous, undecided, profiler; /* bytes so far */
} mp_page_walk;

/* Adds the pages of `region` from `at` on to walk->found, with MP_PAGES_* as their kinds. `fd` is
 * the process's pagemap. Returns how far it got, or 0 after a failure. */
uint64_t mp_pages_step(mp_page_walk *walk, int fd, const mp_span *region, uint64_t at,
                       uint64_t buffer[MP_PAGE_WORDS]);

/* Ends the walk, given the kernel's totals of resident anonymous memory and of swap. */
bool mp_pages_finish(mp_page_walk *walk, uint64_t anonymous_bytes, uint64_t swapped_bytes);

#endif
