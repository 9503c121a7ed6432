/* The inside of unseen.h, shared by its files. */
#ifndef MP_HEAP_RESIDENT_UNSEEN_STATE_H
#define MP_HEAP_RESIDENT_UNSEEN_STATE_H

#include "lib/heap/resident/charges.h"
#include "lib/heap/resident/claims.h"

/* Less than this in a process's own mappings is not worth a row. */
enum { MP_LEAST_MAPPED = 1 << 20 };

/* An allocator's tables, the loader's and thread-local storage are stray pages too. So those, and
 * guesses, count only from this size. */
static inline uint64_t mp_least_inferred(uint64_t heap)
{
    return (8 << 20) + heap / 16;
}

static inline uint64_t mp_beyond(uint64_t bytes, uint64_t part)
{
    return bytes > part ? bytes - part : 0;
}

static inline mp_backing mp_backing_of(const mp_page_claim *claim)
{
    return claim->kind == MP_SITE_UNSEEN ? MP_BACKING_NONE : MP_BACKING_FILE;
}

typedef struct {
    uint64_t address, reach;
    mp_running_line line;
    uint32_t serial; /* of the mapping, once a scan has found its page */
    bool has_waited; /* through a scan that did not find its page */
} mp_fault;

typedef MP_VECTOR(mp_fault) mp_faults;

/* A process at its latest scan, or at its start. */
typedef struct {
    uint64_t rss[MP_BACKINGS], claimed[MP_BACKINGS], territory;
    uint64_t heap; /* the most of its live blocks that can have been in RAM */
} mp_guess_base;

typedef struct {
    size_t index, family;      /* the latter is the first process that forks connect it to */
    mp_territory modules;      /* in that first process */
    uint64_t family_anonymous; /* likewise: what all of them have claimed */

    mp_scans scans;
    mp_picture picture;
    mp_fixed_pages fixed;
    mp_page_claims claims;
    uint64_t claimed[MP_BACKINGS];
    uint64_t shareable; /* all that it has mapped of files and shared memory */
    bool counts_mapped, counts_strays;
    MP_VECTOR(mp_event) listed; /* the `claim` events since the last `end` */

    /* The rest is for the time since `base`. */
    mp_guess_base base;
    bool has_base, has_run;
    uint64_t rss[MP_BACKINGS], highest_rss;
    uint64_t heap_high, mapped_high;
    mp_held_mapping largest_mapping;
    MP_VECTOR(mp_charge) guesses;
    uint64_t guessed;
    uint64_t inferred, inferred_rss; /* see mp_unseen_upper_bound; and its RSS at that time */
    mp_rises rises[MP_BACKINGS];
    mp_faults faults;
    uint64_t running_rss[MP_BACKINGS]; /* in its latest `running` event */
    uint64_t heap_in_rises;            /* the live bytes whose pages may have come already */
} mp_unseen_process;

typedef struct mp_unseen {
    mp_replay *replay;
    mp_charges charges;
    bool filtered;
    MP_VECTOR(mp_unseen_process) processes;
    size_t running;
    uint64_t file_backed; /* what all processes have claimed */
    uint64_t scanned, highest_scanned;
    mp_fixed_pages fixed, fixed_at_highest;
} mp_unseen;

/* Whether the replay knows of every block that the process has allocated, or of a fair sample. */
bool mp_unseen_knows_heap(const mp_unseen *unseen, const mp_unseen_process *process);

/* Whether its `claim` events are all that counts, for now. */
static inline bool mp_unseen_is_history(const mp_unseen *unseen, const mp_unseen_process *process)
{
    return unseen->charges.time <
           mp_replay_process(unseen->replay, process->index)->compacted_until;
}

/* Each of these leaves its charges pending. */

/* And its guesses. */
void mp_unseen_drop_claims(mp_unseen *unseen, mp_unseen_process *process);
void mp_unseen_keep_claim(mp_unseen *unseen, mp_unseen_process *process, mp_page_claim claim);
/* Gives up to so many of the first bytes of a new claim to a site, and returns how many. */
uint64_t mp_unseen_cut_claim(mp_unseen *unseen, mp_unseen_process *process, mp_page_claim *claim,
                             uint64_t bytes, uint32_t site);
/* Drops some of a claim's bytes. */
void mp_unseen_lower_claim(mp_unseen *unseen, mp_unseen_process *process, mp_page_claim *claim,
                           uint64_t bytes);
/* The site for what no running line accounts for, given that of its mapping or 0. */
uint32_t mp_unseen_mapper(mp_unseen *unseen, const mp_unseen_process *process, uint32_t mapping,
                          mp_site_kind kind);

/* unseen_faults.c */
bool mp_unseen_note_fault(mp_unseen_process *process, mp_running_line line, const mp_event *event);
void mp_unseen_deal_by_faults(mp_unseen *unseen, mp_unseen_process *process, mp_page_claims *fresh);

/* unseen_guesses.c */
void mp_unseen_take_gauge(mp_unseen *unseen, mp_unseen_process *process, const mp_event *event);
void mp_unseen_take_running(mp_unseen *unseen, mp_unseen_process *process, size_t stream,
                            const mp_event *event);
void mp_unseen_take_mapping(mp_unseen *unseen, mp_unseen_process *process, const mp_event *event);
void mp_unseen_add_guess(mp_unseen *unseen, mp_unseen_process *process, uint32_t site,
                         uint64_t bytes);
void mp_unseen_set_guess(mp_unseen *unseen, mp_unseen_process *process, uint64_t bytes);
/* After a scan that found so many bytes in the heap's territory. */
void mp_unseen_rebase(mp_unseen *unseen, mp_unseen_process *process, uint64_t heap_pages);

/* unseen_history.c */
void mp_unseen_take_claim(mp_unseen *unseen, mp_unseen_process *process, size_t stream,
                          const mp_event *event);

/* unseen_scans.c */
void mp_unseen_take_scan(mp_unseen *unseen, mp_unseen_process *process);

#endif
