/* The notes that the run's processes have sent, kept to be shown once each at the end. */
#ifndef MP_KEEPER_NOTES_H
#define MP_KEEPER_NOTES_H

#include <stdbool.h>
#include <stddef.h>

enum { MOST_NOTES = 8 };

typedef struct {
    char *texts[MOST_NOTES];
    size_t count;
    bool more; /* some did not fit */
} mp_notes;

void mp_notes_add(mp_notes *all, const char *text);

/* Leaves the list empty. */
void mp_notes_free(mp_notes *all);

#endif
