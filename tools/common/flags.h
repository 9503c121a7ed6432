/* The values of flags that several tools take, as in lib/diagnose/arguments.h. Each call says what
 * is wrong itself, and returns the exit code. */
#ifndef MP_TOOLS_FLAGS_H
#define MP_TOOLS_FLAGS_H

#include "lib/diagnose/arguments.h"
#include "libfmt/parity.h"

/* For the status of a call that complains. `reader` is NULL if it used none. */
int flags_outcome(mp_status status, const mp_complaint *complaint, const mp_reader *reader);

int flags_ids(const char *flag, char *list, mp_ids *ids);
int flags_events(char *list, bool types[MP_EVENT_TYPES]);
int flags_size(const char *flag, const char *text, uint64_t *size);
int flags_parity(const char *text, uint64_t *percent);
int flags_directory(const char *flag, const char *path);
int flags_time(mp_reader *reader, const char *flag, const char *text, uint64_t *time);
int flags_range(mp_reader *reader, const char *from_text, const char *to_text, uint64_t *from,
                uint64_t *to);

#endif
