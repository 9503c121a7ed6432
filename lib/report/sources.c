#include "lib/report/sources.h"

#include "lib/base/paths.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LARGEST_SOURCE = 16 << 20, TAB_WIDTH = 4 };

mp_source_rules mp_source_rules_of(const mp_reader *reader, const char *sysroot)
{
    struct utsname machine;
    bool is_here = uname(&machine) == 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream_header *header = &mp_reader_stream(reader, i)->header;
        if (header->flags & MP_STREAM_REDACTED)
            return (mp_source_rules){0};
        is_here = is_here && strcmp(header->host, machine.nodename) == 0;
    }
    /* Another machine can have another version of a file at the same path. */
    return (mp_source_rules){sysroot ? sysroot : is_here ? "" : NULL, mp_reader_origin(reader)};
}

static bool is_named_like_source(const char *path)
{
    static const char *const endings[] = {
        "c",   "h",   "cc",  "cpp", "cxx", "c++", "hh",  "hpp", "hxx", "h++", "tcc", "inc", "inl",
        "ipp", "cu",  "cuh", "m",   "mm",  "s",   "y",   "l",   "rs",  "go",  "zig", "d",   "swift",
        "f",   "f90", "f95", "f03", "py",  "pyx", "pxi", "js",  "mjs", "cjs", "ts",  "java"};
    const char *dot = strrchr(mp_base_name(path), '.');
    for (size_t i = 0; dot && i < sizeof endings / sizeof *endings; i++)
        if (strcasecmp(dot + 1, endings[i]) == 0)
            return true;
    return !dot && strstr(path, "/include/c++/") && !strstr(path, "/c++/../");
}

static uint64_t nanoseconds(struct timespec time)
{
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool stat_under(const char *root, const char *name, char path[PATH_MAX], struct stat *facts)
{
    return *name == '/' && snprintf(path, PATH_MAX, "%s%s", root, name) < PATH_MAX &&
           stat(path, facts) == 0 && S_ISREG(facts->st_mode);
}

static bool is_unchanged(mp_source_rules rules, const struct stat *file, const char *module)
{
    uint64_t written = nanoseconds(file->st_mtim);
    /* A file that was moved into place keeps the time of its writing. But so does a sysroot's. */
    if (written > rules.began || (!*rules.root && nanoseconds(file->st_ctim) > rules.began))
        return false;
    char path[PATH_MAX];
    struct stat built;
    return !stat_under(rules.root, module, path, &built) || written <= nanoseconds(built.st_mtim);
}

mp_status mp_source_open(mp_source_file *source, mp_source_rules rules, const mp_named_frame *frame)
{
    *source = (mp_source_file){0};
    char path[PATH_MAX];
    struct stat file;
    bool is_source = is_named_like_source(frame->file);
    if (!rules.root || !frame->line || (!is_source && frame->kind != MP_FRAME_PYTHON) ||
        !stat_under(rules.root, frame->file, path, &file) || file.st_size > LARGEST_SOURCE ||
        !is_unchanged(rules, &file, frame->module))
        return MP_END;
    if (!(source->text = calloc((size_t)file.st_size + 1, 1)))
        return MP_NOMEM;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return MP_END;
    bool is_whole = read(fd, source->text, (size_t)file.st_size) == file.st_size;
    close(fd);
    if (!is_whole || (!is_source && strncmp(source->text, "#!", 2) != 0))
        return MP_END;
    source->size = (size_t)file.st_size;
    return MP_OK;
}

void mp_source_close(mp_source_file *source)
{
    free(source->text);
    *source = (mp_source_file){0};
}

static void copy_line(const char *from, char line[MP_SOURCE_LINE_SIZE])
{
    static const char dots[] = "...";
    size_t length = 0;
    for (; *from && *from != '\n' && *from != '\r'; from++) {
        /* It is cut between characters, unless the bytes are no UTF-8. */
        size_t room = MP_SOURCE_LINE_SIZE - sizeof dots - length;
        if (room <= ((*from & 0xc0) == 0x80 ? TAB_WIDTH : 2 * TAB_WIDTH)) {
            memcpy(line + length, dots, sizeof dots);
            return;
        }
        do
            line[length++] = (char)(*from == '\t' ? ' ' : *from);
        while (*from == '\t' && length % TAB_WIDTH);
    }
    while (length && line[length - 1] == ' ')
        length--;
    line[length] = 0;
}

bool mp_source_line(mp_source_file *source, uint32_t number, char line[MP_SOURCE_LINE_SIZE])
{
    for (; source->passed + 1 < number && source->offset < source->size; source->passed++) {
        const char *end =
            memchr(source->text + source->offset, '\n', source->size - source->offset);
        source->offset = end ? (size_t)(end - source->text) + 1 : source->size;
    }
    if (source->offset == source->size)
        return false;
    copy_line(source->text + source->offset, line);
    return true;
}
