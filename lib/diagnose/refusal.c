#include "lib/diagnose/refusal.h"

#include "lib/tail/recover.h"
#include "libfmt/evidence.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SIGN(offset, bytes, meaning)              \
    {                                             \
        offset, bytes, sizeof(bytes) - 1, meaning \
    }

/* What becomes of the signature. No sign is one flipped bit away from a true start. */
static const struct {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *meaning;
} text_signs[] = {
    SIGN(0, "\x89MPF\r\r\n\x1a\r\n", "each LF became CR LF"), /* this one can be undone */
    SIGN(0, "\x89MPF\r\n\x1a\r\n", "each lone LF became CR LF"),
    SIGN(0, "\x89MPF\n\x1a\n", "each CR LF became LF"),
    SIGN(0, "\x89MPF\n\n\x1a\n", "each CR became LF"),
    SIGN(0, "\x89MPF\r\r\x1a\r", "each LF became CR"),
    SIGN(0, "\x89MPF\r\x1a\r", "each line end became CR"),
    SIGN(0, "\x09MPF\r\n\x1a\n\x0f", "each byte lost its top bit"),
    SIGN(0, "\xef\xbf\xbdMPF", "bytes that are not UTF-8 were replaced"),
    SIGN(0, "?MPF\r\n\x1a\n?", "bytes that are not ASCII were replaced"),
    SIGN(0, "\xc2\x89MPF", "it was recoded as UTF-8"),
    SIGN(0, "\xe2\x80\xb0MPF", "it was recoded as UTF-8"),
    SIGN(4, "M\0P\0F\0", "it was recoded as UTF-16, as by > in Windows PowerShell"),
};

bool mp_refusal_explain_text_mode(mp_reader *reader, size_t input, mp_check_finding *found)
{
    const mp_input_report *report = mp_reader_input(reader, input);
    uint8_t start[10];
    if (report->size < sizeof start ||
        mp_reader_read_bytes(reader, input, start, sizeof start, 0) != MP_OK)
        return false;
    for (size_t i = 0; i < sizeof text_signs / sizeof *text_signs; i++) {
        if (memcmp(start + text_signs[i].offset, text_signs[i].bytes, text_signs[i].size) != 0)
            continue;
        mp_finding_set(found, "text-mode", true, "it was transferred as text: %s",
                       text_signs[i].meaning);
        if (i == 0 && !mp_reader_evidence(reader, input)->wrapper)
            mp_finding_advise(found,
                              "copy it again in binary mode (no -t for ssh or docker), or run: "
                              "perl -pe 's/\\r\\n/\\n/' <%s >fixed.bin",
                              mp_command_word_of(report->name).text);
        else
            mp_finding_advise(found, "copy it again in binary mode, as scp and rsync do");
        return true;
    }
    return false;
}

static void explain_tail(const char *name, mp_check_finding *found)
{
    char capture[PATH_MAX] = "FILE";
    size_t length = strlen(name), suffix = strlen(MP_TAIL_SUFFIX);
    if (length > suffix && strcmp(name + length - suffix, MP_TAIL_SUFFIX) == 0)
        snprintf(capture, sizeof capture, "%.*s", (int)(length - suffix), name);
    mp_finding_set(found, "tail", true, "it is the tail that holds a capture's latest events");
    mp_finding_advise(found, "to fold it in, run: mprepair %s -o fixed.bin",
                      mp_command_word_of(capture).text);
}

static void explain_profile(const char *tool, const char *reader_command, mp_check_finding *found)
{
    mp_finding_set(found, "other-tool", true, "it was written by %s", tool);
    mp_finding_advise(found, "read it with %s, or capture the program with mprun", reader_command);
}

static void explain_importable(const char *tool, const char *name, mp_check_finding *found)
{
    mp_finding_set(found, "other-tool", true, "it was written by %s", tool);
    mp_finding_advise(found, "to convert it, run: mpimport %s -o imported.bin",
                      mp_command_word_of(name).text);
}

static void explain_packing(const char *how, const char *command, const char *name,
                            mp_check_finding *found)
{
    mp_finding_set(found, "packed", true, "it is %s", how);
    mp_finding_advise(found, "to unpack it, run: %s -dc <%s >unpacked.bin", command,
                      mp_command_word_of(name).text);
}

static void explain_archive(const char *kind, const char *command, const char *name,
                            mp_check_finding *found)
{
    mp_finding_set(found, "packed", true, "it is a %s archive", kind);
    mp_finding_advise(found, "to unpack it, run: %s %s", command, mp_command_word_of(name).text);
}

