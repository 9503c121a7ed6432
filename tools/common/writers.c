#include "tools/common/writers.h"

#include "lib/base/os.h"
#include "lib/tail/owner.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The pid that a process sees itself as, or 0 if it has ended. */
static uint32_t own_pid_of(uint32_t proc_id)
{
    char path[MP_PROC_PATH_MAX], status[8192];
    mp_os_read_text(mp_proc_path(path, proc_id, "status"), status, sizeof status);
    char *line = strstr(status, "\nNSpid:\t");
    if (!line || (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n")))
        return 0;
    *strchrnul(line + 1, '\n') = 0;
    return (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
}

bool writers_is_running(uint32_t proc_id)
{
    return own_pid_of(proc_id);
}

/* Another user's process shows only its command line. */
static bool runs_program(uint32_t proc_id, const mp_stream_header *header)
{
    char path[MP_PROC_PATH_MAX], name[PATH_MAX] = "";
    if (readlink(mp_proc_path(path, proc_id, "exe"), name, sizeof name - 1) > 0) {
        size_t length = strlen(header->executable);
        return strncmp(name, header->executable, length) == 0 &&
               (!name[length] || strcmp(name + length, " (deleted)") == 0);
    }
    mp_os_read_text(mp_proc_path(path, proc_id, "cmdline"), name, sizeof name);
    return header->argument_count && strcmp(name, header->arguments[0]) == 0;
}

static bool may_resume(const mp_reader *reader, uint32_t proc_id, const char *boot_id)
{
    uint32_t pid = own_pid_of(proc_id);
    for (size_t i = 0; pid && i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        mp_end_reason reason = stream->ending.reason;
        if (stream->header.pid == pid && (reason == MP_END_STOP || reason == MP_END_ROTATION) &&
            strcmp(stream->header.boot_id, boot_id) == 0 && runs_program(proc_id, &stream->header))
            return true;
    }
    return false;
}

uint32_t writers_find_resting(const mp_reader *reader)
{
    mp_owner self = mp_owner_self();
    DIR *proc = opendir("/proc");
    uint32_t found = 0;
    for (const struct dirent *entry; proc && !found && (entry = readdir(proc));) {
        uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (id && may_resume(reader, id, self.boot_id))
            found = id;
    }
    if (proc)
        closedir(proc);
    return found;
}
