/* What is wrong with an input or an option, in the words that the tools and libmpheap share. */
#ifndef MP_DIAGNOSE_COMPLAINT_H
#define MP_DIAGNOSE_COMPLAINT_H

#include <limits.h>
#include <mp/reader.h>

typedef struct {
    char text[4 * PATH_MAX]; /* one line, not escaped */
} mp_complaint;

/* Sets the text, and gives MP_MISUSE. */
mp_status mp_complain(mp_complaint *complaint, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Says why a call on the reader failed, and gives that status. */
mp_status mp_complain_of_reader(mp_complaint *complaint, const mp_reader *reader);

/* For when reading is over. False if the input was neither refused, corrupt, healed nor unfinished.
 * One that was healed and is unfinished has two things said of it, as `part` 0 and 1. */
enum { MP_COMPLAINT_PARTS = 2 };
bool mp_complain_of_input(mp_complaint *complaint, mp_reader *reader, size_t input, int part);

#endif
