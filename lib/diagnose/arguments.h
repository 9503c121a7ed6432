/* The values of options that several tools take. Each call gives MP_MISUSE with a complaint that
 * names the flag, or fails with MP_NOMEM or as the reader does. */
#ifndef MP_DIAGNOSE_ARGUMENTS_H
#define MP_DIAGNOSE_ARGUMENTS_H

#include "lib/base/ids.h"
#include "lib/diagnose/complaint.h"

enum { MP_EVENT_TYPES = 256 };

/* These add the members of a list such as "12,34" or "alloc,free", which they take apart. */
mp_status mp_argument_ids(mp_complaint *complaint, const char *flag, char *list, mp_ids *ids);
mp_status mp_argument_events(mp_complaint *complaint, char *list, bool types[MP_EVENT_TYPES]);

/* What is shown if no events are chosen. */
void mp_argument_default_events(bool types[MP_EVENT_TYPES]);

mp_status mp_argument_size(mp_complaint *complaint, const char *flag, const char *text,
                           uint64_t *size);
mp_status mp_argument_directory(mp_complaint *complaint, const char *flag, const char *path);

/* A time or a mark, in a started reader. NULL leaves the time as it is. */
mp_status mp_argument_time(mp_complaint *complaint, mp_reader *reader, const char *flag,
                           const char *text, uint64_t *time);

/* --from and --to. One that is NULL leaves its side open. */
mp_status mp_argument_range(mp_complaint *complaint, mp_reader *reader, const char *from_text,
                            const char *to_text, uint64_t *from, uint64_t *to);

#endif
