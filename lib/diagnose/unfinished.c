/* Names why a file has no seal at its end. The bytes seldom tell, so this also looks at the tail,
 * the process and the disk. */
#include "lib/base/os.h"
#include "lib/base/text.h"
#include "lib/diagnose/damage.h"
#include "lib/diagnose/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Whether some line of a file of /proc holds the text. */
static bool proc_file_has(const char *path, const char *text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = false;
    for (char line[PATH_MAX]; !found && fgets(line, sizeof line, file);)
        found = strstr(line, text) != NULL;
    fclose(file);
    return found;
}

/* The pid of a process of the capture that is still being profiled on this machine, or 0. */
static uint32_t running_writer(const mp_checkup *check)
{
    for (size_t i = 0; i < mp_reader_stream_count(check->reader); i++) {
        const mp_stream *stream = mp_reader_stream(check->reader, i);
        char maps[MP_PROC_PATH_MAX];
        if (stream->ending.reason == MP_END_CUT && stream->header.boot_id[0] &&
            proc_file_has("/proc/sys/kernel/random/boot_id", stream->header.boot_id) &&
            proc_file_has(mp_proc_path(maps, mp_proc_id(stream->header.pid), "maps"),
                          "libmpcapture"))
            return stream->header.pid;
    }
    return 0;
}

static bool has_grown(const mp_checkup *check)
{
    struct stat file;
    return !check->evidence->wrapper && stat(check->name, &file) == 0 && S_ISREG(file.st_mode) &&
           (uint64_t)file.st_size > check->input->size;
}

static bool disk_is_full(const mp_checkup *check)
{
    struct statvfs disk;
    return statvfs(check->name, &disk) == 0 && disk.f_blocks && !disk.f_bavail &&
           !(disk.f_flag & ST_RDONLY);
}

static void add_being_written(mp_checkup *check, bool certain, uint32_t pid)
{
    mp_check_finding *found = mp_checkup_add(check);
    if (pid)
        mp_finding_set(found, "being-written", certain, "process %" PRIu32 " is still writing it",
                       pid);
    else
        mp_finding_set(found, "being-written", certain, "it is still being written: it just grew");
    mp_finding_advise(found,
                      "wait for the end, or use it now: every tool reads what is there so far");
    check->repair_helps = check->verdict.status == MP_CORRUPT;
}

static void add_cut(mp_checkup *check, bool certain, const char *message)
{
    mp_check_finding *found = mp_checkup_add(check);
    mp_finding_set(found, "cut", certain, "%s", message);
    mp_finding_advise(found, "copy it again once its writer has ended, and compare the sizes");
}

static void add_disk_full(mp_checkup *check)
{
    mp_check_finding *found = mp_checkup_add(check);
    mp_finding_set(found, "disk-full", false, "%s",
                   disk_is_full(check) ? "the disk filled up: it has no space left now"
                                       : "a disk filled up, or the file reached a size limit");
    mp_finding_advise(found, "look at df and ulimit -f where it was written");
}

static void explain_orphan(mp_checkup *check)
{
    const mp_found_tail *tail = &check->tail;
    char who[32];
    snprintf(who, sizeof who, "process %" PRIu32, tail->facts.pid);
    if (tail->facts.write_errno) {
        mp_explain_write_error(check, who, "", tail->facts.write_errno);
        return;
    }
    uint64_t news = 0;
    bool counted = mp_tail_count_new_events(check->reader, tail, &news).status == MP_OK;
    mp_check_finding *found = mp_checkup_add(check);
    bool none = counted && !news;
    mp_finding_set(found, "killed", true, "%s was killed, or crashed, and left %s in %s", who,
                   none      ? "no more events"
                   : counted ? mp_contents_events(news).text
                             : "events",
                   tail->path);
    mp_finding_advise(found, "to %s, run: mprepair %s -o fixed.bin",
                      none ? "finish the file" : "get them back",
                      mp_command_word_of(check->name).text);
    check->repair_helps = false;
}

