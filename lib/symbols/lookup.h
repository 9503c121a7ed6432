/* The options and the answer of a look-up, which the resolver shares with its parts. */
#ifndef MP_SYMBOLS_LOOKUP_H
#define MP_SYMBOLS_LOOKUP_H

#include <mp/reader.h>

/* Zero means the defaults. What the members point to must outlive the resolver. */
typedef struct {
    mp_allocator allocator;
    const char *const *debug_dirs; /* searched before /usr/lib/debug */
    size_t debug_dir_count;
    const char *sysroot; /* holds the files of the machine that was profiled */
    /* Called once for each reason that names cannot be had. The message is one sentence that
     * names the file; it is not escaped. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
} mp_resolver_options;

typedef enum {
    MP_DETAIL_FUNCTION, /* from symbol tables alone: reads no DWARF and downloads nothing */
    MP_DETAIL_LINES     /* also files, lines and inlined calls */
} mp_lookup_depth;

/* The arrays are innermost first, and valid until the next call. Texts live as long as the
 * resolver. The count is at most 255, and 0 if nothing is known. */
typedef struct {
    const mp_symbol *symbols;
    const mp_symbol *details; /* as a capture stores them: see extras.h */
    size_t count;
    const char *warning; /* why more is not known, or "" */
    bool has_file;       /* some file of the module, or the perf map, was found */
} mp_answer;

#endif
