/* Finds the compile unit and the function at an address. A unit is read at its first use.
 *
 * libdw's own search needs .debug_aranges, which clang leaves out, and reads a unit again for each
 * address. */
#ifndef MP_SYMBOLS_UNITS_H
#define MP_SYMBOLS_UNITS_H

#include "lib/symbols/split.h"
#include "lib/symbols/store.h"

/* A namespace, type or function, as far as it qualifies a name. */
typedef struct {
    Dwarf_Off offset;
    uint32_t parent; /* its index plus 1, or 0 */
} mp_unit_scope;

typedef struct {
    Dwarf_Die root;          /* has the lines */
    Dwarf_Die tree;          /* has the functions: the root, or that of its .dwo file */
    mp_split_unit *split;    /* NULL unless it has a .dwo file that is open */
    const char *split_cause; /* why its .dwo file cannot be used, or NULL */
    const char *lines_cause; /* likewise, its line table */
    bool is_read, is_c;
    mp_owned_ranges functions;       /* owned by offsets in the tree */
    MP_VECTOR(mp_unit_scope) scopes; /* in order of offset; none for C */
} mp_unit;

typedef struct {
    MP_VECTOR(mp_unit) units;
    mp_owned_ranges ranges;
    const char *path; /* of the file that holds them; these two are set by the caller */
    const mp_resolver_options *options;
} mp_units;

/* Gives NULL, or why some units are missing. */
const char *mp_units_load(mp_store *store, mp_units *units, Dwarf *dwarf);
void mp_units_free(mp_store *store, mp_units *units);

/* NULL if no unit covers the address. */
mp_unit *mp_units_find(mp_store *store, mp_units *units, uint64_t address);

bool mp_unit_entry_holds(const mp_unit *unit, Dwarf_Die *entry, uint64_t address);
bool mp_unit_function(mp_unit *unit, uint64_t address, Dwarf_Die *function);

/* Replaces an entry with the scope that holds it. False at the top, and for another unit's. */
bool mp_unit_enclosing_scope(mp_unit *unit, Dwarf_Die *entry);

#endif
