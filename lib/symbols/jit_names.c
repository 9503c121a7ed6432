#include "lib/symbols/jit_names.h"

#include <stdlib.h>
#include <string.h>

static char *after(char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Cuts ":12" off the end, or gives 0. */
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (!digits || colon[1 + digits])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* Both a function's name and a path may hold blanks. */
static char *blank_before_script(char *text)
{
    char *blank = strstr(text, " file://");
    if (!blank)
        blank = strstr(text, " /");
    return blank ? blank : strrchr(text, ' ');
}

static mp_symbol parse_v8(char *text)
{
    /* The mark of the compiler's tier, which is one function's business. */
    text += strspn(text, "~^+*'");
    mp_symbol symbol = {text, "", 0};
    char *blank = blank_before_script(text);
    uint32_t last = blank ? cut_number(blank) : 0;
    if (last) {
        uint32_t before_column = cut_number(blank);
        char *path = after(blank + 1, "file://");
        *blank = '\0';
        symbol.file = path ? path : blank + 1;
        symbol.line = before_column ? before_column : last;
    }
    if (!*text)
        symbol.function = "(anonymous)";
    return symbol;
}

mp_symbol mp_parse_jit_name(char *text)
{
    static const char *const v8_tags[] = {
        "JS:", "LazyCompile:", "Function:", "Eval:", "Script:", "InterpretedFunction:"};
    for (size_t i = 0; i < sizeof v8_tags / sizeof *v8_tags; i++)
        if (after(text, v8_tags[i]) && !after(text + strlen(v8_tags[i]), ":"))
            return parse_v8(text + strlen(v8_tags[i]));
    char *method = strchr(text, ' ');
    char *end = method ? method + 1 + strcspn(method + 1, " (:") : NULL;
    if (!end || *end != '(' || !memchr(method, '.', (size_t)(end - method)))
        return (mp_symbol){text, "", 0};
    *end = '\0';
    return (mp_symbol){method + 1, "", 0};
}
