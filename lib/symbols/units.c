#include "lib/symbols/units.h"

#include <dwarf.h>
#include <stdlib.h>

enum { MAX_NESTING = 128 };

static void add_ranges(mp_store *store, mp_owned_ranges *ranges, Dwarf_Die *entry, uint64_t owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        mp_store_add_range(store, ranges, start, end, owner);
}

static void add_function(mp_store *store, mp_unit *unit, Dwarf_Die *entry)
{
    if (!unit->split) {
        add_ranges(store, &unit->functions, entry, dwarf_dieoffset(entry));
        return;
    }
    for (mp_split_ranges code = mp_split_ranges_of(unit->split, entry); mp_split_next_range(&code);)
        mp_store_add_range(store, &unit->functions, code.start, code.end, dwarf_dieoffset(entry));
}

bool mp_unit_entry_holds(const mp_unit *unit, Dwarf_Die *entry, uint64_t address)
{
    if (!unit->split)
        return dwarf_haspc(entry, address) == 1;
    for (mp_split_ranges code = mp_split_ranges_of(unit->split, entry); mp_split_next_range(&code);)
        if (code.start <= address && address < code.end)
            return true;
    return false;
}

const char *mp_units_load(mp_store *store, mp_units *units, Dwarf *dwarf)
{
    mp_unit unit = {0};
    uint8_t type;
    int end;
    for (Dwarf_CU *cu = NULL;
         !(end = dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit.root, NULL));)
        if ((type == DW_UT_compile || type == DW_UT_skeleton) && MP_PUSH(store, units->units, unit))
            add_ranges(store, &units->ranges, &unit.root, units->units.count - 1);
    mp_store_sort_ranges(&units->ranges);
    return end < 0 || !units->units.count ? "its compile units are damaged" : NULL;
}

static void close_split(mp_store *store, mp_unit *unit)
{
    if (unit->split)
        mp_dwarf_file_close(&unit->split->file);
    mp_release(&store->allocator, unit->split);
    unit->split = NULL;
}

void mp_units_free(mp_store *store, mp_units *units)
{
    mp_unit *all = units->units.items;
    for (size_t i = 0; i < units->units.count; i++) {
        MP_CLEAR(&store->allocator, all[i].functions);
        MP_CLEAR(&store->allocator, all[i].scopes);
        close_split(store, &all[i]);
    }
    MP_CLEAR(&store->allocator, units->units);
    MP_CLEAR(&store->allocator, units->ranges);
}

/* Notes one entry. True if functions may lie inside it, and then *scope is theirs. */
static bool note_entry(mp_store *store, mp_unit *unit, Dwarf_Die *entry, uint32_t *scope)
{
    switch (dwarf_tag(entry)) {
    case DW_TAG_subprogram:
        if (dwarf_hasattr(entry, DW_AT_low_pc) || dwarf_hasattr(entry, DW_AT_ranges))
            add_function(store, unit, entry);
        break;
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        if (unit->is_c)
            return false;
        break;
    case DW_TAG_lexical_block:
        return true;
    default:
        return false;
    }
    mp_unit_scope named = {dwarf_dieoffset(entry), *scope};
    if (!unit->is_c && MP_PUSH(store, unit->scopes, named))
        *scope = (uint32_t)unit->scopes.count;
    return dwarf_tag(entry) != DW_TAG_subprogram || !dwarf_hasattr(entry, DW_AT_declaration);
}

static void open_unit(mp_store *store, const mp_units *units, mp_unit *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_hasattr(&unit->root, DW_AT_stmt_list) &&
        dwarf_getsrclines(&unit->root, &lines, &count) != 0)
        unit->lines_cause = "a line table is damaged";
    unit->tree = unit->root;
    if (!*mp_split_name(&unit->root))
        return;
    unit->split = mp_zeroed(&store->allocator, sizeof *unit->split);
    if (!mp_store_note(store, unit->split))
        return;
    unit->split_cause = mp_split_open(unit->split, &unit->root, units->path, units->options);
    if (unit->split_cause)
        close_split(store, unit);
    else
        unit->tree = unit->split->root;
}

static void read_unit(mp_store *store, mp_unit *unit)
{
    int language = dwarf_srclang(&unit->tree);
    unit->is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
                 language == DW_LANG_C11;
    unit->is_read = true;

    Dwarf_Die path[MAX_NESTING];
    uint32_t scopes[MAX_NESTING] = {0};
    int level = dwarf_child(&unit->tree, &path[0]) == 0 ? 0 : -1;
    while (level >= 0 && !store->failed) {
        uint32_t scope = scopes[level];
        if (note_entry(store, unit, &path[level], &scope) && level + 1 < MAX_NESTING &&
            dwarf_child(&path[level], &path[level + 1]) == 0) {
            scopes[++level] = scope;
            continue;
        }
        while (level >= 0 && dwarf_siblingof(&path[level], &path[level]) != 0)
            level--;
    }
    mp_store_sort_ranges(&unit->functions);
}

mp_unit *mp_units_find(mp_store *store, mp_units *units, uint64_t address)
{
    const mp_owned_range *range = mp_store_find_range(&units->ranges, address);
    if (!range)
        return NULL;
    mp_unit *unit = &units->units.items[range->owner];
    if (!unit->is_read) {
        open_unit(store, units, unit);
        read_unit(store, unit);
    }
    return unit;
}

static bool entry_at(mp_unit *unit, Dwarf_Off offset, Dwarf_Die *entry)
{
    return dwarf_offdie(dwarf_cu_getdwarf(unit->tree.cu), offset, entry);
}

bool mp_unit_function(mp_unit *unit, uint64_t address, Dwarf_Die *function)
{
    const mp_owned_range *range = mp_store_find_range(&unit->functions, address);
    return range && entry_at(unit, range->owner, function);
}

static int compare_scopes(const void *left, const void *right)
{
    const mp_unit_scope *a = left, *b = right;
    return MP_ORDER(a->offset, b->offset);
}

bool mp_unit_enclosing_scope(mp_unit *unit, Dwarf_Die *entry)
{
    if (!unit->scopes.count || entry->cu != unit->tree.cu)
        return false;
    const mp_unit_scope *all = unit->scopes.items, key = {.offset = dwarf_dieoffset(entry)};
    const mp_unit_scope *scope = bsearch(&key, all, unit->scopes.count, sizeof key, compare_scopes);
    return scope && scope->parent && entry_at(unit, all[scope->parent - 1].offset, entry);
}
