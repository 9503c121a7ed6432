#include "tools/mprepair/head_start.h"

#include "tools/common/output.h"
#include "tools/common/progress.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALLEST_FILE = 8 << 20 };

bool head_start_pays(const char *input)
{
    struct stat file;
    return output_can_be_redone() && stat(input, &file) == 0 && file.st_size >= SMALLEST_FILE;
}

/* Decoding can only take records away. */
static uint64_t count_records(const mp_reader *reader)
{
    uint64_t records = 0;
    for (size_t i = 0; i < mp_reader_input_count(reader); i++)
        records += mp_reader_input(reader, i)->records;
    return records;
}

head_start head_start_begin(mp_reader *reader, const mp_writer_options *options)
{
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, the child's status is lost */
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return (head_start){child > 0 ? child : 0, count_records(reader)};
    progress_end();
    mp_sink sink = output_sink();
    _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent ||
          mp_merge(reader, options, &sink) != MP_OK || !output_flush());
}

bool head_start_end(head_start *start, const mp_reader *reader)
{
    if (!start->child)
        return false;
    bool is_right = reader && count_records(reader) == start->records;
    if (!is_right)
        kill(start->child, SIGKILL);
    int status = -1;
    while (waitpid(start->child, &status, 0) < 0 && errno == EINTR)
        ;
    start->child = 0;
    output_take_over(is_right && status == 0);
    return is_right && status == 0;
}
