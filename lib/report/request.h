/* A report as users ask for it: mpreport's options by name, with their checks and defaults.
 *
 * A call gives MP_MISUSE with the request's complaint, or fails as stated. The texts that it is
 * given must outlive the request. */
#ifndef MP_REPORT_REQUEST_H
#define MP_REPORT_REQUEST_H

#include "lib/diagnose/complaint.h"
#include "lib/report/formats/formats.h"
#include "lib/report/views/views.h"

/* The code, the name, and whether it takes a value. */
#define MP_REQUEST_FLAGS(X)                            \
    X(FROM, "from", true)                              \
    X(TO, "to", true)                                  \
    X(AT, "at", true)                                  \
    X(VS, "vs", false)                                 \
    X(PID, "pid", true)                                \
    X(TID, "tid", true)                                \
    X(FUNCTION, "function", true)                      \
    X(MEMORY, "memory", true)                          \
    X(MEASURE, "measure", true)                        \
    X(BY, "by", true)                                  \
    X(SORT, "sort", true)                              \
    X(TOP, "top", true)                                \
    X(SKIP, "skip", true)                              \
    X(MINE, "mine", true)                              \
    X(STACKS, "stacks", false)                         \
    X(INTERPRETER_FRAMES, "interpreter-frames", false) \
    X(NO_SOURCE, "no-source", false)                   \
    X(INTERVAL, "interval", true)                      \
    X(INVERTED, "inverted", false)                     \
    X(THRESHOLD, "threshold", true)                    \
    X(FORMAT, "format", true)                          \
    X(DEBUG_DIR, "debug-dir", true)                    \
    X(SYSROOT, "sysroot", true)                        \
    X(MAX_PEAK, "max-peak", true)                      \
    X(MAX_LEAKED, "max-leaked", true)                  \
    X(MAX_LOST, "max-lost", true)                      \
    X(MAX_ALLOCATIONS, "max-allocations", true)        \
    X(MAX_RSS, "max-rss", true)                        \
    X(ALLOW_PARTIAL, "allow-partial", false)           \
    X(SUPPRESSIONS, "suppressions", true)              \
    X(FOLLOW, "follow", false)                         \
    X(STRICT, "strict", false)                         \
    X(OUTPUT, "output", true)                          \
    X(FORCE, "force", false)

#define MP_ENUMERATOR(code, name, has_value) MP_FLAG_##code,
typedef enum { MP_REQUEST_FLAGS(MP_ENUMERATOR) MP_FLAGS } mp_request_flag;
#undef MP_ENUMERATOR

typedef MP_VECTOR(const char *) mp_text_list;

typedef struct {
    const mp_view *view; /* the caller sets it, or leaves the default */
    const mp_format *format;
    mp_query query; /* the caller gives it readers and names */
    mp_names_options names;
    mp_text_list skip, mine, debug_dirs, suppression_files, at;
    MP_VECTOR(char *) inputs;
    size_t first_run_inputs; /* if two runs are compared; else 0 */
    const char *from, *to, *output;
    bool force, follow;
    bool fills_screen; /* the number of rows is the terminal's to decide */
    bool seen[MP_FLAGS];
    mp_complaint complaint;
} mp_request;

void mp_request_begin(mp_request *request, const mp_format *format);

/* It leaves the readers and the names alone. */
void mp_request_free(mp_request *request);

/* These fail with MP_NOMEM. A list in `value` is taken apart. */
mp_status mp_request_add_input(mp_request *request, char *name);
mp_status mp_request_set(mp_request *request, mp_request_flag flag, char *value);

/* After the last option: refuses what the view would ignore, and fills in the defaults. */
mp_status mp_request_settle(mp_request *request);

/* Reads the files of suppressions. MP_IO and MP_CORRUPT come with a complaint too. */
mp_status mp_request_load_suppressions(mp_request *request);

/* Adds a run to the query, and finds the times in it. Fails with MP_NOMEM or as the reader does. */
mp_status mp_request_add_subject(mp_request *request, mp_reader *reader);

/* For MP_LIMIT from a view. */
mp_status mp_request_refuse_interval(mp_request *request);

#endif
