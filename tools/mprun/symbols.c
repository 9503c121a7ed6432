#include "tools/mprun/symbols.h"

#include "libfmt/os.h"
#include "libfmt/write/continue.h"
#include "libreport/memory_file.h"
#include "libreport/names/embed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

static const mp_allocator standard;

/* Shared, so that the modules of many workers are each read once. */
static mp_resolver *resolver;
static rights resolver_rights;

static int read_file(void *context, void *buffer, size_t size, uint64_t offset)
{
    return mp_os_read_at(*(int *)context, buffer, size, offset) == size ? 0 : EIO;
}

/* With `continuing`, the bytes are to be appended to the file. Empty on failure. */
static mp_buffer encode(int fd, bool continuing, rights least, mp_input_report *report)
{
    if (least.user != resolver_rights.user || least.group != resolver_rights.group)
        symbols_release();
    resolver_rights = least;
    mp_buffer buffer = {0};
    mp_sink sink = mp_memory_sink(&buffer);
    mp_reader *reader = NULL;
    mp_writer *writer = NULL;
    mp_status status = mp_reader_new(NULL, &reader);
    if (status == MP_OK)
        status = mp_reader_add_fd(reader, fd, "capture");
    if (reader && mp_reader_input_count(reader))
        *report = *mp_reader_input(reader, 0);
    if (status == MP_OK)
        status = mp_reader_start(reader);
    if (status == MP_OK && !resolver)
        status = mp_resolver_new(NULL, &resolver);
    if (status == MP_OK && continuing)
        status =
            mp_writer_continue(NULL, &(mp_source){read_file, &fd, report->size}, &sink, &writer);
    else if (status == MP_OK)
        status = mp_writer_new(NULL, &sink, &writer);
    if (status == MP_OK)
        status = rights_assume(least) ? mp_embed_symbols(resolver, reader, writer) : MP_IO;
    rights_resume();
    if (status != MP_OK || mp_writer_finish(writer) != MP_OK)
        MP_CLEAR(&standard, buffer);
    mp_writer_free(writer);
    mp_reader_free(reader);
    return buffer;
}

/* An exit in mid-write would leave the file torn. */
static void append_whole(const mp_files *files, mp_buffer more, uint64_t offset)
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (mp_files_write(files, more.items, more.count, offset) != 0)
        mp_files_truncate(files, offset);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

mp_error symbols_append(const outcome *file, uint64_t max_size)
{
    mp_files files = {.fd = distrust_open(file->path, file->identity, O_RDWR),
                      .identity = file->identity};
    mp_input_report report = {
        .verdict = {.status = MP_IO, .sys_errno = files.fd < 0 ? errno : ENOENT}};
    if (mp_file_is(files.fd, file->identity)) {
        mp_buffer more = encode(files.fd, true, file->rights, &report);
        bool fits = !max_size || report.size + more.count <= max_size;
        if (more.count > MP_SEAL_RECORD_SIZE && fits)
            append_whole(&files, more, report.size);
        MP_CLEAR(&standard, more);
    }
    mp_os_close(files.fd);
    return report.verdict;
}

mp_buffer symbols_as_capture(int fd, rights least)
{
    lseek(fd, 0, SEEK_SET);
    return encode(fd, false, least, &(mp_input_report){0});
}

void symbols_release(void)
{
    mp_resolver_free(resolver);
    resolver = NULL;
}
