#include "lib/symbols/short_paths.h"

#include "lib/base/hash.h"
#include "lib/base/paths.h"
#include "lib/symbols/packages.h"

enum { MOST_NAMESAKES = 256, MOST_PARTS = 4 };

static uint64_t hash_of_base(const char *path)
{
    const char *base = mp_base_name(path);
    return mp_hash(base, strlen(base));
}

static mp_namesake *first_namesake(const mp_short_paths *paths, const char *path)
{
    uint32_t index;
    return mp_store_get(&paths->firsts, hash_of_base(path), &index) ? &paths->files.items[index]
                                                                    : NULL;
}

static mp_namesake *next_namesake(const mp_short_paths *paths, const mp_namesake *file)
{
    return file->next ? &paths->files.items[file->next] : NULL;
}

void mp_short_paths_add(mp_store *store, mp_short_paths *paths, const char *path)
{
    if (!*path || mp_library_path(path) || !MP_RESERVE(store, paths->files, paths->files.count + 1))
        return;
    mp_namesake *last = NULL;
    size_t count = 0;
    for (mp_namesake *at = first_namesake(paths, path); at; at = next_namesake(paths, at)) {
        if (at->path == path || ++count == MOST_NAMESAKES)
            return;
        last = at;
    }
    if (last)
        last->next = (uint32_t)paths->files.count;
    else
        mp_store_put(store, &paths->firsts, hash_of_base(path), paths->files.count);
    paths->files.items[paths->files.count++] = (mp_namesake){.path = path};
}

void mp_short_paths_clear(mp_store *store, mp_short_paths *paths)
{
    MP_CLEAR(&store->allocator, paths->files);
    mp_map_clear(&store->allocator, &paths->firsts);
}

void mp_short_paths_retire(mp_short_paths *paths, const char *path)
{
    for (mp_namesake *at = first_namesake(paths, path); at; at = next_namesake(paths, at))
        at->retired |= at->path == path;
}

const char *mp_short_path(const mp_short_paths *paths, const char *path)
{
    const char *in_library = mp_library_path(path), *base = mp_base_name(path);
    if (in_library)
        return in_library;
    size_t parts = strcmp(base, "__init__.py") == 0 || strcmp(base, "__main__.py") == 0 ? 2 : 1;
    for (mp_namesake *at = first_namesake(paths, path); at; at = next_namesake(paths, at))
        if (at->path != path && !at->retired)
            parts = MP_HIGHER(parts, mp_shared_path_end(at->path, path) + 1);
    return mp_path_end(path, MP_LOWER(parts, MOST_PARTS));
}
