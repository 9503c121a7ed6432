/* One pass over an argument, which may be a whole script. It looks at each name and each URL.
 *
 * How far a value reaches depends on where its name stands. If the name is in the first word of an
 * argument or of a quoted string, the rest of that is the value, spaces and all. Elsewhere the
 * value is one word of the shell. In doubt, more is masked. */
#include "lib/base/secrets/mask.h"

#include "lib/base/secrets/vocabulary.h"

#include <string.h>

#define SPACES " \t\r\n"
#define QUOTES "'\""
#define DIGITS "0123456789"

enum { MASK_SIZE = 3, SHORTEST_URL_TOKEN = 20 };

/* Well-known options whose letter does not say that a secret follows. */
static const struct mp_secret_option {
    const char *programs, *letter, *long_form;
    bool only_attached; /* a word after it is something else */
} secret_options[] = {
    {"mysql mysqladmin mysqldump mariadb ", "-p", NULL, true},
    {"mongo mongodump mongorestore mongosh sshpass ", "-p", NULL, false},
    {"curl ", "-u", "--user", false},
    {"redis-cli valkey-cli ", "-a", NULL, false},
};

typedef struct {
    mp_secret_masker *masker;
    const char *from;
    char *to;           /* never past `from` */
    char previous;      /* the character before `from`, or 0 */
    char quote;         /* that is open, or 0 */
    bool in_first_word; /* of an argument that is no script, or of the open quote */
} secret_scan;

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static size_t name_size(const char *text)
{
    size_t size = 0;
    while (mp_is_letter(text[size]) || is_one_of(text[size], DIGITS "-_."))
        size++;
    return size;
}

static void keep(secret_scan *scan, size_t size)
{
    for (; size; size--) {
        char c = *scan->to++ = *scan->from++;
        if (is_one_of(c, QUOTES) && scan->previous != '\\' && (!scan->quote || scan->quote == c)) {
            scan->quote = (char)(scan->quote ? 0 : c);
            scan->in_first_word = scan->quote;
        } else if (is_one_of(c, SPACES)) {
            scan->in_first_word = false;
        }
        scan->previous = c;
    }
}

static void hide(secret_scan *scan, size_t size)
{
    for (size_t i = 0; i < size && i < MASK_SIZE; i++)
        *scan->to++ = '*';
    scan->from += size;
    scan->previous = '*';
}

/* Up to one of `ends` that no backslash escapes. */
static size_t size_until(const char *text, const char *ends)
{
    size_t size = 0;
    while (text[size] && !strchr(ends, text[size]))
        size += text[size] == '\\' && text[size + 1] ? 2 : 1;
    return size;
}

/* Up to one of `ends` outside the word's own quotes, or to the end of the quote around it. */
static size_t shell_word_size(const char *text, const char *ends, char open_quote)
{
    size_t size = 0;
    while (text[size] && !strchr(ends, text[size]) && (!size || text[size] != open_quote)) {
        char c = text[size++];
        if (is_one_of(c, QUOTES))
            size += size_until(text + size, (char[]){c, 0});
        if (is_one_of(c, QUOTES "\\") && text[size])
            size++;
    }
    return size;
}

/* `separator` stands before the value's name. In a list of pairs, the next one ends the value. */
static size_t value_size(const secret_scan *scan, bool takes_rest, char separator)
{
    const char *value = scan->from;
    char ends[] = {(char)(separator == '?' ? '&' : separator), scan->quote, 0};
    bool in_list = is_one_of(separator, "?&;,");
    if (takes_rest && !in_list && !scan->quote)
        return strlen(value);
    if (takes_rest && !is_one_of(*value, QUOTES))
        return size_until(value, in_list ? ends : ends + 1);
    /* Such a value may be a script's literal, and so may one that was masked before. */
    if (is_one_of(*value, QUOTES) || strncmp(value, "***", MASK_SIZE) == 0)
        return shell_word_size(value, SPACES ";&|,)]}", scan->quote);
    return shell_word_size(value, scan->quote ? SPACES : SPACES ";&|", scan->quote);
}

/* As in "-pass 2" and "--auth none". */
static bool is_plain_setting(mp_word value)
{
    return (value.size == 1 && is_one_of(*value.start, DIGITS)) ||
           mp_word_is_listed(value, "true false yes no on off none ");
}

static void mask_value(secret_scan *scan, bool takes_rest, char separator)
{
    mp_word scheme = {scan->from, strcspn(scan->from, " ")};
    if (mp_word_is_listed(scheme, "basic bearer digest negotiate token ")) {
        keep(scan, scheme.size + strspn(scan->from + scheme.size, " "));
        scan->masker->value_is_next = !*scan->from;
    }
    mp_word value = {scan->from, value_size(scan, takes_rest, separator)};
    if (!is_plain_setting(value))
        hide(scan, value.size);
}

/* After an option that may also stand alone, as psql's --password does. */
static void mask_unless_option(secret_scan *scan, bool takes_rest)
{
    const char *next = scan->from;
    if (next[0] != '-' || (next[1] != '-' && strcspn(next, SPACES) > 2))
        mask_value(scan, takes_rest, 0);
}

/* The value is the next argument, the next word, or the next string of a list in a script. */
static void mask_next_word(secret_scan *scan)
{
    const char *next = scan->from;
    if (scan->quote && *next == scan->quote)
        next += 1 + (next[1] == ',');
    else if (*next && !is_one_of(*next, SPACES))
        return;
    while (is_one_of(*next, SPACES) || (next[0] == '\\' && next[1] == '\n'))
        next++;
    keep(scan, (size_t)(next - scan->from));
    scan->masker->value_is_next = !*next;
    mask_unless_option(scan, false);
}

