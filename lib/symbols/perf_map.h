/* Names for JIT code, from the file /tmp/perf-PID.map that a runtime writes on request.
 *
 * The file tells neither which process wrote it nor when each line held. So it is used only if
 * its owner and its time fit the stream, and an address that it gives to several functions is
 * named after them all: "[load or save]". */
#ifndef MP_SYMBOLS_PERF_MAP_H
#define MP_SYMBOLS_PERF_MAP_H

#include "lib/symbols/lookup.h"
#include "lib/symbols/store.h"

typedef struct {
    mp_symbol symbol; /* with no function if the address has no name */
    const char *warning;
    bool has_map;
} mp_jit_answer;

/* Starts zeroed. */
typedef struct {
    MP_VECTOR(mp_jit_answer) answers;
    mp_map indexes; /* by stream and address */
} mp_perf_maps;

/* Reads the map once for all the addresses of the stream, and keeps only their names, in `texts`.
 * The answer's symbol is valid until the next call. */
void mp_perf_maps_ask(mp_store *store, mp_texts *texts, mp_perf_maps *maps, const mp_reader *reader,
                      size_t stream, uint64_t address, mp_answer *answer);
void mp_perf_maps_free(mp_store *store, mp_perf_maps *maps);

/* Whether a name from a map stands for one of several functions. */
static inline bool mp_is_ambiguous_jit_name(const char *function)
{
    return *function == '[';
}

#endif
