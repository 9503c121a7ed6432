/* Turns the stack ids of streams into named stacks.
 *
 * Named frames and stacks have small, dense ids. What reads the same has the same id, whatever its
 * reader, stream or load address, so reports can group and compare by id. Stacks form a tree in
 * which a parent's id is below its children's. Nothing here recurses. */
#ifndef MP_SYMBOLS_NAMES_H
#define MP_SYMBOLS_NAMES_H

#include "lib/symbols/resolver.h"

#include <mp/reader.h>

typedef struct mp_names mp_names;

/* Zero means the defaults. What the members point to must outlive the mp_names. */
typedef struct {
    mp_resolver_options resolver; /* its allocator serves the names too */
    /* Shell patterns for frames that are no headline. Each is tried on the function, and on the
     * file and the module with and without their directories. */
    const char *const *skip;
    size_t skip_count;
    bool keep_interpreter; /* keep the interpreter's own frames in stacks with Python frames */
    bool keep_offsets;     /* keep the offset where the line is known, and so tell calls apart */
    /* Cuts each stack down to its headline, so that a million stacks need only a few ids. Its
     * `has_` members still tell of the whole stack. */
    bool headlines_only;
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
    /* For grouping, the id of the first frame that had the same: label (and file, in Python);
     * label, file and line; module, or file if it has none. */
    uint32_t same_function, same_line, same_module;
} mp_named_frame;

/* Stack 0 is the empty one, and all its members are 0. */
typedef struct {
    uint32_t parent;
    uint32_t frame; /* the innermost */
    uint32_t depth;
    uint32_t site;     /* the innermost frame outside the allocator, Python's if there is one */
    uint32_t headline; /* the frame to blame: the user's own, if there is one (docs/symbols.md) */
    bool has_python, has_cut, has_unknown; /* whether any frame is of that kind */
} mp_named_stack;

/* Fails only with MP_NOMEM. `options` may be NULL. */
mp_status mp_names_new(const mp_names_options *options, mp_names **names);
void mp_names_free(mp_names *names);

/* The named stack for a stream's stack id; 0 gives 0. Inlined functions are frames of their own.
 * Loads the stream's definitions if need be; a repeated question costs a table look-up. Fails with
 * MP_NOMEM, and then for good, or as the reader does. One mp_names may serve several readers. */
mp_status mp_names_resolve(mp_names *names, mp_reader *reader, size_t stream, uint32_t stack,
                           uint32_t *named);

/* The named frames of a stream's stack, outermost first: those of its whole named stack, which is
 * not made. It keeps nothing for the stack, so it suits looking at very many. The array is valid
 * until the next walk. Fails as mp_names_resolve does. */
mp_status mp_names_walk(mp_names *names, mp_reader *reader, size_t stream, uint32_t stack,
                        const uint32_t **frames, size_t *count);

/* The names that stacks get for an address, innermost first: the inputs' own, or else this
 * machine's. The count may be 0. They are valid until the next call with these names. */
mp_status mp_names_symbols(mp_names *names, mp_reader *reader, const mp_module *module,
                           uint64_t address, const mp_symbol **symbols, size_t *count);

/* The same for code outside every module. The stream's definitions must be loaded. */
mp_status mp_names_jit_symbols(mp_names *names, mp_reader *reader, size_t stream, uint64_t address,
                               const mp_symbol **symbols, size_t *count);

/* As mp_names_symbols, with no warning given. If the inputs embed names without their details,
 * those come from this machine's files, or are NULL. */
mp_status mp_names_details(mp_names *names, mp_reader *reader, const mp_module *module,
                           uint64_t address, mp_answer *answer);

/* Drops what is cached for a stream (SIZE_MAX: all of the reader's) and unloads its definitions.
 * Ids stay valid. Call it before freeing a reader, if the mp_names will serve another. */
void mp_names_release(mp_names *names, mp_reader *reader, size_t stream);

/* Ids are below these counts, which grow with mp_names_resolve and mp_names_walk. */
uint32_t mp_names_stack_count(const mp_names *names);
uint32_t mp_names_frame_count(const mp_names *names);

/* The pointers are valid until the next mp_names_resolve or mp_names_walk. */
const mp_named_stack *mp_names_stack(const mp_names *names, uint32_t id);
const mp_named_frame *mp_names_frame(const mp_names *names, uint32_t id);

#endif
