/* The calls that a process makes to load the preload library and to call its entry point.
 *
 * The process creates a file in memory, and both sides map it. That carries the list of calls, and
 * the library too if the process could not read ours. The last calls close and unmap it. */
#ifndef MP_KEEPER_ATTACH_JOB_H
#define MP_KEEPER_ATTACH_JOB_H

#include "lib/keeper/attach/borrow.h"
#include "lib/keeper/attach/layout.h"

#include <mp/attach.h>

typedef struct mp_job_page mp_job_page;

typedef struct {
    const mp_layout *layout;
    const char *library;
    mp_attach_request request;
    char *const *variables;
    bool hands_library_over; /* or else the process opens it by its path */

    /* Addresses in the process. `entry` is 0 unless it has the library. */
    uint64_t stub, entry;
    uint64_t errno_location, open, find, complain, print, start_thread, own_thread, detach_thread;

    void *image; /* the library's file, if it is to be handed over */
    size_t file_size, image_size;
    mp_job_page *page;
} mp_job;

/* Give it a job with its first five members set. It only reads the process, and returns what is
 * lacking, or NULL. mp_job_free must follow. */
const char *mp_job_plan(mp_job *job);

/* For a thread at a safe point, which may be released afterwards. Returns 0 or an errno. */
int mp_job_start(mp_job *job, mp_borrowed_thread *thread);

/* Waits a moment if it is not. */
bool mp_job_is_done(const mp_job *job);

/* Leaves out the call of the entry point, unless that has begun. */
void mp_job_cancel(mp_job *job);

/* Returns the loader's complaint, or else NULL and what the entry point returned. */
const char *mp_job_result(const mp_job *job, mp_attach_result *result);

void mp_job_free(mp_job *job);

#endif
