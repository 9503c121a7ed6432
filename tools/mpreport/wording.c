#include "tools/mpreport/wording.h"

#include "lib/base/text.h"
#include "tools/common/cli.h"

static int add_word(mp_sentences *words, const char *lead, const char *name, const char *value)
{
    char *quoted = mp_text_escaped(MP_TEXT_SHELL, value ? value : ""), *word = NULL;
    if (!quoted ||
        asprintf(&word, "%s%s%s%s", lead, name, *name && value ? "=" : "", value ? quoted : "") < 0)
        word = NULL;
    free(quoted);
    if (!word || !MP_APPEND(*words)) {
        free(word);
        return cli_out_of_memory();
    }
    words->items[words->count - 1] = word;
    return EXIT_DONE;
}

int wording_add_option(mp_sentences *words, const char *name, const char *value)
{
    return add_word(words, "--", name, value);
}

int wording_add_file(mp_sentences *words, const char *path)
{
    return add_word(words, path[0] == '-' && path[1] ? "./" : "", "", path);
}

static void free_words(mp_sentences *words)
{
    for (size_t i = 0; i < words->count; i++)
        free((void *)(uintptr_t)words->items[i]); /* NOLINT(performance*) */
    free(words->items);
}

void wording_free(mp_wording *wording)
{
    free_words(&wording->filters);
    free_words(&wording->question);
    free_words(&wording->inputs);
}
