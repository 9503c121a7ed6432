/* The notes that the run's processes have sent, kept to be shown once each at the end. */
#ifndef MP_KEEPER_NOTES_H
#define MP_KEEPER_NOTES_H

#include <stdbool.h>
#include <stddef.h>

enum { MOST_NOTES = 8 };

typedef struct {
    char *texts[MOST_NOTES];
    size_t count;
    bool more;
} notes;

void notes_add(notes *all, const char *text);

/* Both leave the list empty. */
void notes_say(notes *all);
void notes_free(notes *all);

#endif
