/* Puts each resident byte of a moment down to one cause, and to the site that allocated it.
 *
 * It rides on a replay, and lays each process's blocks, then its mappings, then its modules over
 * its picture when the scan that made the picture ends. Each takes what the earlier ones left. */
#ifndef MP_HEAP_RESIDENT_ACCOUNT_H
#define MP_HEAP_RESIDENT_ACCOUNT_H

#include "lib/heap/resident/spare.h"
#include "lib/heap/resident/unseen.h"

#define MP_CAUSES(X)                                                                  \
    X(MP_CAUSE_BLOCKS, "blocks", "live blocks")                                       \
    X(MP_CAUSE_OVERHEAD, "overhead", "the allocator's rounding and headers")          \
    X(MP_CAUSE_FREED, "freed", "freed memory that the allocator keeps")               \
    X(MP_CAUSE_UNTRACKED, "untracked", "unrecorded blocks, or the allocator's spare") \
    X(MP_CAUSE_ANONYMOUS, "anonymous", "anonymous mappings")                          \
    X(MP_CAUSE_FILES, "files", "file mappings")                                       \
    X(MP_CAUSE_SHARED, "shared", "shared memory")                                     \
    X(MP_CAUSE_STATIC, "static", "static data")                                       \
    X(MP_CAUSE_STACKS, "stacks", "stacks")                                            \
    X(MP_CAUSE_PROFILER, "profiler", "the profiler's own")                            \
    X(MP_CAUSE_REMAINDER, "remainder", "remainder, which the scan did not find")

#define MP_ENUMERATOR(name, key, words) name,
typedef enum { MP_CAUSES(MP_ENUMERATOR) MP_CAUSE_COUNT } mp_cause;
#undef MP_ENUMERATOR

/* Bytes are fractional where pages are shared or blocks sampled. */
typedef struct {
    double resident, swapped, variance;
    mp_amount requested; /* the most that any one process holds, so inherited blocks count once */
    mp_amount held;      /* by the process `holder` */
    size_t holder;
} mp_site_residence;

typedef struct {
    double bytes;
    mp_cause cause;
} mp_file_residence;

typedef struct {
    uint64_t start, end, weight;
    double resident, swapped;
    uint32_t site;
} mp_claim;

typedef MP_VECTOR(mp_claim) mp_claims;

typedef struct {
    mp_scans scans;
    mp_claims modules;
    mp_claims early_blocks, early_maps; /* the large ones that were live when the scan began */
    bool settled;
} mp_account_process;

enum {
    /* Split the allocator's memory by the real sizes of its blocks. It takes a pass over the
     * events. Without it, rounding beyond a few bytes counts as freed. */
    MP_ACCOUNT_SPLITS = 1,
    /* Take the blocks of the time asked about unless RSS has moved since the scan. */
    MP_ACCOUNT_PREFERS_TIME = 2
};

typedef struct {
    mp_piece_cutter cutter;
    mp_replay *replay;
    const mp_unseen *unseen; /* set it to credit its sites too; it must take each event first */
    mp_account_process *processes;
    uint64_t time; /* that was asked about, or 0 */
    unsigned flags;
    mp_zones zones;

    size_t process_count; /* of those that have a picture */
    uint64_t latest;      /* the latest time whose blocks were taken */
    bool hides_blocks;    /* the capture lacks some that were live then, and not just by sampling */
    double causes[MP_CAUSE_COUNT];
    mp_spare spare; /* only with MP_ACCOUNT_SPLITS */
    double swapped;
    double excess;                      /* what the scans found beyond the kernel's totals */
    MP_VECTOR(mp_site_residence) sites; /* as in the ledger, but there may be fewer */
    MP_VECTOR(mp_file_residence) files; /* likewise, as the cutter's names */
} mp_account;

/* These fail with MP_NOMEM, or as the reader does. Whatever they give, call mp_account_free. The
 * survey is complete, and the replay has not begun. */
mp_status mp_account_begin(mp_account *account, mp_reader *reader, const mp_survey *survey,
                           mp_replay *replay, uint64_t time, unsigned flags);
mp_status mp_account_take(mp_account *account, size_t stream, const mp_event *event);

/* Call once the replay has reached the time that was asked about. A process whose pages had long
 * stood still by then is accounted for with the blocks of that time. */
mp_status mp_account_settle_idle(mp_account *account);

/* What an account would put down to anonymous mappings, for a process that runs alone and whose
 * scan has just ended. It needs no second replay, and does not look at blocks. */
uint64_t mp_account_anonymous_now(const mp_replay *replay, size_t process,
                                  const mp_picture *picture);

void mp_account_free(mp_account *account);

#endif
