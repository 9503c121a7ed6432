/* What checking and repair may ask of the tail beside a capture. Nothing here writes to either.
 * A path may be that of the tail or of its pointer. */
#ifndef MP_TAIL_RECOVER_H
#define MP_TAIL_RECOVER_H

#include "lib/tail/pointer.h"
#include "libfmt/record.h"

typedef enum {
    MP_TAIL_ABSENT,
    MP_TAIL_UNUSABLE, /* missing behind its pointer, unreadable, damaged, or of another kind */
    MP_TAIL_LIVE,     /* a writer on this machine still uses it */
    MP_TAIL_ORPHANED
} mp_tail_condition;

/* The tail belongs to the capture if the FILE record has this id, or the capture has this stream.
 * It is stale if that stream has an END of its own. */
typedef struct {
    mp_tail_condition condition;
    uint64_t file_id, stream_id;
    uint32_t pid;
    int write_errno; /* why the writer gave up on the capture, or 0 */
} mp_tail_facts;

mp_tail_facts mp_tail_inspect(const char *tail_path);

/* Gives the sink a run of whole records, with no signature: the last chunk that the writer
 * staged, which the capture may hold wholly or in part, and then the tail's events as records
 * flagged MP_RECORD_FOLDED, with an END. FILE, INDEX and SEAL records are left out. MP_CORRUPT if
 * it is unusable. */
mp_error mp_tail_recover(const char *tail_path, const mp_sink *sink);

/* The same from a private copy of a whole mp_tail, which it changes. */
mp_error mp_tail_recover_copy(void *tail, const mp_sink *sink);

#endif
