#include "capture/session/forking.h"

#include "capture/base/descriptors.h"
#include "capture/record/caveats.h"
#include "capture/record/culling.h"
#include "capture/record/resident.h"
#include "capture/session/children.h"
#include "capture/session/lifecycle.h"
#include "capture/session/stream.h"
#include "capture/session/visits.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic uint32_t last_token;

void mp_before_fork(void)
{
    mp_thread.fork_stream = 0;
    mp_visit visit;
    bool recording = mp_visit_begin(&visit, false);
    /* Pages stay shared into later windows. */
    mp_resident_note_fork(recording ? visit.lane : NULL);
    if (recording) {
        /* The child can only inherit blocks that are in the stream. */
        mp_culling_release_all(visit.lane);
        if (!mp_output_is_kept())
            mp_stream_check_rights(visit.lane);
        uint32_t token = atomic_fetch_add(&last_token, 1) + 1;
        mp_lane_publish(visit.lane,
                        (mp_entry){.label = mp_own_label(MP_EVENT_FORK, 0), .extra = token});
        mp_thread.fork_stream = mp_output_drain.constants.stream_id;
        mp_thread.fork_token = token;
    }
    mp_visit_end(&visit);
    mp_children_expect();
    mp_thread.forking = true;
    mp_descriptors_lend();
}

void mp_after_fork_in_parent(void)
{
    mp_descriptors_take_back();
    mp_thread.forking = false;
    /* daemon ends the parent with an _exit that no hook sees. */
    if (mp_thread.daemonising)
        mp_record_exit(0);
}

void mp_after_fork_in_child(void)
{
    int error = errno;
    uint32_t pid = (uint32_t)getpid();
    mp_thread.daemonising = false;
    /* An earlier handler may have allocated, and so have set the child up. */
    if (mp_host.pid != pid) {
        memset(&mp_host, 0,
               offsetof(mp_host_state, descriptor_users) + sizeof mp_host.descriptor_users);
        mp_host.pid = pid;
    }
    if (mp_busy_now() == MP_IDLE) {
        mp_lifecycle_prepare();
    } else if (mp_output_tail && mp_mode_now() == MP_MODE_UNSET) {
        /* A signal handler forked in mid-event, and will return to finish it. */
        syscall(SYS_mmap, mp_output_tail, sizeof(mp_tail), PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0L);
    }
    errno = error;
}

void mp_forking_install(void)
{
    pthread_atfork(mp_before_fork, mp_after_fork_in_parent, mp_after_fork_in_child);
}
