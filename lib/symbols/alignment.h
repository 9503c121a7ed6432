/* Pairs the lines of a file before an edit with those after it, knowing only the lines that are in
 * stacks. Lines pair up within a function and in order. An edit shifts all that follows it alike,
 * so pairs that keep the shift of the pair above are preferred, and so are those that allocate
 * alike. A function that is left over, having changed places with another, is aligned by itself. */
#ifndef MP_SYMBOLS_ALIGNMENT_H
#define MP_SYMBOLS_ALIGNMENT_H

#include "lib/base/vector.h"

typedef struct mp_code_line mp_code_line;
struct mp_code_line {
    const char *function; /* equal names have equal pointers */
    uint32_t number;
    double bytes, blocks;  /* allocated beneath it */
    mp_code_line *partner; /* the result; NULL at first */
};

typedef struct {
    mp_code_line *items; /* by number */
    size_t count;
} mp_code_lines;

/* False if there is no memory. */
bool mp_align_lines(mp_code_lines before, mp_code_lines after);

#endif
