#include "lib/keeper/cgroups.h"

#include "lib/base/os.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PERIOD_NS = 1000000000, MOST_CGROUPS = 1024 };

/* Version 1 writes "no limit" as a number near 2^63. */
static const uint64_t NO_LIMIT = UINT64_C(1) << 62;

static bool lists_memory(const char *list, size_t length)
{
    for (const char *end = list + length; list < end; list += strcspn(list, ",") + 1)
        if (strncmp(list, "memory", 6) == 0 && (list + 6 == end || list[6] == ','))
            return true;
    return false;
}

/* Each line is a number, a list of controllers and a path. Version 2 has an empty list. */
static bool find_path(const char *membership, bool is_version_1, char path[PATH_MAX])
{
    for (const char *line = membership; (line = strchr(line, ':')); line += strcspn(line, "\n")) {
        size_t length = strcspn(++line, ":\n");
        const char *rest = line + length + 1;
        if (line[length] == ':' && (is_version_1 ? lists_memory(line, length) : !length))
            return snprintf(path, PATH_MAX, "%.*s", (int)strcspn(rest, "\n"), rest) < PATH_MAX;
    }
    return false;
}

/* In a container, the mount's root is the container's own cgroup. */
static void try_mount(mp_cgroup *group, char *line)
{
    char path[PATH_MAX], *fields[5], *type = strstr(line, " - ");
    for (size_t i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    bool is_version_1 = type && strncmp(type, " - cgroup ", 10) == 0;
    const char *options = is_version_1 ? strrchr(type, ' ') + 1 : "";
    if (!line || !type ||
        (is_version_1 ? !lists_memory(options, strcspn(options, "\n"))
                      : strncmp(type, " - cgroup2 ", 11) != 0 || group->directory) ||
        !find_path(group->membership, is_version_1, path))
        return;
    const char *root = strcmp(fields[3], "/") == 0 ? "" : fields[3], *inside = path + strlen(root);
    char *directory, *probe;
    if (strncmp(path, root, strlen(root)) != 0 || (*inside && *inside != '/') ||
        strstr(inside, "/..") || asprintf(&directory, "%s%s", fields[4], inside) < 0)
        return;
    if (is_version_1 && asprintf(&probe, "%s/memory.limit_in_bytes", directory) >= 0) {
        bool is_there = access(probe, R_OK) == 0;
        free(probe);
        if (!is_there) {
            free(directory);
            return;
        }
    }
    free(group->directory);
    group->directory = directory;
    group->root_length = strlen(fields[4]);
    group->is_version_1 = is_version_1;
}

static void find_directory(mp_cgroup *group)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;)
        try_mount(group, line);
    free(line);
    if (mounts)
        fclose(mounts);
}

/* False if the file, or that line of it, is not there. "max" is 0. */
static bool read_number(const char *directory, size_t length, const char *name, const char *label,
                        uint64_t *number)
{
    char path[PATH_MAX + NAME_MAX], text[512] = "\n";
    snprintf(path, sizeof path, "%.*s/%s", (int)length, directory, name);
    const char *line =
        mp_os_read_text(path, text + 1, sizeof text - 1) ? strstr(text, label) : NULL;
    if (line)
        *number = mp_parse_decimal(line + strlen(label), NULL);
    return line;
}

/* A kill is counted in the nearest cgroup that has the controller. */
static void read_cgroup(mp_cgroup *group)
{
    const char *path = group->directory;
    bool has_kills = false, old = group->is_version_1;
    uint64_t least = NO_LIMIT, limit;
    for (size_t length = path ? strlen(path) : 0; length && length >= group->root_length;
         length = (size_t)((const char *)memrchr(path, '/', length) - path)) {
        if (read_number(path, length, old ? "memory.limit_in_bytes" : "memory.max", "\n", &limit) &&
            limit)
            least = MP_LOWER(least, limit);
        has_kills =
            has_kills || read_number(path, length, old ? "memory.oom_control" : "memory.events",
                                     "\noom_kill ", &group->kills);
    }
    group->limit = least < NO_LIMIT ? least : 0;
}

/* The index plus 1, or 0. */
static size_t find_cgroup(mp_cgroups *all, uint32_t proc_id)
{
    char path[MP_PROC_PATH_MAX], membership[4 * PATH_MAX];
    if (!mp_os_read_text(mp_proc_path(path, proc_id, "cgroup"), membership, sizeof membership))
        return 0;
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].membership, membership) == 0)
            return i + 1;
    mp_cgroup group = {.membership = all->count < MOST_CGROUPS ? strdup(membership) : NULL};
    if (!group.membership || !MP_PUSH(NULL, *all, group)) {
        free(group.membership);
        return 0;
    }
    find_directory(&all->items[all->count - 1]);
    return all->count;
}

bool mp_cgroups_follow(mp_cgroups *all, mp_cgroup_member *member, uint32_t proc_id, uint64_t now)
{
    if (now < member->next_reading)
        return false;
    member->next_reading = now + PERIOD_NS;
    size_t index = find_cgroup(all, proc_id);
    if (!index)
        return false;
    mp_cgroup *group = &all->items[index - 1];
    if (!group->read_at || now - group->read_at >= PERIOD_NS / 2) {
        group->read_at = now;
        read_cgroup(group);
    }
    /* The latest count may already include its own kill. */
    member->kills_survived = index == member->index ? member->kills_seen : group->kills;
    member->kills_seen = group->kills;
    member->index = index;
    bool has_changed = member->limit != group->limit;
    member->limit = group->limit;
    return has_changed;
}

uint64_t mp_cgroups_claim_kill(mp_cgroups *all, mp_cgroup_member *member)
{
    if (!member->index)
        return 0;
    mp_cgroup *group = &all->items[member->index - 1];
    read_cgroup(group);
    member->limit = group->limit ? group->limit : member->limit;
    uint64_t known = MP_HIGHER(group->explained, member->kills_survived);
    if (group->kills <= known)
        return 0;
    group->explained = known + 1;
    return group->kills - known;
}

void mp_cgroups_free(mp_cgroups *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free(all->items[i].membership);
        free(all->items[i].directory);
    }
    MP_CLEAR(NULL, *all);
}
