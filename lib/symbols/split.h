/* Split DWARF: a skeleton unit in the binary has the lines, and a .dwo file has the functions.
 *
 * libdw joins the two only if the file is where the skeleton says, which a build that maps its
 * paths makes untrue, and it cannot be handed another. So the file is opened by itself, and the
 * addresses, for which it refers to the binary, are worked out here. */
#ifndef MP_SYMBOLS_SPLIT_H
#define MP_SYMBOLS_SPLIT_H

#include "lib/symbols/lookup.h"
#include "lib/symbols/sections.h"

/* Starts zeroed. `file.dwarf` is NULL unless it is open. */
typedef struct {
    mp_dwarf_file file;
    Dwarf_Die root;
    mp_cursor addresses, range_lists; /* each from the start of this unit's part */
    uint64_t base_address;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    bool big_endian;
} mp_split_unit;

/* The .dwo file's name, as the skeleton has it, or "". */
const char *mp_split_name(Dwarf_Die *skeleton);

/* `near` is the path of the file that holds the skeleton. Gives NULL, or why it failed. */
const char *mp_split_open(mp_split_unit *split, Dwarf_Die *skeleton, const char *near,
                          const mp_resolver_options *options);

/* Goes through the code of one entry. */
typedef struct {
    const mp_split_unit *split;
    mp_cursor list;
    uint64_t base, start, end;
    bool is_single;
} mp_split_ranges;

mp_split_ranges mp_split_ranges_of(const mp_split_unit *split, Dwarf_Die *entry);

/* Sets `start` and `end`, or gives false. */
bool mp_split_next_range(mp_split_ranges *ranges);

#endif
