#include "lib/diagnose/siblings.h"

#include "lib/base/hash.h"
#include "lib/base/map.h"
#include "lib/session/naming.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

void mp_siblings_visit(const char *path, void (*visit)(void *context, const char *sibling),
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

/* NULL if the file is no capture, or has no stream yet. */
static mp_reader *open_sibling(const char *path)
{
    struct stat status;
    mp_reader *reader;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        mp_reader_new(&(mp_reader_options){.use_index = true}, &reader) != MP_OK)
        return NULL;
    if (mp_reader_add_path(reader, path) == MP_OK && mp_reader_start(reader) == MP_OK &&
        mp_reader_stream_count(reader))
        return reader;
    mp_reader_free(reader);
    return NULL;
}

uint64_t mp_siblings_origin(const char *path)
{
    mp_reader *reader = open_sibling(path);
    uint64_t origin = reader ? mp_reader_origin(reader) : 0;
    mp_reader_free(reader);
    return origin;
}

typedef struct {
    uint64_t origin;
    mp_map named; /* by the hash of a file's last name */
    mp_roster *found;
    bool failed;
} unnamed_search;

static uint64_t name_key(const char *path)
{
    return mp_hash(basename(path), strlen(basename(path)));
}

static bool is_as_recorded(const mp_stream *stream)
{
    return !(stream->header.flags & (MP_STREAM_EXCERPT | MP_STREAM_REDACTED));
}

static void list_if_unnamed(void *context, const char *path)
{
    unnamed_search *search = context;
    bool named = mp_map_find(&search->named, name_key(path)) != MP_NOWHERE;
    mp_reader *reader = named ? NULL : open_sibling(path);
    for (size_t i = 0; reader && i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        mp_member member = {stream->header.id, stream->first_time, stream->ending.time,
                            stream->header.pid, path};
        if (stream->header.origin == search->origin && is_as_recorded(stream))
            search->failed |= !mp_roster_add_member(search->found, member);
    }
    mp_reader_free(reader);
}

bool mp_siblings_list_unnamed(const mp_reader *reader, mp_roster *found)
{
    const mp_stream *first = mp_reader_stream(reader, 0);
    if (!first || !is_as_recorded(first))
        return true;
    unnamed_search search = {.origin = first->header.origin, .found = found};
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        uint64_t key = name_key(mp_reader_input(reader, i)->name);
        if (mp_map_find(&search.named, key) == MP_NOWHERE)
            search.failed |= !mp_map_add(NULL, &search.named, key, i);
    }
    mp_siblings_visit(mp_reader_input(reader, first->input)->name, list_if_unnamed, &search);
    mp_map_clear(NULL, &search.named);
    return !search.failed;
}
