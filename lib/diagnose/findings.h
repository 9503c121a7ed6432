/* All that is learnt of one file, which is its reader's only input. */
#ifndef MP_DIAGNOSE_FINDINGS_H
#define MP_DIAGNOSE_FINDINGS_H

#include "lib/diagnose/contents.h"
#include "lib/diagnose/finding.h"
#include "lib/diagnose/tail_search.h"
#include "lib/heap/heap_check.h"
#include "libfmt/evidence.h"

enum { MAX_FINDINGS = 24 };

typedef struct {
    bool quick, heap;
} mp_checkup_depth;

typedef struct {
    mp_checkup_depth depth;
    const char *name;
    mp_reader *reader;
    mp_error verdict;
    /* The rest is set only if the verdict is valid, unfinished or corrupt, but for one finding. */
    const mp_input_report *input;
    const mp_evidence *evidence;
    mp_contents contents;
    mp_found_tail tail;
    mp_heap_findings heap;
    mp_check_finding findings[MAX_FINDINGS];
    size_t finding_count;
    bool healable;     /* a repair loses nothing that the file was written with */
    bool repair_helps; /* and no finding says so yet */
} mp_checkup;

/* The place for one more finding. */
mp_check_finding *mp_checkup_add(mp_checkup *check);

/* Whether a finding has this cause. */
bool mp_checkup_has(const mp_checkup *check, const char *cause);

#endif
