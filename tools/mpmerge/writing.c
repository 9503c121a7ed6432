#include "tools/mpmerge/writing.h"

#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *scratch_directory(void)
{
    const char *directory = secure_getenv("TMPDIR");
    return directory && *directory ? directory : "/tmp";
}

static int scratch_failed(int sys_errno)
{
    cli_say("%s: cannot write a temporary file: %s; set TMPDIR to another directory",
            scratch_directory(), strerror(sys_errno));
    return EXIT_USAGE;
}

int writing_open_scratch(int *fd)
{
    char *path;
    if (asprintf(&path, "%s/mp-XXXXXX", scratch_directory()) < 0)
        return cli_out_of_memory();
    *fd = mkostemp(path, O_CLOEXEC);
    int code = *fd < 0 ? scratch_failed(errno) : EXIT_DONE;
    if (*fd >= 0)
        unlink(path);
    free(path);
    return code;
}

int writing_read_scratch(int fd, mp_reader **reader)
{
    if (inputs_new_reader(false, reader) != MP_OK)
        return cli_out_of_memory();
    lseek(fd, 0, SEEK_SET);
    if (mp_reader_add_fd(*reader, fd, "the cut") != MP_OK || mp_reader_start(*reader) != MP_OK)
        return inputs_failed(*reader);
    return EXIT_DONE;
}

int writing_end(mp_writer *writer, const mp_reader *reader, mp_status status)
{
    if (status == MP_OK)
        status = mp_writer_finish(writer);
    mp_error writing = writer ? mp_writer_error(writer) : (mp_error){.status = status};
    mp_writer_free(writer);
    if (status == MP_OK)
        return EXIT_DONE;
    if (output_errno())
        return output_failed(output_errno());
    if (status == MP_NOMEM)
        return cli_out_of_memory();
    if (writing.status == MP_OK)
        return inputs_failed(reader);
    if (writing.status == MP_IO)
        return scratch_failed(writing.sys_errno);
    cli_say("the result cannot be stored (%s); only a plain merge can copy this input",
            mp_status_name(writing.status));
    return cli_exit_code(writing.status);
}
