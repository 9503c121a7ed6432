#include "lib/keeper/notes.h"

#include <stdlib.h>
#include <string.h>

void mp_notes_add(mp_notes *all, const char *text)
{
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->texts[i], text) == 0)
            return;
    if (all->count < MOST_NOTES && (all->texts[all->count] = strdup(text)))
        all->count++;
    else
        all->more = true;
}

void mp_notes_free(mp_notes *all)
{
    for (size_t i = 0; i < all->count; i++)
        free(all->texts[i]);
    *all = (mp_notes){0};
}
