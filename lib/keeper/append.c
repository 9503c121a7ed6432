#include "lib/keeper/append.h"

#include "lib/base/os.h"
#include "lib/keeper/untrusted.h"
#include "libfmt/continue.h"
#include "libfmt/input/appending.h"
#include "libfmt/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { SMALL_FILE = 64 << 10 };

static int read_file(void *context, void *buffer, size_t size, uint64_t offset)
{
    return mp_os_read_at(*(int *)context, buffer, size, offset) == size ? 0 : EIO;
}

mp_source mp_descriptor_source(int *fd)
{
    struct stat facts;
    return (mp_source){read_file, fd, fstat(*fd, &facts) == 0 ? (uint64_t)facts.st_size : 0};
}

/* The file as it is now. Readers take a record at a time, so a small one is copied first. */
static mp_source quick_source(int *fd, mp_buffer *copy)
{
    mp_source file = mp_descriptor_source(fd);
    if (!file.size || file.size > SMALL_FILE || !MP_RESERVE(NULL, *copy, (size_t)file.size))
        return file;
    copy->count = mp_os_read_at(*fd, copy->items, (size_t)file.size, 0);
    return copy->count == file.size ? mp_memory_source(copy->items, copy->count) : file;
}

/* With `continuing`, the bytes are to be appended to the file. Empty on failure. */
static mp_buffer encode(int fd, bool continuing, const mp_addition *more, mp_input_report *report)
{
    mp_buffer buffer = {0}, copy = {0};
    mp_sink sink = mp_memory_sink(&buffer);
    mp_source file = quick_source(&fd, &copy);
    mp_reader *reader = NULL;
    mp_writer *writer = NULL;
    mp_status status =
        mp_reader_new(&(mp_reader_options){.use_index = more->only_headers}, &reader);
    if (status == MP_OK)
        status = file.read == read_file ? mp_reader_add_fd(reader, fd, "capture")
                                        : mp_reader_add_source(reader, &file, "capture");
    if (reader && mp_reader_input_count(reader))
        *report = *mp_reader_input(reader, 0);
    file.size = report->size;
    if (status == MP_OK)
        status = mp_reader_start(reader);
    if (status == MP_OK && continuing)
        status = mp_writer_continue(NULL, &file, &sink, &writer);
    else if (status == MP_OK)
        status = mp_writer_new(NULL, &sink, &writer);
    if (status == MP_OK)
        status =
            mp_rights_assume(more->rights) ? more->write(more->context, reader, writer) : MP_IO;
    mp_rights_resume();
    if (status != MP_OK || mp_writer_finish(writer) != MP_OK)
        MP_CLEAR(NULL, buffer);
    mp_writer_free(writer);
    mp_reader_free(reader);
    MP_CLEAR(NULL, copy);
    return buffer;
}

/* An exit in mid-write would leave the file torn. */
static void append_whole(const mp_files *files, mp_buffer more, uint64_t offset)
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    mp_set_appending(files->fd, true);
    if (mp_files_write(files, more.items, more.count, offset) != 0)
        mp_files_truncate(files, offset);
    mp_set_appending(files->fd, false);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static mp_files open_outcome(const mp_outcome *file)
{
    return (mp_files){.fd = mp_open_if_same_file(file->path, file->identity, O_RDWR),
                      .identity = file->identity};
}

static void append_parity(mp_files *files, const mp_settings *settings)
{
    mp_buffer bytes = {0}, copy = {0};
    mp_sink sink = mp_memory_sink(&bytes);
    mp_source source = quick_source(&files->fd, &copy);
    mp_writer *writer;
    if (mp_writer_continue(&(mp_writer_options){.parity = settings->parity}, &source, &sink,
                           &writer) == MP_OK &&
        mp_writer_finish(writer) == MP_OK &&
        (!settings->max_size || source.size + bytes.count <= settings->max_size))
        append_whole(files, bytes, source.size);
    mp_writer_free(writer);
    MP_CLEAR(NULL, bytes);
    MP_CLEAR(NULL, copy);
}

mp_error mp_append_to_file(const mp_outcome *file, const mp_addition *more,
                           const mp_settings *settings)
{
    uint64_t max_size = mp_settings_room(settings);
    mp_files files = open_outcome(file);
    mp_input_report report = {
        .verdict = {.status = MP_IO, .sys_errno = files.fd < 0 ? errno : ENOENT}};
    if (mp_file_is(files.fd, file->identity)) {
        /* mprun and a detached keeper may both have something to add. */
        flock(files.fd, LOCK_EX);
        mp_buffer bytes = encode(files.fd, true, more, &report);
        bool fits = !max_size || report.size + bytes.count <= max_size;
        if (bytes.count > MP_SEAL_RECORD_SIZE && fits)
            append_whole(&files, bytes, report.size);
        MP_CLEAR(NULL, bytes);
        mp_status verdict = report.verdict.status;
        if (more->is_last && settings->parity && (verdict == MP_OK || verdict == MP_NOMEM))
            append_parity(&files, settings);
    }
    mp_os_close(files.fd);
    return report.verdict;
}

mp_buffer mp_append_as_capture(int fd, const mp_addition *more)
{
    lseek(fd, 0, SEEK_SET);
    return encode(fd, false, more, &(mp_input_report){0});
}
