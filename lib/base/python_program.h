/* Tells Python itself from a program that embeds it. */
#ifndef MP_BASE_PYTHON_PROGRAM_H
#define MP_BASE_PYTHON_PROGRAM_H

#include "lib/base/paths.h"

#include <stdbool.h>
#include <string.h>

static inline bool mp_is_python_executable(const char *path)
{
    return strncmp(mp_base_name(path), "python", strlen("python")) == 0;
}

#endif
