/* The memory limit that a process runs under, and whether the kernel killed it for want of memory.
 * Both versions of cgroups count such kills, but neither says whose they were. */
#ifndef MP_KEEPER_CGROUPS_H
#define MP_KEEPER_CGROUPS_H

#include "lib/base/vector.h"

typedef struct {
    char *membership; /* the text of /proc/PID/cgroup */
    char *directory;  /* NULL if no memory controller is in sight */
    size_t root_length;
    bool is_version_1;
    uint64_t read_at;
    uint64_t limit; /* the least from here up, or 0 */
    uint64_t kills;
    uint64_t explained; /* kills that have been put down to some process, or are too old */
} mp_cgroup;

/* Starts zeroed. */
typedef MP_VECTOR(mp_cgroup) mp_cgroups;

/* One process's. Starts zeroed. */
typedef struct {
    size_t index; /* plus 1, or 0 */
    uint64_t next_reading;
    uint64_t limit;
    uint64_t kills_survived, kills_seen;
} mp_cgroup_member;

/* Call it now and then while the process has its memory. True if the limit has changed. */
bool mp_cgroups_follow(mp_cgroups *all, mp_cgroup_member *member, uint32_t proc_id, uint64_t now);

/* For a process that was killed: how many kills its cgroup has just counted that nothing explains.
 */
uint64_t mp_cgroups_claim_kill(mp_cgroups *all, mp_cgroup_member *member);

void mp_cgroups_free(mp_cgroups *all);

#endif
