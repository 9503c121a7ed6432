#include "lib/symbols/packages.h"

#include "lib/base/paths.h"

#include <stdio.h>
#include <string.h>

const char *mp_installed_path(const char *file)
{
    const char *found = strstr(file, "/site-packages/");
    found = found ? found : strstr(file, "/dist-packages/");
    return found ? found + strlen("/site-packages/") : NULL;
}

const char *mp_library_path(const char *file)
{
    const char *found = mp_installed_path(file);
    if (found)
        return found;
    found = strstr(file, "/lib/python3");
    found = found ? found : strstr(file, "/lib64/python3");
    found = found ? strchr(found + strlen("/lib/python3"), '/') : NULL;
    return found ? found + 1 : NULL;
}

void mp_package_name(const char *file, char name[MP_PACKAGE_NAME_SIZE])
{
    const char *path = mp_installed_path(file);
    path = path ? path : "";
    snprintf(name, MP_PACKAGE_NAME_SIZE, "%.*s", (int)strcspn(path, "/."), path);
}

static void drop_end(char *text, const char *end)
{
    size_t length = strlen(text), size = strlen(end);
    if (length > size && strcmp(text + length - size, end) == 0)
        text[length - size] = '\0';
}

void mp_import_name(const char *file, char *name, size_t size)
{
    static const char frozen[] = "<frozen ";
    const char *path = mp_library_path(file);
    if (strncmp(file, frozen, strlen(frozen)) == 0)
        path = file + strlen(frozen);
    snprintf(name, size, "%s", path ? path : mp_path_end(file, 2));
    drop_end(name, ">");
    drop_end(name, ".pyc");
    drop_end(name, ".py");
    drop_end(name, "/__init__");
    if (!path)
        memmove(name, mp_base_name(name), strlen(mp_base_name(name)) + 1);
    for (char *at = name; (at = strchr(at, '/'));)
        *at = '.';
}