static void explain_foreign(const char *name, const mp_evidence *evidence, mp_check_finding *found)
{
    switch (evidence->foreign) {
    case MP_FOREIGN_MEMRAY:
        explain_importable("memray", name, found);
        break;
    case MP_FOREIGN_HEAPTRACK:
        explain_importable("heaptrack", name, found);
        break;
    case MP_FOREIGN_MASSIF:
        explain_profile("Valgrind's massif", "ms_print", found);
        break;
    case MP_FOREIGN_PERF:
        explain_profile("perf", "perf report", found);
        break;
    case MP_FOREIGN_XZ:
        explain_packing("compressed with xz", "xz", name, found);
        break;
    case MP_FOREIGN_BZIP2:
        explain_packing("compressed with bzip2", "bzip2", name, found);
        break;
    case MP_FOREIGN_PACKED_TWICE:
        explain_packing("compressed twice", mp_wrapper_name(evidence->wrapper), name, found);
        break;
    case MP_FOREIGN_ZIP:
        explain_archive("zip", "unzip", name, found);
        break;
    case MP_FOREIGN_TAR:
        explain_archive("tar", "tar -xf", name, found);
        break;
    case MP_FOREIGN_TAIL:
        explain_tail(name, found);
        break;
    case MP_FOREIGN_ELF:
        mp_finding_set(found, "not-capture", true, "it is a program, a library or a core dump");
        mp_finding_advise(found, "to profile a program, run: mprun -- PROGRAM");
        break;
    case MP_FOREIGN_NONE:
        mp_finding_set(found, "not-capture", true, "it has no signature, and no record anywhere");
        mp_finding_advise(found, "name a file that mprun wrote");
        break;
    }
}

static void explain_unsupported(mp_error error, const mp_evidence *evidence,
                                mp_check_finding *found)
{
    const char *writer = evidence->writer[0] ? evidence->writer : "an unknown program";
    if (evidence->version != MP_FORMAT_VERSION) {
        mp_finding_set(found, "newer-format", true,
                       "%s wrote it in format version %u, and mp " MP_VERSION " reads version %d",
                       writer, evidence->version, MP_FORMAT_VERSION);
    } else {
        const char *feature = strcmp(error.rule, "record.codec") == 0   ? "codec"
                              : strcmp(error.rule, "record.flags") == 0 ? "record flag"
                              : strcmp(error.rule, "record.type") == 0  ? "kind of record"
                                                                        : "kind of event";
        mp_finding_set(found, "newer-format", true,
                       "%s used a %s at offset %" PRIu64 " that mp " MP_VERSION " does not know",
                       writer, feature, error.offset);
    }
    mp_finding_advise(found, "read it with the tools of the release that wrote it, or newer ones");
}

/* Pipes and compressed files are read through a temporary file, and the error may be that one's. */
static bool was_spooled(const char *name, const mp_evidence *evidence)
{
    struct stat file;
    return evidence->wrapper || strcmp(name, STANDARD_INPUT_NAME) == 0 ||
           (stat(name, &file) == 0 && S_ISFIFO(file.st_mode));
}

static void explain_io(const char *name, int error, const mp_evidence *evidence,
                       mp_check_finding *found)
{
    if (error == ESTALE) {
        mp_finding_set(found, "unreadable", true, "it was replaced or changed while it was read");
        mp_finding_advise(found, "try again, or work on a copy");
        return;
    }
    mp_finding_set(found, "unreadable", true, "%s", strerror(error));
    if (error == EISDIR)
        mp_finding_advise(found, "name the captures in it");
    else if (error != EIO && error != EBADF && was_spooled(name, evidence))
        mp_finding_advise(found, "it needs a temporary copy, so set TMPDIR to a place with room");
}

void mp_refusal_explain(mp_reader *reader, size_t input, mp_error error, mp_check_finding *found)
{
    const char *name = mp_reader_input(reader, input)->name;
    const mp_evidence *evidence = mp_reader_evidence(reader, input);
    if (error.status == MP_UNSUPPORTED) {
        explain_unsupported(error, evidence, found);
    } else if (error.status == MP_LIMIT) {
        mp_finding_set(found, "past-limit", true,
                       "the record at offset %" PRIu64 " claims over 1 MiB or 65,536 events",
                       error.offset);
        mp_finding_advise(found, "no correct writer does that, so report it to the maker of %s",
                          evidence->writer[0] ? evidence->writer : "the file");
    } else if (error.status != MP_NOT_CAPTURE) {
        explain_io(name, error.sys_errno, evidence, found);
    } else if (evidence->foreign || !mp_refusal_explain_text_mode(reader, input, found)) {
        explain_foreign(name, evidence, found);
    }
}
