/* What a capture embeds besides the names of its modules' code (spec/format.md, 4.7). Each is a
 * SYMBOLS record of a module that does not exist, which merges keep and older tools never ask for.
 */
#ifndef MP_SYMBOLS_EXTRAS_H
#define MP_SYMBOLS_EXTRAS_H

#include <limits.h>
#include <mp/reader.h>

enum { MP_EXTRA_PATH_SIZE = PATH_MAX + 16 };

/* Has a level for each level of the module's own names. Its function is the linkage name, or "" if
 * that reads the same. The first one's file is a warning, or "". The line only ranks copies. */
mp_module mp_details_module(const mp_module *module, char path[MP_EXTRA_PATH_SIZE]);

/* Names one stream's code outside every module, by its address at run time. */
mp_module mp_jit_module(uint64_t stream_id, char path[MP_EXTRA_PATH_SIZE]);

/* The embedded details for `count` embedded levels of an address, or NULL. */
mp_status mp_embedded_details(mp_reader *reader, const mp_module *module, uint64_t address,
                              size_t count, const mp_symbol **details);

/* As mp_reader_symbols. */
mp_status mp_embedded_jit_symbols(mp_reader *reader, size_t stream, uint64_t address,
                                  const mp_symbol **symbols, size_t *count);

static inline bool mp_is_jit_frame(const mp_frame *frame)
{
    return (frame->kind == MP_FRAME_NATIVE || frame->kind == MP_FRAME_INTERPRETER) &&
           !frame->module;
}

#endif