/* Their output gets its name only when it is whole. Any other writer may have died half-way. */
static bool writes_whole_files(const char *writer)
{
    static const char *const tools[] = {"mpmerge ", "mprepair ", "mpimport "};
    for (size_t i = 0; i < sizeof tools / sizeof *tools; i++)
        if (strncmp(writer, tools[i], strlen(tools[i])) == 0)
            return true;
    return false;
}

static void explain_from_bytes(mp_checkup *check, bool torn)
{
    const mp_evidence *evidence = check->evidence;
    uint32_t pid = running_writer(check);
    if (pid) {
        add_cut(check, false, "it is a copy, taken while its process was running, as it still is");
        add_being_written(check, false, pid);
    } else if (evidence->wrapper_status == MP_TRUNCATED) {
        add_cut(check, true, "the compressed file was cut short");
    } else if (writes_whole_files(evidence->writer)) {
        add_cut(check, true, "it was cut short after it was written, as by a broken transfer");
    } else {
        add_cut(check, false,
                "it was copied while it was being written, or the copy was cut short");
        mp_check_finding *found = mp_checkup_add(check);
        mp_finding_set(found, "killed", false,
                       "its process was killed, with no mprun to finish it");
        mp_finding_advise(
            found, "put the original's .tail files, one of them hidden, beside it for mprepair");
        if (torn || disk_is_full(check))
            add_disk_full(check);
    }
}

static void explain_empty(mp_checkup *check)
{
    mp_check_finding *found = mp_checkup_add(check);
    mp_finding_set(found, "empty", true, "it is empty");
    mp_finding_advise(found, "%s",
                      disk_is_full(check) ? "its disk is full, so free some space and try again"
                                          : "its writer may not have begun, or a copy failed");
}

/* The last damage, if it reaches the end of the file and only makes it unfinished. */
static const mp_damage *torn_end(const mp_evidence *evidence)
{
    if (!evidence->damage_count || evidence->damage_count > MP_DAMAGE_LISTED)
        return NULL;
    const mp_damage *last = &evidence->damage[evidence->damage_count - 1];
    return mp_rule_error(last->rule, 0).status == MP_TRUNCATED ? last : NULL;
}

/* Zeros that stop short of the record's end leave it merely torn, and could be its own. */
static bool is_torn_in_zeros(mp_checkup *check, const mp_damage *end)
{
    uint8_t last[HOLE_SIZE];
    return end->length >= MP_HEADER_SIZE + sizeof last &&
           mp_reader_read_bytes(check->reader, 0, last, sizeof last,
                                end->offset + end->length - sizeof last) == MP_OK &&
           memcmp(last, (uint8_t[sizeof last]){0}, sizeof last) == 0;
}

void mp_explain_unfinished(mp_checkup *check)
{
    const mp_damage *end = torn_end(check->evidence);
    bool zeros = end && end->rule == MP_RULE_FILE_ZEROS;
    if (zeros || (end && is_torn_in_zeros(check, end))) {
        mp_check_finding *found = mp_checkup_add(check);
        mp_finding_set(
            found, "zeros", zeros,
            "it ends in zeros: the machine went down before the data reached the disk, or "
            "a download that reserved the space broke off");
        mp_finding_advise(found, "if this is a copy, copy it again");
    }
    if (check->tail.state == TAIL_ORPHANED)
        explain_orphan(check);
    else if (check->tail.state == TAIL_LIVE)
        add_being_written(check, true, check->tail.facts.pid);
    else if (has_grown(check))
        add_being_written(check, true, running_writer(check));
    else if (!check->input->size && !check->evidence->wrapper_status)
        explain_empty(check);
    else if (!zeros && (end || check->verdict.status == MP_TRUNCATED) &&
             !mp_checkup_has(check, "bad-wrapper"))
        explain_from_bytes(check, end != NULL);
}