static bool is_header_name(mp_word name)
{
    return mp_is_capital(*name.start) || strncmp(name.start, "x-", 2) == 0 ||
           mp_word_is_listed(name, "*authorization ");
}

/* The size of what joins a name to its value, or 0. A colon alone is too common to count, as in
 * vault-token:latest, unless the name is a header's. */
static size_t joint_size(mp_word name, const char *after)
{
    if (after[0] == '=')
        return after[1] != '=' || !is_one_of(after[2], " " QUOTES);
    size_t escaped = after[0] == '\\';
    size_t size = is_one_of(after[escaped], QUOTES) ? escaped + 1 : 0;
    bool is_quoted = size;
    size += strspn(after + size, " ");
    char sign = after[size];
    if (!is_one_of(sign, ":=") || after[size + 1] == sign)
        return 0;
    size_t spaces = strspn(after + size + 1, " ");
    char first = after[size + 1 + spaces];
    bool joins = sign == '=' ? is_one_of(first, QUOTES)
                             : is_quoted || spaces || !first || is_header_name(name);
    return joins ? size + 1 + spaces : 0;
}

/* True if the name is the option that takes a secret in the program that was named last. */
static bool follow_programs(mp_secret_masker *masker, mp_word name)
{
    for (size_t i = 0;
         !masker->may_be_option_value && i < sizeof secret_options / sizeof *secret_options; i++)
        if (mp_word_is_listed(name, secret_options[i].programs))
            masker->option = &secret_options[i];
    const struct mp_secret_option *option = masker->option;
    return option && (strncmp(name.start, option->letter, 2) == 0 ||
                      (option->long_form && name.size == strlen(option->long_form) &&
                       memcmp(name.start, option->long_form, name.size) == 0));
}

static void scan_secret_option(secret_scan *scan, mp_word name)
{
    bool only_attached = scan->masker->option->only_attached, is_long = name.start[1] == '-';
    scan->masker->option = NULL;
    keep(scan, is_long ? name.size + (name.start[name.size] == '=') : 2);
    if (*scan->from && *scan->from != scan->quote && !is_one_of(*scan->from, SPACES))
        mask_value(scan, scan->in_first_word, 0);
    else if (!only_attached)
        mask_next_word(scan);
}

static void scan_name(secret_scan *scan)
{
    mp_word name = {scan->from, name_size(scan->from)};
    char separator = scan->previous;
    bool is_option = *name.start == '-' && (!separator || strchr(SPACES QUOTES, separator));
    if (follow_programs(scan->masker, name) && is_option) {
        scan_secret_option(scan, name);
        return;
    }
    size_t joint = joint_size(name, name.start + name.size);
    bool is_secret = (joint || is_option) && mp_names_a_secret(name);
    /* The quote around a key of JSON does not hold the value. */
    bool takes_rest = scan->in_first_word && !is_one_of(name.start[name.size], QUOTES "\\ ");
    bool is_header = name.start[name.size] == ':';
    keep(scan, name.size + (is_secret ? joint : 0));
    if (is_secret && is_header && !*scan->from)
        scan->masker->value_is_next = true;
    else if (is_secret && joint)
        mask_value(scan, takes_rest, separator);
    else if (is_secret)
        mask_next_word(scan);
}

/* From just after "://". People leave '/' and '@' unescaped in passwords, so one lasts until the
 * last '@' before the host's end, unless it starts as a port does. */
static void scan_url(secret_scan *scan)
{
    const char *user = scan->from;
    size_t size = strcspn(user, SPACES QUOTES ":/[");
    if (user[size] != ':') {
        size_t token = strcspn(user, SPACES QUOTES "/.@");
        if (user[token] == '@' && token >= SHORTEST_URL_TOKEN)
            hide(scan, token);
        return;
    }
    const char *password = user + size + 1;
    size_t digits = strspn(password, DIGITS);
    const char *at = password + strcspn(password, SPACES "@");
    if (*at != '@' || (digits && is_one_of(password[digits], "/,;" QUOTES)))
        return;
    for (const char *host = at; *host && !strchr(SPACES QUOTES "/?,;", *host); host++)
        at = *host == '@' ? host : at;
    keep(scan, size + 1);
    hide(scan, (size_t)(at - password));
}

/* As in sh -c and bash -lc. */
static bool announces_script(const char *argument)
{
    size_t size = strlen(argument);
    return argument[0] == '-' && argument[1] != '-' && size <= 5 && argument[size - 1] == 'c';
}

void mp_mask_secrets(mp_secret_masker *masker, char *argument)
{
    secret_scan scan = {.masker = masker,
                        .from = argument,
                        .to = argument,
                        .in_first_word = !masker->script_is_next || !strpbrk(argument, SPACES)};
    bool is_value = masker->value_is_next;
    masker->value_is_next = false;
    masker->script_is_next = announces_script(argument);
    bool is_long_option = strncmp(argument, "--", 2) == 0 && argument[2];
    masker->may_be_option_value |= is_long_option;
    if (is_value)
        mask_unless_option(&scan, true);
    while (*scan.from) {
        if (strncmp(scan.from, "://", 3) == 0) {
            keep(&scan, 3);
            scan_url(&scan);
        } else if (name_size(scan.from)) {
            scan_name(&scan);
        } else {
            /* Another command begins. */
            if (!scan.quote && !scan.in_first_word && is_one_of(*scan.from, ";|&"))
                masker->option = NULL;
            keep(&scan, 1);
        }
    }
    *scan.to = 0;
    masker->may_be_option_value = is_long_option && !strchr(argument, '=');
}
