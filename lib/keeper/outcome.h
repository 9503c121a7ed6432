/* What became of a stream that the keeper watched. */
#ifndef MP_KEEPER_OUTCOME_H
#define MP_KEEPER_OUTCOME_H

#include "lib/keeper/rights.h"
#include "lib/session/files.h"

#include <mp/reader.h>

typedef struct {
    char *path; /* NULL if streamed, or if the file goes on after an exec */
    mp_file_identity identity;
    uint32_t pid;
    mp_ending ending;
    mp_rights rights;
    uint64_t dropped;
    int write_errno;
    bool resumed; /* the process has a stream after that error */
    bool sealed, has_symbols, foreign;
    bool had_no_tail; /* so only the file knows of the ending and of losses */
} mp_outcome;

/* Whether its path now leads to another file. */
bool mp_outcome_is_displaced(const mp_outcome *file);

/* Adds its file, if that is still there. The outcome must outlast the reader. */
bool mp_outcome_add_to_reader(mp_outcome *file, mp_reader *reader);

#endif
