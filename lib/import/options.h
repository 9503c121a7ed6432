/* What an import is given, and what it reports. */
#ifndef MP_IMPORT_OPTIONS_H
#define MP_IMPORT_OPTIONS_H

#include <mp/format.h>

enum { MP_IMPORT_TEXT_SIZE = 256 };

/* A loaded part of a module, at its address in the file. */
typedef struct {
    uint64_t start, size;
} mp_import_segment;

/* Zero means the defaults. */
typedef struct {
    mp_allocator allocator;
    const char *writer;
    uint64_t parity;      /* as of a writer */
    uint64_t start;       /* of a capture that does not say when it began */
    bool damaged_wrapper; /* the input was unpacked from bytes that fail their own checks */

    /* memray records no build ids. This says whether the file at the module's path has exactly
     * these segments, and if so gives the module that file's build id. */
    bool (*identify)(void *context, mp_module *module, const mp_import_segment *segments,
                     size_t count);
    /* Sets *function to the name at an address of an identified module, or to NULL. Without names,
     * Python frames are not placed among native ones. Fails only with MP_NOMEM. */
    mp_status (*name_function)(void *context, const mp_module *module, uint64_t address,
                               const char **function);
    /* A frame from heaptrack can keep its source line or its module, but not both. This says
     * whether the module is the system's, which reports must know so as not to blame it. */
    bool (*is_system_module)(const char *path);
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
} mp_import_options;

typedef struct {
    bool written;                     /* the sink has a whole capture */
    bool has_own_start;               /* so the options' was not used */
    bool left_open;                   /* its writer ended without closing it, but lost nothing */
    char source[MP_IMPORT_TEXT_SIZE]; /* the tool and its format's version */
    char cause[MP_IMPORT_TEXT_SIZE];  /* a phrase on what is wrong with the input, or "" */
    const char *advice;               /* the next step, or NULL */
    int sys_errno;                    /* of the source or the sink */
    uint64_t events, duration;
} mp_import_report;

#endif
