/* The last word of a name says what the value is: --api-token is a secret, and --token-file is a
 * path. Where that word has other meanings, the one before it decides. */
#include "lib/base/secrets/vocabulary.h"

#include <string.h>

static const char secret_words[] =
    "*password *passwords *passwd *passphrase passcode *secret credential credentials "
    "*authorization "
    "auth masterauth bearer jwt cookie pw pwd passin passout requirepass sshpass dbpass *storepass "
    "*keypass *apikey *accesskey *secretkey *privatekey authkey ";

/* These leave the meaning to the word before them, as in SECRET_KEY_BASE. */
static const char neutral_words[] = "b base hash hex string value dev prod staging ";

/* These make a switch of a name, and what follows a switch is not its value. */
static const char switch_words[] = "no ask prompt skip show empty disable enable without ";

static const char harmless_tokens[] =
    "bos cls end eos eot first last mask max min next num pad per "
    "sep special start stop unk ";
static const char harmless_passes[] = "backward first forward last llvm max multi one opt per "
                                      "print render run second single two ";
static const char secret_keys[] = "access account admin api app application auth client encryption "
                                  "hmac licence license master private secret session shared "
                                  "signing subscription ";
static const char harmless_keys[] = "cache foreign group hash partition primary public sort ";

bool mp_word_is_listed(mp_word word, const char *list)
{
    for (const char *end; (end = strchr(list, ' ')); list = end + 1) {
        bool any_start = *list == '*';
        size_t size = (size_t)(end - list) - any_start, same = 0;
        if (any_start ? word.size < size : word.size != size)
            continue;
        const char *compared = word.start + word.size - size;
        while (same < size && (compared[same] | ('a' - 'A')) == list[any_start + same])
            same++;
        if (same == size)
            return true;
    }
    return false;
}

/* Takes it off the name. Words are letters, parted by anything else or as in camelCase. */
static mp_word take_last_word(mp_word *name)
{
    const char *end = name->start + name->size;
    while (end > name->start && !mp_is_letter(end[-1]))
        end--;
    const char *start = end;
    while (start > name->start && mp_is_letter(start[-1]) &&
           !(start < end && mp_is_capital(start[0]) && !mp_is_capital(start[-1])))
        start--;
    name->size = (size_t)(start - name->start);
    return (mp_word){start, (size_t)(end - start)};
}

static bool is_exactly(mp_word word, const char *text)
{
    return word.size == strlen(text) && memcmp(word.start, text, word.size) == 0;
}

bool mp_names_a_secret(mp_word name)
{
    if (is_exactly(name, "PWD"))
        return false;
    if (name.size > 2 && memcmp(name.start, "-D", 2) == 0)
        name = (mp_word){name.start + 2, name.size - 2};
    mp_word last = take_last_word(&name);
    while (mp_word_is_listed(last, neutral_words))
        last = take_last_word(&name);
    mp_word before = take_last_word(&name);
    if (mp_word_is_listed(before, switch_words))
        return false;
    if (mp_word_is_listed(last, "*token "))
        return !mp_word_is_listed(before, harmless_tokens);
    if (mp_word_is_listed(last, "pass "))
        return !mp_word_is_listed(before, harmless_passes);
    /* A variable such as STRIPE_KEY is named for its service, and no list has all of those. */
    if (is_exactly(last, "KEY") && before.size)
        return !mp_word_is_listed(before, harmless_keys);
    if (mp_word_is_listed(last, "key "))
        return mp_word_is_listed(before, secret_keys);
    return mp_word_is_listed(last, secret_words);
}
