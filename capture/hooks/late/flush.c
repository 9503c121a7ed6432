/* What a program needs in order to cut a part out of its own capture. */
#include <mp/attach.h>

#include "capture/base/output.h"
#include "capture/hooks/hooks.h"
#include "capture/session/visits.h"
#include "lib/session/naming.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

int mp_capture_flush(char *path, size_t size)
{
    mp_real_resolve();
    mp_open_stream_if_due();
    mp_visit visit;
    /* A child that has outlived a window would not learn of its end until its next timer. */
    bool is_recorded = mp_visit_begin(&visit, false) && !mp_run_is_abandoned();
    if (size)
        *path = 0;
    if (is_recorded) {
        mp_output_drain_all();
        if (!mp_process.run.streamed && strlen(mp_output_files.path) < size)
            stpcpy(path, mp_output_files.path);
    }
    mp_visit_end(&visit);
    return is_recorded;
}

void mp_capture_expand(const char *name, char *path, size_t size)
{
    char pinned[PATH_MAX], expanded[PATH_MAX];
    const mp_name_facts facts = {mp_process.run.origin, (uint32_t)getpid(),
                                 mp_process.rank_plus_one};
    if (mp_template_pin(pinned, name, program_invocation_name, facts.pid) &&
        mp_capture_name(expanded, pinned, &facts, 0) && strlen(expanded) < size)
        stpcpy(path, expanded);
    else if (size)
        *path = 0;
}
