#include "lib/symbols/shorten.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* The end of the name, before a note such as " [clone .cold]". */
static const char *end_before_clones(const char *printed)
{
    const char *clone = strstr(printed, " [clone "), *llvm = strstr(printed, " (.llvm.");
    return clone ? clone : llvm ? llvm : printed + strlen(printed);
}

static bool ends_with(const char *start, const char *end, const char *suffix)
{
    size_t size = strlen(suffix);
    return (size_t)(end - start) >= size && memcmp(end - size, suffix, size) == 0;
}

static bool has_rust_hash(const char *start, const char *end)
{
    enum { HASH_DIGITS = 16 };
    return end - start > HASH_DIGITS && ends_with(start, end - HASH_DIGITS, "::h") &&
           strspn(end - HASH_DIGITS, "0123456789abcdef") == HASH_DIGITS;
}

/* A C++ demangler only parts a legacy Rust symbol with "::". That can be undone, and then Rust's
 * demangler does the rest. */
static bool demangle_as_rust(const char *part, const char *end, char *name)
{
    char symbol[MP_NAME_SIZE] = "_ZN";
    for (size_t length = strlen(symbol); part < end && length < sizeof symbol;) {
        const char *colons = memmem(part, (size_t)(end - part), "::", 2);
        int size = (int)((colons ? colons : end) - part);
        length += (size_t)snprintf(symbol + length, sizeof symbol - length, "%d%.*s%s", size, size,
                                   part, colons ? "" : "E");
        part = colons ? colons + 2 : end;
    }
    return mp_demangle(symbol, name);
}

/* The parenthesis that opens the parameters, or NULL if the name does not end in any. */
static const char *find_parameters(const char *start, const char *end)
{
    static const char *const qualifiers[] = {" &&", " &", " volatile", " const"};
    for (size_t i = 0; i < sizeof qualifiers / sizeof *qualifiers; i++)
        if (ends_with(start, end, qualifiers[i]))
            end -= strlen(qualifiers[i]);
    /* Debug information names an inlined function without its parameters. */
    if (!ends_with(start, end, ")") || ends_with(start, end, "::operator()") ||
        strcmp(start, "operator()") == 0)
        return NULL;
    size_t depth = 0;
    while (--end > start) {
        depth += *end == ')';
        if (*end == '(' && --depth == 0)
            return end;
    }
    return NULL;
}

static bool is_identifier(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* As in "Shape::area() const::{lambda()#1}". */
static bool starts_qualifier(const char *text)
{
    return *text == '&' || (strncmp(text, "const", 5) == 0 && !is_identifier(text[5]));
}

/* The return type ends at the last space that is outside brackets and an operator's name. */
static const char *skip_return_type(const char *start, const char *end)
{
    static const char operator_word[] = "operator";
    const char *name = start;
    size_t depth = 0, size = strlen(operator_word);
    for (const char *at = start; at < end; at++) {
        if (!depth && strncmp(at, operator_word, size) == 0 && !is_identifier(at[size]) &&
            (at == start || !is_identifier(at[-1])))
            break;
        if (strchr("<({[", *at))
            depth++;
        else if (strchr(">)}]", *at))
            depth -= depth > 0;
        else if (*at == ' ' && !depth && !starts_qualifier(at + 1))
            name = at + 1;
    }
    return name;
}

void mp_shorten_name(const char *printed, char name[MP_NAME_SIZE])
{
    const char *end = end_before_clones(printed), *parameters = find_parameters(printed, end);
    if (parameters && (is_identifier(*printed) || *printed == '(')) {
        const char *start = skip_return_type(printed, parameters);
        snprintf(name, MP_NAME_SIZE, "%.*s", (int)(parameters - start), start);
    } else if (!has_rust_hash(printed, end) || !demangle_as_rust(printed, end, name)) {
        mp_demangle(printed, name);
    }
}
