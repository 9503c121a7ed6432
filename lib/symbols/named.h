/* Named frames and stacks, and the options that shape them. names.h makes them. */
#ifndef MP_SYMBOLS_NAMED_H
#define MP_SYMBOLS_NAMED_H

#include "lib/symbols/lookup.h"

/* Zero means the defaults. What the members point to must outlive the mp_names. */
typedef struct {
    mp_resolver_options resolver; /* its allocator serves the names too */
    /* Shell patterns for frames that are no headline. Each is tried on the function, and on the
     * file and the module with and without their directories, and on the installed package. */
    const char *const *skip;
    size_t skip_count;
    const char *const *mine; /* the same, for frames that come before all others */
    size_t mine_count;
    bool fold_imports;     /* a run of importlib's frames becomes one, "import NAME" */
    bool keep_interpreter; /* keep the interpreter's own frames in stacks with Python frames */
    bool keep_offsets;     /* keep the offset where the line is known, and so tell calls apart */
    /* Cuts each stack down to its suspects, so that a million stacks need only a few ids. Its
     * `has_` members still tell of the whole stack. */
    bool headlines_only;
    bool sites_only; /* the same, but to its site, which becomes its headline; not with fold_imports
                      */
} mp_names_options;

/* Unknown parts are "" and 0. Texts are raw: escape them for output. They live as long as the
 * mp_names, and equal texts have equal pointers. Frame 0 is the marker "[no stack]". */
typedef struct {
    /* Never empty: the function, else "MODULE+0xOFFSET" with the module's base name, else
     * "0xADDRESS", or one of the markers "[no stack]", "[unknown]" and "[cut]". */
    const char *label;
    const char *function, *file, *module;
    uint64_t offset; /* in the module's file; 0 where the line is known, unless keep_offsets */
    uint32_t line;
    mp_frame_kind kind; /* MP_FRAME_UNKNOWN also stands for a lost definition */
    bool inlined;       /* into the frame that calls it */
    /* For grouping, the id of the first frame that had the same: label and file;
     * label, file and line; module, or file if it has none. */
    uint32_t same_function, same_line, same_module;
} mp_named_frame;

enum { MP_SUSPECTS = 3 };

/* The frames of a stack that may be blamed (blame.h). It has no padding. */
typedef struct {
    /* The innermost frame of the best role and, in native code, its callers of that role; then 0.
     */
    uint32_t frames[MP_SUSPECTS];
    /* What the first one calls: the library function that allocates or, in Python, an import. */
    uint32_t inner;
    uint16_t rank;    /* the role that a frame needs to become the first */
    bool in_launcher; /* the first may be a launcher's, and has called nothing yet but an import */
    bool is_indirect; /* it calls more than wrappers, importlib and the allocator */
} mp_suspects;

/* Why a suspect is not blamed. A wrapper's caller is, and so is a gateway's `inner`. */
typedef enum { MP_EXCUSE_NONE, MP_EXCUSE_WRAPPER, MP_EXCUSE_GATEWAY } mp_excuse;

/* Stack 0 is the empty one, and all its members are 0. */
typedef struct {
    uint32_t parent;
    uint32_t frame; /* the innermost */
    uint32_t depth;
    uint32_t site;     /* the innermost frame outside the allocator, Python's if there is one */
    uint32_t headline; /* the frame to blame: the user's own, if there is one (docs/symbols.md) */
    mp_suspects suspects;
    bool has_python, has_cut, has_unknown; /* whether any frame is of that kind */
} mp_named_stack;

#endif
