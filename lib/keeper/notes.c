#include "lib/keeper/notes.h"

#include "tools/common/cli.h"

#include <stdlib.h>
#include <string.h>

void notes_add(notes *all, const char *text)
{
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->texts[i], text) == 0)
            return;
    if (all->count < MOST_NOTES && (all->texts[all->count] = strdup(text)))
        all->count++;
    else
        all->more = true;
}

void notes_say(notes *all)
{
    for (size_t i = 0; i < all->count; i++)
        cli_say("%s", all->texts[i]);
    if (all->more)
        cli_say("there are more notes; mpcat --events=note lists those that the files hold");
    notes_free(all);
}

void notes_free(notes *all)
{
    for (size_t i = 0; i < all->count; i++)
        free(all->texts[i]);
    *all = (notes){0};
}
