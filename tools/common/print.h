/* The indented lines in which mpcheck and mprepair say what a capture holds and lacks. */
#ifndef MP_TOOLS_PRINT_H
#define MP_TOOLS_PRINT_H

#include "lib/diagnose/contents.h"

#include <stdio.h>

/* Prints "1,200 events over 0.599 s in 1 process". */
void print_amount(FILE *out, const mp_contents *found);

/* Prints a "lost" line for each of the first losses. */
void print_losses(FILE *out, const mp_reader *reader, const mp_contents *found);

/* Prints an indented line under a label, with the text escaped. */
void print_line(FILE *out, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void print_label(FILE *out, const char *label);

/* What healing gave back of the reader's first input, and why no more. */
void print_healing(FILE *out, const mp_reader *reader);

#endif
