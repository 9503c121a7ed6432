#include "lib/keeper/attach/status.h"

#include "lib/base/os.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static uint64_t read_field(uint32_t id, const char *field, int base)
{
    char path[MP_PROC_PATH_MAX], *line = NULL;
    FILE *status = fopen(mp_proc_path(path, id, "status"), "re");
    uint64_t number = 0;
    size_t length = strlen(field);
    for (size_t room = 0; status && getline(&line, &room, status) > 0;)
        if (strncmp(line, field, length) == 0 && line[length] == ':' && strchr(line, '\t'))
            number = strtoull(strrchr(line, '\t'), NULL, base);
    free(line);
    if (status)
        fclose(status);
    return number;
}

uint64_t mp_status_number(uint32_t id, const char *field)
{
    return read_field(id, field, 10);
}

uint64_t mp_status_bits(uint32_t id, const char *field)
{
    return read_field(id, field, 16);
}

static bool are_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* A kernel that lacks a kind of namespace has only one of it. */
static bool leads_to_same_file(uint32_t id, const char *name)
{
    char own[MP_PROC_PATH_MAX], its[MP_PROC_PATH_MAX];
    return access(mp_proc_path(own, 0, name), F_OK) != 0 ||
           are_same_file(own, mp_proc_path(its, id, name));
}

bool mp_shares_namespace(uint32_t id, const char *kind)
{
    char name[16];
    snprintf(name, sizeof name, "ns/%s", kind);
    return leads_to_same_file(id, name);
}

bool mp_shares_files(uint32_t id)
{
    return mp_shares_namespace(id, "mnt") && mp_shares_namespace(id, "user") &&
           leads_to_same_file(id, "root") && mp_status_number(id, "Uid") == geteuid();
}

bool mp_sees_same_file(uint32_t id, const char *path)
{
    char its_path[MP_PROC_PATH_MAX + PATH_MAX];
    snprintf(its_path, sizeof its_path, "/proc/%u/root%s", id, path);
    return are_same_file(path, its_path);
}
