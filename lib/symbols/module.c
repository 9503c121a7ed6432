#include "lib/symbols/module.h"

#include "lib/base/paths.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/roles.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((format(printf, 2, 3))) static const char *sentence(const mp_module_context *context,
                                                                  const char *format, ...)
{
    char text[3 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return mp_intern(context->finder->store, context->texts, text);
}

void mp_module_open(const mp_module_context *context)
{
    mp_module_files *files = context->files;
    files->binary = mp_find_binary(context->finder, context->module);
    if (!mp_has_dwarf(files->binary.elf))
        files->debug_file = mp_find_debug_file(context->finder, context->module, files->binary.elf);
}

void mp_module_close(mp_store *store, mp_module_files *files)
{
    mp_units_free(store, &files->units);
    MP_CLEAR(&store->allocator, files->symtab.ranges);
    MP_CLEAR(&store->allocator, files->mini_symtab.ranges);
    mp_elf_image_free(&files->mini_debug_info);
    mp_dwarf_file_close(&files->dwarf);
    mp_dwarf_file_close(&files->shared_dwarf);
    elf_end(files->shared_file.elf);
    elf_end(files->download.elf);
    elf_end(files->debug_file.elf);
    elf_end(files->binary.elf);
}

static void note_no_lines(const mp_module_context *context, const char *what, const char *path,
                          const char *cause)
{
    if (!context->files->lines_warning)
        context->files->lines_warning =
            sentence(context,
                     "%s: no lines, since %s %s cannot be used (%s); --debug-dir can point to a "
                     "sound copy from the build that was profiled",
                     context->module->path, what, path, cause);
}

static void note_bad_dwarf(const mp_module_context *context, const char *cause)
{
    if (cause)
        note_no_lines(context, "the debug information in", context->files->units.path, cause);
}

/* dwz moves what several modules have in common to one more file. */
static bool link_shared_dwarf(const mp_module_context *context, const mp_found_file *user)
{
    mp_module_files *files = context->files;
    mp_found_file *shared = &files->shared_file;
    *shared = mp_find_shared_file(context->finder, user);
    if (!shared->path)
        return true;
    const char *cause = shared->elf ? mp_dwarf_file_open(&files->shared_dwarf, shared->elf, false)
                                    : mp_file_cause_text(shared->cause);
    if (cause)
        note_no_lines(context, "its dwz file", shared->path, cause);
    else
        dwarf_setalt(files->dwarf.dwarf, files->shared_dwarf.dwarf);
    return !cause;
}

static void open_dwarf(const mp_module_context *context)
{
    mp_module_files *files = context->files;
    files->tried_dwarf = true;
    const mp_found_file *file = files->debug_file.elf ? &files->debug_file : &files->binary;
    if (!mp_has_dwarf(file->elf)) {
        files->download = mp_download_debug_file(context->finder, context->module);
        file = &files->download;
    }
    if (!mp_has_dwarf(file->elf)) {
        if (files->debug_file.cause)
            note_no_lines(context, "its debug file", files->debug_file.path,
                          mp_file_cause_text(files->debug_file.cause));
        return;
    }
    files->units.path = file->path;
    files->units.options = context->finder->options;
    const char *cause = mp_dwarf_file_open(&files->dwarf, file->elf, false);
    if (!cause && link_shared_dwarf(context, file))
        cause = mp_units_load(context->finder->store, &files->units, files->dwarf.dwarf);
    note_bad_dwarf(context, cause);
}

/* MiniDebugInfo leaves out what the dynamic symbol table has. */
static void open_symtab(const mp_module_context *context)
{
    mp_store *store = context->finder->store;
    mp_module_files *files = context->files;
    files->tried_symtab = true;
    const mp_address_list all = {0}, wanted = files->expected;
    if (mp_symtab_load(store, &files->symtab, files->binary.elf, SHT_SYMTAB, wanted) ||
        mp_symtab_load(store, &files->symtab, files->debug_file.elf, SHT_SYMTAB, wanted) ||
        mp_symtab_load(store, &files->symtab, files->download.elf, SHT_SYMTAB, wanted))
        return;
    const bool is_libc =
        mp_name_is_among(mp_base_name(context->module->path), "libc.so.6|libc-2.*|");
    mp_symtab_load(store, &files->symtab, files->binary.elf, SHT_DYNSYM, is_libc ? all : wanted);
    if (is_libc)
        mp_libc_names_load(&files->libc_names, &files->symtab);
    const char *cause = mp_open_mini_debug_info(files->binary.elf, &files->mini_debug_info);
    if (cause)
        files->symtab_warning = sentence(context,
                                         "%s: only exported functions have names, since its "
                                         ".gnu_debugdata section cannot be used (%s); --debug-dir "
                                         "can point to its debug file",
                                         context->module->path, cause);
    else
        mp_symtab_load(store, &files->mini_symtab, files->mini_debug_info.elf, SHT_SYMTAB, all);
}

static const char *symbol_at(const mp_module_context *context, uint64_t address)
{
    mp_module_files *files = context->files;
    if (!files->tried_symtab)
        open_symtab(context);
    if (!files->expected.count)
        mp_symtab_complete(context->finder->store, &files->symtab);
    const char *symbol = mp_symtab_find(&files->symtab, address);
    symbol = symbol ? symbol : mp_symtab_find(&files->mini_symtab, address);
    return symbol ? symbol : mp_libc_names_find(&files->libc_names, address);
}

/* One warning stands for all of a module's .dwo files, since they mostly go missing together. */
static const char *split_warning(const mp_module_context *context, mp_unit *unit)
{
    mp_module_files *files = context->files;
    if (files->split_warning)
        return files->split_warning;
    const char *package = sentence(context, "%s.dwp", context->module->path);
    return files->split_warning = sentence(
               context,
               "%s: inlined calls are not shown, since %s cannot be used (%s)%s; --debug-dir can "
               "point to the .dwo files of the build that was profiled",
               context->module->path, mp_split_name(&unit->root), unit->split_cause,
               access(package, F_OK) == 0 ? " and .dwp packages are not read" : "");
}

static void name_from_dwarf(const mp_module_context *context, uint64_t address,
                            mp_address_names *names)
{
    mp_store *store = context->finder->store;
    mp_module_files *files = context->files;
    if (!files->tried_dwarf)
        open_dwarf(context);
    mp_unit *unit = mp_units_find(store, &files->units, address);
    if (unit) {
        names->count =
            mp_inlines_at(store, context->texts, unit, address, names->symbols, names->linkage);
        note_bad_dwarf(context, unit->lines_cause);
    }
    if (unit && unit->split_cause)
        names->warning = split_warning(context, unit);
    else if (!names->symbols->line)
        names->warning = files->lines_warning;
}

static void name_from_symtab(const mp_module_context *context, uint64_t address,
                             mp_address_names *names)
{
    mp_symbol *outer = &names->symbols[names->count - 1];
    const char *symbol = symbol_at(context, address);
    names->linkage[names->count - 1] = symbol;
    if (*outer->function)
        return;
    char name[MP_NAME_SIZE];
    mp_demangle(symbol ? symbol : "", name);
    outer->function = mp_intern(context->finder->store, context->texts, name);
    if (!symbol && !names->warning)
        names->warning = context->files->symtab_warning;
}

void mp_module_name(const mp_module_context *context, uint64_t address, mp_lookup_depth detail,
                    mp_address_names *names)
{
    const mp_module_files *files = context->files;
    names->count = 1;
    names->symbols[0] = (mp_symbol){"", "", 0};
    names->linkage[0] = names->warning = NULL;
    if (detail == MP_DETAIL_LINES)
        name_from_dwarf(context, address, names);
    if (!*names->symbols[names->count - 1].function || !names->linkage[names->count - 1])
        name_from_symtab(context, address, names);
    if (names->count == 1 && !*names->symbols->function && !*names->symbols->file)
        names->count = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *linkage = names->linkage[i];
        if (!linkage || strcmp(linkage, names->symbols[i].function) == 0 ||
            strnlen(linkage, MP_NAME_SIZE) == MP_NAME_SIZE)
            names->linkage[i] = "";
    }
    names->has_file = files->binary.elf || files->debug_file.elf || files->download.elf;
    const char *sysroot = context->finder->options->sysroot;
    /* The kernel's vDSO has a name but never had a file. */
    if (!names->has_file && strchr(context->module->path, '/'))
        names->warning = sentence(
            context,
            "%.2000s%.4000s: no names (%s), so offsets are shown; --debug-dir "
            "or --sysroot can point to the build that was profiled",
            sysroot ? sysroot : "", context->module->path, mp_file_cause_text(files->binary.cause));
    if (!names->warning)
        names->warning = "";
}
