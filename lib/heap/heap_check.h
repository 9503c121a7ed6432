/* Checks that a capture's events make sense as the history of a heap. */
#ifndef MP_HEAP_HEAP_CHECK_H
#define MP_HEAP_HEAP_CHECK_H

#include "lib/heap/replay/replay.h"

typedef struct {
    mp_heap_fault_kind kind;
    size_t stream;
    uint64_t time, address;
    uint32_t pid, tid, stack;
} mp_heap_fault;

enum { MP_HEAP_FAULTS_LISTED = 20 };

typedef struct {
    /* Faults that nothing in the capture explains, and the first of them in order of time. */
    uint64_t unexpected[MP_HEAP_FAULT_KINDS];
    mp_heap_fault listed[MP_HEAP_FAULTS_LISTED];
    size_t listed_count;
    /* The others, and a static phrase that explains the first, such as "events were lost". */
    uint64_t expected[MP_HEAP_FAULT_KINDS];
    const char *excuse[MP_HEAP_FAULT_KINDS];
} mp_heap_findings;

/* Reads a started reader from its beginning, and leaves no definitions loaded. Fails with
 * MP_NOMEM, or as the reader does. */
mp_status mp_heap_check(mp_reader *reader, mp_heap_findings *findings);

/* A static phrase, such as "an address live twice". */
const char *mp_heap_fault_name(mp_heap_fault_kind kind);

#endif
