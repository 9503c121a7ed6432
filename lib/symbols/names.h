/* Turns the stack ids of streams into named stacks.
 *
 * Named frames and stacks have small, dense ids. What reads the same has the same id, whatever its
 * reader, stream or load address, so reports can group and compare by id. Stacks form a tree in
 * which a parent's id is below its children's. Nothing here recurses. */
#ifndef MP_SYMBOLS_NAMES_H
#define MP_SYMBOLS_NAMES_H

#include "lib/symbols/blame.h"
#include "lib/symbols/resolver.h"

#include <mp/reader.h>

typedef struct mp_names mp_names;

/* Fails only with MP_NOMEM. `options` may be NULL. */
mp_status mp_names_new(const mp_names_options *options, mp_names **names);
void mp_names_free(mp_names *names);
const mp_names_options *mp_names_options_of(const mp_names *names);

/* The named stack for a stream's stack id; 0 gives 0. Inlined functions are frames of their own.
 * Loads the stream's definitions if need be; a repeated question costs a table look-up. Fails with
 * MP_NOMEM, and then for good, or as the reader does. One mp_names may serve several readers. */
mp_status mp_names_resolve(mp_names *names, mp_reader *reader, size_t stream, uint32_t stack,
                           uint32_t *named);

/* The named frames of a stream's stack, outermost first: those of its whole named stack, which is
 * not made, with imports unfolded. It keeps nothing for the stack, so it suits looking at very
 * many. The array is valid until the next walk. Fails as mp_names_resolve does. */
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
const mp_frame_facts *mp_names_facts(const mp_names *names, uint32_t frame);

/* Enough of the end of a frame's file to tell it from the others: "flask/app.py". */
const char *mp_names_short_file(const mp_names *names, const mp_named_frame *frame);

/* Says that a file is another one under an earlier path, so the two need not be told apart. */
void mp_names_retire_file(mp_names *names, const char *file);

/* Sets a frame's excuse. Stacks that are named already follow after mp_names_update_headlines. */
void mp_names_excuse(mp_names *names, uint32_t frame, mp_excuse excuse);
void mp_names_update_headlines(mp_names *names);

/* Each gives the id of a frame or a stack that no stream need have. False if there is no memory. */
bool mp_names_add_frame(mp_names *names, mp_named_frame frame, uint32_t *id);
bool mp_names_add_call(mp_names *names, uint32_t parent, uint32_t frame, uint32_t *id);

#endif
