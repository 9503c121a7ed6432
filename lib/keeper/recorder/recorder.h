/* The flight recorder: a process of the keeper's that takes the run as one stream, and keeps it in
 * one file of bounded size. When the file has grown large or old, a thread compacts its older part
 * into a second file, copies the rest, and renames that over the first. Another thread goes on
 * appending meanwhile, so the program never waits for a compaction, and the name always leads to a
 * capture. */
#ifndef MP_KEEPER_RECORDER_RECORDER_H
#define MP_KEEPER_RECORDER_RECORDER_H

#include "lib/keeper/recorder/brake.h"
#include "lib/session/files.h"

typedef struct {
    uint64_t size, time; /* 0 for no bound of that kind */
    mp_codec codec;
} mp_recorder_bounds;

typedef struct {
    mp_file_identity identity; /* of the file as it was left */
    int error;                 /* if it lacks the end of the run */
} mp_recorder_result;

/* Reads records from `input` until that ends, and seals the file. It is all that its process does.
 */
mp_recorder_result mp_recorder_run(int input, const mp_files *files, mp_recorder_bounds bounds,
                                   mp_brake *brake);

#endif
