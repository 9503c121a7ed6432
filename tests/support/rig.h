/* A tail and a capture in shared memory, with no process being profiled: tests play the host. */
#ifndef MP_TESTS_RIG_H
#define MP_TESTS_RIG_H

#include "lib/tail/drain.h"
#include "tests/support/blob.h"

enum { RIG_FILE_SIZE = 32 << 20, RIG_TICK = 1000 };

typedef struct {
    mp_tail tail;
    _Atomic size_t size;
    size_t room; /* the disk is full past this, if it is not 0 */
    uint8_t bytes[RIG_FILE_SIZE];
} rig_memory;

typedef struct {
    int fd;
    rig_memory *memory;
    mp_drain drains[MP_PARTIES];
} rig;

/* With its first chunk staged. `max_size` may be 0. */
rig *rig_new(uint64_t max_size);

/* The same state, in memory of its own. The original must stand still while this is in use. */
rig *rig_snapshot(const rig *original);
void rig_free(rig *r);

/* `block` counts from the first that is the host's. */
void rig_publish(rig *r, unsigned block, mp_entry entry);

/* The same steps for a zeroed tail that belongs to no rig. */
void rig_start_tail(mp_drain *host, uint64_t max_size);
void rig_publish_in(mp_tail *tail, unsigned block, mp_entry entry);

/* Defines the stacks with these ids as the host does, and counts those that a capture has right. */
void rig_define_stacks(rig *r, uint32_t first, uint32_t end);
size_t rig_count_stacks(blob *file, uint32_t end);

/* A goal for now, with or without the end. */
mp_drain_goal rig_goal(rig *r, bool end);
mp_drain_result rig_drain(rig *r, mp_party party, bool end);

/* A copy of the capture so far. */
blob rig_file(const rig *r);

/* The file with the rig's tail recovered, which stays as it is. Empty if that is unusable. */
blob rig_recover(blob *file, const rig *r);

#endif
