#include "tools/common/siblings.h"

#include "libsession/naming.h"

#include <dirent.h>
#include <mp/reader.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

void siblings_visit(const char *path, void (*visit)(void *context, const char *sibling),
                    void *context)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *extension = mp_extension(path);
    size_t stem = (size_t)(extension - name);
    char sibling[PATH_MAX + NAME_MAX + 1];
    if (name - path >= PATH_MAX)
        return;
    snprintf(sibling, sizeof sibling, "%.*s", (int)(name - path), path);
    DIR *directory = opendir(slash ? sibling : ".");
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, name, stem) != 0 || entry->d_name[stem] != '.')
            continue;
        const char *number = entry->d_name + stem + 1;
        size_t digits = strspn(number, "0123456789-");
        snprintf(sibling + (name - path), NAME_MAX + 1, "%s", entry->d_name);
        if (digits && strcmp(number + digits, extension) == 0)
            visit(context, sibling);
    }
    closedir(directory);
}

uint64_t siblings_origin(const char *path)
{
    struct stat status;
    mp_reader *reader;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        mp_reader_new(&(mp_reader_options){.use_index = true}, &reader) != MP_OK)
        return 0;
    uint64_t origin = 0;
    if (mp_reader_add_path(reader, path) == MP_OK && mp_reader_start(reader) == MP_OK &&
        mp_reader_stream_count(reader))
        origin = mp_reader_origin(reader);
    mp_reader_free(reader);
    return origin;
}
