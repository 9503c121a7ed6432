#include "lib/keeper/search/polled.h"

#include "lib/base/os.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool add_entries(mp_polled_words *words, uint32_t proc_id, uint64_t fd)
{
    char path[MP_PROC_PATH_MAX], name[MP_PROC_PATH_MAX], *line = NULL;
    mp_put_decimal(stpcpy(name, "fdinfo/"), fd);
    FILE *entries = fopen(mp_proc_path(path, proc_id, name), "re");
    bool ok = true;
    for (size_t room = 0; ok && entries && getline(&line, &room, entries) > 0;) {
        const char label[] = " data:", *data = strstr(line, label);
        uint64_t word = data ? strtoull(data + sizeof label - 1, NULL, 16) : 0;
        ok = !word || MP_PUSH(NULL, *words, word);
    }
    free(line);
    if (entries)
        fclose(entries);
    return ok;
}

bool mp_polled_words_read(mp_polled_words *words, const mp_pollers *pollers, uint32_t proc_id)
{
    bool ok = true;
    for (size_t i = 0; ok && i < pollers->count; i++)
        ok = add_entries(words, proc_id, pollers->items[i]);
    return ok;
}

bool mp_pollers_find(mp_pollers *pollers, uint32_t proc_id)
{
    pollers->count = 0;
    const char wanted[] = "anon_inode:[eventpoll]";
    char path[MP_PROC_PATH_MAX], target[sizeof wanted];
    DIR *descriptors = opendir(mp_proc_path(path, proc_id, "fd"));
    bool ok = true;
    for (const struct dirent *entry; ok && descriptors && (entry = readdir(descriptors));) {
        ssize_t size = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target);
        if (size == sizeof wanted - 1 && memcmp(target, wanted, sizeof wanted - 1) == 0)
            ok = MP_PUSH(NULL, *pollers, mp_parse_decimal(entry->d_name, NULL));
    }
    if (descriptors)
        closedir(descriptors);
    return ok;
}
