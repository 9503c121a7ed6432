/* The values of flags that several tools take. Each call says what is wrong itself, and returns
 * the exit code. */
#ifndef MP_TOOLS_FLAGS_H
#define MP_TOOLS_FLAGS_H

#include "lib/base/ids.h"
#include "libfmt/parity.h"

#include <mp/reader.h>

/* Adds the ids of a list such as "12,34", which it takes apart. */
int flags_ids(const char *flag, char *list, mp_ids *ids);

int flags_size(const char *flag, const char *text, uint64_t *size);
int flags_parity(const char *text, uint64_t *percent);
int flags_directory(const char *flag, const char *path);

/* A time or a mark, in a started reader. NULL leaves the time as it is. */
int flags_time(mp_reader *reader, const char *flag, const char *text, uint64_t *time);

/* --from and --to. One that is NULL leaves its side open. */
int flags_range(mp_reader *reader, const char *from_text, const char *to_text, uint64_t *from,
                uint64_t *to);

#endif
