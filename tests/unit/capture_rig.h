/* A real capture of the test's own process, with no hooks. Check gives each test a new process. */
#ifndef MP_TESTS_CAPTURE_RIG_H
#define MP_TESTS_CAPTURE_RIG_H

#include "capture/session/events.h"
#include "capture/session/lifecycle.h"
#include "lib/base/clock.h"
#include "lib/session/tails.h"
#include "tests/support/blob.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns a lane that is held. The files stay open, and their names are gone. */
static inline mp_lane *start_own_capture(uint64_t sample_interval, uint64_t minimum_lifetime)
{
    char directory[] = "/tmp/mp-unit-XXXXXX";
    static char output[64];
    static char *environment[] = {output, NULL};
    REQUIRE(mkdtemp(directory));
    snprintf(output, sizeof output, "MP_OUTPUT=%s/own.mp", directory);
    mp_capture_init(&(mp_capture_config){.environment = environment});
    mp_process.settings.sample_interval = sample_interval;
    mp_process.settings.minimum_lifetime = minimum_lifetime;
    mp_lane *lane = mp_lifecycle_take_lane();
    REQUIRE(lane);
    mp_files_remove_tail(&mp_output_files);
    REQUIRE(unlink(mp_output_files.path) == 0 && rmdir(directory) == 0);
    return lane;
}

/* The entry that the lane published last, or so many before that in the same block. */
static inline const mp_entry *published_by(const mp_lane *lane, size_t back)
{
    return &lane->block->entries[MP_BLOCK_ENTRIES - lane->room - 1 - back];
}

#endif
