#include "lib/symbols/inlines.h"

#include "lib/symbols/demangle.h"

#include <dwarf.h>
#include <stdio.h>
#include <string.h>

enum { MAX_QUALIFIERS = 32, MAX_REFERENCES = 16 };

/* Moves to the entry that this one is an instance or the definition of. */
static bool move_to_origin(Dwarf_Die *entry)
{
    Dwarf_Attribute link;
    if (!dwarf_attr(entry, DW_AT_abstract_origin, &link) &&
        !dwarf_attr(entry, DW_AT_specification, &link))
        return false;
    /* Both lead into the dwz file, but libdw 0.188 looks for DWARF 5's form in the unit's own. */
    if (link.form == DW_FORM_ref_sup4)
        link.form = DW_FORM_GNU_ref_alt;
    Dwarf_Die origin;
    if (!dwarf_formref_die(&link, &origin))
        return false;
    *entry = origin;
    return true;
}

static const char *text_of(const Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die holder = *entry;
    for (int i = 0; !dwarf_attr(&holder, name, &attribute); i++)
        if (i == MAX_REFERENCES || !move_to_origin(&holder))
            return NULL;
    return dwarf_formstring(&attribute);
}

static bool number_of(Dwarf_Die *entry, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), number) == 0;
}

static const char *linkage_name(Dwarf_Die *entry)
{
    const char *name = text_of(entry, DW_AT_linkage_name);
    return name ? name : text_of(entry, DW_AT_MIPS_linkage_name);
}

/* Only a function's first declaration stands inside its namespace or class. */
static void move_to_declaration(Dwarf_Die *entry)
{
    for (int i = 0; i < MAX_REFERENCES && move_to_origin(entry); i++)
        continue;
}

/* gcc gives no mangled name to what is local to a file, templates over local types included. */
static void qualify(mp_unit *unit, Dwarf_Die entry, char name[MP_NAME_SIZE])
{
    const char *parts[MAX_QUALIFIERS];
    size_t count = 0, length = 0;
    do {
        move_to_declaration(&entry);
        const char *part = text_of(&entry, DW_AT_name);
        if (!part)
            part = dwarf_tag(&entry) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
        parts[count++] = part;
    } while (count < MAX_QUALIFIERS && mp_unit_enclosing_scope(unit, &entry));
    while (count-- > 0 && length < MP_NAME_SIZE)
        length += (size_t)snprintf(name + length, MP_NAME_SIZE - length, "%s%s", parts[count],
                                   count ? "::" : "");
}

static const char *function_name(mp_unit *unit, Dwarf_Die *entry, char name[MP_NAME_SIZE])
{
    const char *symbol = linkage_name(entry);
    if (symbol && mp_demangle(symbol, name))
        return name;
    if (!text_of(entry, DW_AT_name))
        return symbol ? name : "";
    qualify(unit, *entry, name);
    return name;
}

/* For a function that was not inlined, clang's sanitizers trust the symbol table, and gcc's DWARF.
 */
static const char *sanitizer_name(mp_unit *unit, Dwarf_Die *entry, bool inlined)
{
    const char *producer = text_of(&unit->tree, DW_AT_producer), *name = linkage_name(entry);
    if (!inlined && producer && strstr(producer, "clang"))
        return NULL;
    return name ? name : text_of(entry, DW_AT_name);
}

static const char *file_name(mp_unit *unit, const char *file, char path[MP_NAME_SIZE])
{
    if (!file)
        return "";
    const char *dir = text_of(&unit->root, DW_AT_comp_dir);
    /* A relative directory was mapped so by the build, and says nothing more. */
    bool join = *file != '/' && dir && *dir == '/';
    snprintf(path, MP_NAME_SIZE, "%s%s%s", join ? dir : "", join ? "/" : "", file);
    for (char *dot = path; (dot = strstr(dot, "/./"));)
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
    return strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

static const char *call_file(mp_unit *unit, Dwarf_Die *call)
{
    Dwarf_Word index;
    Dwarf_Files *files;
    size_t count;
    if (!number_of(call, DW_AT_call_file, &index) ||
        dwarf_getsrcfiles(&unit->root, &files, &count) != 0 || index >= count)
        return NULL;
    return dwarf_filesrc(files, (size_t)index, NULL, NULL);
}

/* Moves to the block or inlined call directly inside `entry` that holds the address. */
static bool descend(const mp_unit *unit, Dwarf_Die *entry, uint64_t address)
{
    Dwarf_Die child;
    for (int end = dwarf_child(entry, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            mp_unit_entry_holds(unit, &child, address)) {
            *entry = child;
            return true;
        }
    }
    return false;
}

/* Outermost first. Past the limit, the last place goes to the innermost. */
static size_t find_calls(mp_unit *unit, uint64_t address, Dwarf_Die calls[MP_MAX_INLINES])
{
    Dwarf_Die entry;
    if (!mp_unit_function(unit, address, &entry))
        return 0;
    size_t count = 0;
    calls[count++] = entry;
    while (descend(unit, &entry, address)) {
        if (dwarf_tag(&entry) != DW_TAG_inlined_subroutine)
            continue;
        count += count < MP_MAX_INLINES;
        calls[count - 1] = entry;
    }
    return count;
}

size_t mp_inlines_at(mp_store *store, mp_texts *texts, mp_unit *unit, uint64_t address,
                     mp_symbol *symbols, const char **linkage)
{
    char scratch[MP_NAME_SIZE];
    Dwarf_Die calls[MP_MAX_INLINES];
    size_t count = find_calls(unit, address, calls);

    int number = 0;
    Dwarf_Line *row = dwarf_getsrc_die(&unit->root, address);
    const char *file =
        row && dwarf_lineno(row, &number) == 0 ? dwarf_linesrc(row, NULL, NULL) : NULL;
    Dwarf_Word line = number > 0 ? (Dwarf_Word)number : 0;
    for (size_t i = 0;; i++) {
        symbols[i] = (mp_symbol){"", mp_intern(store, texts, file_name(unit, file, scratch)),
                                 line <= UINT32_MAX ? (uint32_t)line : 0};
        linkage[i] = NULL;
        if (count == 0)
            return 1;
        Dwarf_Die *call = &calls[count - 1 - i];
        symbols[i].function = mp_intern(store, texts, function_name(unit, call, scratch));
        linkage[i] = sanitizer_name(unit, call, call != calls);
        if (call == calls)
            return count;
        file = call_file(unit, call);
        if (!number_of(call, DW_AT_call_line, &line))
            line = 0;
    }
}
