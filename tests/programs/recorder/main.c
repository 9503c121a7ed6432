/* recorder ABSOLUTE_PATH BYTES < STREAM
 *
 * The recorder of `mprun --keep`, on a capture that `mprun --output-fd` has made. So a test has the
 * very same events both whole and compacted. */
#include "lib/keeper/recorder/recorder.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static mp_files files;
    if (argc != 3 || (files.fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600)) < 0)
        return 125;
    snprintf(files.path, sizeof files.path, "%s", argv[1]);
    mp_recorder_bounds bounds = {.size = strtoull(argv[2], NULL, 10), .codec = MP_CODEC_ZLIB};
    return mp_recorder_run(STDIN_FILENO, &files, bounds, &(mp_brake){0}).error;
}
