#include "lib/symbols/demangle.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

typedef struct {
    char *text;
    size_t length;
    jmp_buf full;
} name_buffer;

/* A short symbol can stand for a name of exponential length, and the demanglers have no other way
 * to be stopped. */
static void append(const char *piece, size_t length, void *context)
{
    name_buffer *buffer = context;
    size_t room = MP_NAME_SIZE - 1 - buffer->length;
    size_t taken = length < room ? length : room;
    memcpy(buffer->text + buffer->length, piece, taken);
    buffer->length += taken;
    buffer->text[buffer->length] = '\0';
    if (taken < length)
        longjmp(buffer->full, 1);
}

typedef int demangler(const char *symbol, int options, demangle_callbackref append, void *context);

static bool run_demangler(demangler *demangle, int options, const char *symbol, char *name)
{
    name_buffer buffer = {.text = name};
    if (setjmp(buffer.full))
        return true;
    return demangle(symbol, options, append, &buffer) && buffer.length;
}

static bool demangle_cxx(const char *symbol, int options, char *name)
{
    /* Its own limit refuses symbols over 1 KiB, which templates pass; ours bounds its stack. */
    return strncmp(symbol, "_Z", 2) == 0 &&
           run_demangler(cplus_demangle_v3_callback, options | DMGL_NO_RECURSE_LIMIT, symbol, name);
}

/* Where a Rust symbol ends and its suffixes begin, or 0 if it cannot be one. A legacy symbol spells
 * "::" as "..", so only the lengths before its parts tell a suffix from a path. */
static size_t rust_length(const char *symbol)
{
    if (strncmp(symbol, "_R", 2) == 0)
        return strcspn(symbol, ".$");
    if (strncmp(symbol, "_ZN", 3) != 0)
        return 0;
    const char *at = symbol + 3, *end = symbol + strlen(symbol);
    while (*at >= '1' && *at <= '9') {
        char *part;
        unsigned long length = strtoul(at, &part, 10);
        if (length > (size_t)(end - part))
            return 0;
        at = part + length;
    }
    return *at == 'E' && (!at[1] || at[1] == '.') ? (size_t)(at + 1 - symbol) : 0;
}

static bool demangle_rust(const char *symbol, char *name)
{
    char bare[MP_NAME_SIZE];
    size_t length = rust_length(symbol);
    snprintf(bare, sizeof bare, "%.*s", (int)length, symbol);
    return length && run_demangler(rust_demangle_callback, 0, bare, name);
}

/* The length of the clone suffix that the text ends in, or 0. In these, '#' is a number. */
static size_t suffix_length(const char *text, size_t length)
{
    static const char *const suffixes[] = {
        ".cold",          ".cold.#",     ".part.#",  ".isra.#",   ".constprop.#",
        ".lto_priv.#",    ".localalias", ".llvm.#",  ".__uniq.#", ".localalias.#",
        ".specialized.#", ".__part.#",   ".argprom", ".argelim",  ".cfi"};
    size_t stem = length;
    while (stem && text[stem - 1] >= '0' && text[stem - 1] <= '9')
        stem--;
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        size_t size = strcspn(suffixes[i], "#");
        bool numbered = suffixes[i][size];
        if (numbered == (stem < length) && size < stem &&
            memcmp(text + stem - size, suffixes[i], size) == 0)
            return length - stem + size;
    }
    return 0;
}

/* Only at the end: in a Go name such as "store.coldCache.Get", the same letters are the name. */
static void copy_without_suffixes(const char *symbol, char *name)
{
    size_t length = strlen(symbol);
    for (size_t suffix; (suffix = suffix_length(symbol, length));)
        length -= suffix;
    snprintf(name, MP_NAME_SIZE, "%.*s", (int)length, symbol);
}

static void copy_without_version(const char *symbol, char *plain)
{
    snprintf(plain, MP_NAME_SIZE, "%s", symbol);
    if (*plain)
        plain[1 + strcspn(plain + 1, "@")] = '\0';
}

bool mp_demangle(const char *symbol, char name[MP_NAME_SIZE])
{
    char plain[MP_NAME_SIZE];
    copy_without_version(symbol, plain);
    /* Rust's legacy names are also valid C++ names, so Rust goes first. Without DMGL_PARAMS, the
     * C++ demangler stops before any suffix. */
    if (demangle_rust(plain, name) || demangle_cxx(plain, 0, name))
        return true;
    copy_without_suffixes(plain, name);
    return false;
}

void mp_demangle_signature(const char *symbol, char name[MP_NAME_SIZE])
{
    char plain[MP_NAME_SIZE];
    copy_without_version(symbol, plain);
    if (demangle_cxx(plain, DMGL_PARAMS | DMGL_ANSI, name))
        return;
    /* The demangler refuses some suffixes: all of those after a name that has no parameters. */
    char bare[MP_NAME_SIZE];
    copy_without_suffixes(plain, bare);
    if (!demangle_cxx(bare, DMGL_PARAMS | DMGL_ANSI, name) && !demangle_rust(plain, name))
        memcpy(name, plain, strlen(plain) + 1);
}
