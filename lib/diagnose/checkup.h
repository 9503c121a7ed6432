/* All that mpcheck learns of one file, which is its reader's only input. */
#ifndef MP_DIAGNOSE_CHECKUP_H
#define MP_DIAGNOSE_CHECKUP_H

#include "lib/diagnose/contents.h"
#include "lib/diagnose/finding.h"
#include "lib/diagnose/tail_search.h"
#include "lib/heap/heap_check.h"
#include "libfmt/evidence.h"

enum { MAX_FINDINGS = 24 };

typedef struct {
    bool quick, heap;
} checkup_depth;

typedef struct {
    checkup_depth depth;
    const char *name;
    mp_reader *reader;
    mp_error verdict;
    /* The rest is set only if the verdict is valid, unfinished or corrupt, but for one finding. */
    const mp_input_report *input;
    const mp_evidence *evidence;
    contents contents;
    tail_file tail;
    mp_heap_findings heap;
    finding findings[MAX_FINDINGS];
    size_t finding_count;
    bool repair_helps; /* and no finding says so yet */
} checkup;

/* Any failure becomes the verdict. The caller frees check->reader. */
void checkup_run(checkup *check, const char *name, checkup_depth depth);

/* The place for one more finding. */
finding *checkup_add(checkup *check);

/* Whether a finding has this cause. */
bool checkup_has(const checkup *check, const char *cause);

/* Each adds the findings for one side of the file. */
mp_status explain_corruption(checkup *check);
void explain_unfinished(checkup *check);
void explain_endings(checkup *check);

/* For a writer that gave up with this errno; `who` and `when` complete the sentence. */
void explain_write_error(checkup *check, const char *who, const char *when, int error);

void print_text(const checkup *check);
void print_json(const checkup *check);

#endif
