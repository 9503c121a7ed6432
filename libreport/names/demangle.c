#include "libreport/names/demangle.h"

#include <setjmp.h>
#include <stdio.h>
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

static bool run_demanglers(const char *symbol, char *name)
{
    name_buffer buffer = {.text = name};
    if (setjmp(buffer.full))
        return true;
    /* Rust's legacy names are also valid C++ names, so Rust goes first. */
    if (rust_demangle_callback(symbol, 0, append, &buffer) && buffer.length)
        return true;
    buffer.length = 0;
    /* Its own limit refuses symbols over 1 KiB, which templates pass; ours bounds its stack. */
    return cplus_demangle_v3_callback(symbol, DMGL_NO_RECURSE_LIMIT, append, &buffer) &&
           buffer.length;
}

static void cut_suffixes(char *symbol)
{
    static const char *const suffixes[] = {"@",      ".cold",      ".constprop.", ".isra.",
                                           ".llvm.", ".lto_priv.", ".part.",      ".localalias"};
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        char *at = strstr(symbol, suffixes[i]);
        if (at && at > symbol)
            *at = '\0';
    }
}

bool mp_demangle(const char *symbol, char name[MP_NAME_SIZE])
{
    char plain[MP_NAME_SIZE];
    snprintf(plain, sizeof plain, "%s", symbol);
    cut_suffixes(plain);
    if (plain[0] == '_' && (plain[1] == 'Z' || plain[1] == 'R') && run_demanglers(plain, name))
        return true;
    memcpy(name, plain, strlen(plain) + 1);
    return false;
}
