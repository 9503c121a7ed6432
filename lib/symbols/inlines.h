/* The function, file and line at an address, and those of the calls that were inlined there. */
#ifndef MP_SYMBOLS_INLINES_H
#define MP_SYMBOLS_INLINES_H

#include "lib/symbols/units.h"

enum { MP_MAX_INLINES = 255 };

/* Fills `symbols`, innermost first, with texts kept in `texts`. Returns the count, from 1 to
 * MP_MAX_INLINES. `linkage` gets the name that a sanitizer would take for each function, which
 * lives as long as the unit, or NULL where it would ask the symbol table. */
size_t mp_inlines_at(mp_store *store, mp_texts *texts, mp_unit *unit, uint64_t address,
                     mp_symbol *symbols, const char **linkage);

#endif
