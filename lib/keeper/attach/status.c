#include "lib/keeper/attach/status.h"

#include "lib/base/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

uint64_t mp_status_number(uint32_t id, const char *field)
{
    char path[MP_PROC_PATH_MAX], *line = NULL;
    FILE *status = fopen(mp_proc_path(path, id, "status"), "re");
    uint64_t number = 0;
    size_t length = strlen(field);
    for (size_t room = 0; status && getline(&line, &room, status) > 0;)
        if (strncmp(line, field, length) == 0 && line[length] == ':' && strchr(line, '\t'))
            number = mp_parse_decimal(strrchr(line, '\t') + 1, NULL);
    free(line);
    if (status)
        fclose(status);
    return number;
}

/* A kernel that lacks a kind of namespace has only one of it. */
static bool leads_to_same_file(uint32_t id, const char *name)
{
    char path[MP_PROC_PATH_MAX];
    struct stat own, other;
    return stat(mp_proc_path(path, 0, name), &own) != 0 ||
           (stat(mp_proc_path(path, id, name), &other) == 0 && own.st_dev == other.st_dev &&
            own.st_ino == other.st_ino);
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
