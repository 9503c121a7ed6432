/* Which names of options, variables and headers stand for a secret. docs/privacy.md lists them.
 * Nothing here allocates or depends on the locale. */
#ifndef MP_BASE_SECRETS_VOCABULARY_H
#define MP_BASE_SECRETS_VOCABULARY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *start;
    size_t size;
} mp_word;

static inline bool mp_is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool mp_is_letter(char c)
{
    return mp_is_capital(c) || (c >= 'a' && c <= 'z');
}

/* Ignores case. The list is in small letters, with a space after each entry. An entry that starts
 * with a '*' matches the end of a word. */
bool mp_word_is_listed(mp_word word, const char *list);

bool mp_names_a_secret(mp_word name);

#endif
