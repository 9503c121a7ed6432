/* One thing that happened to a capture, in words, and what to do about it. */
#ifndef MP_DIAGNOSE_FINDING_H
#define MP_DIAGNOSE_FINDING_H

#include <stdbool.h>

#define STANDARD_INPUT_NAME "standard input"

enum { FINDING_TEXT_SIZE = 2048 };

typedef struct {
    const char *cause; /* a static id, listed in docs/checking.md */
    bool certain;      /* if not, another cause would leave the same bytes */
    char message[FINDING_TEXT_SIZE], advice[FINDING_TEXT_SIZE];
} mp_check_finding;

/* Sets all but the advice, which it clears. */
void mp_finding_set(mp_check_finding *found, const char *cause, bool certain, const char *format,
                    ...) __attribute__((format(printf, 4, 5)));
void mp_finding_advise(mp_check_finding *found, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* An input's name as a word of a command to paste; FILE if it has no name, or a very long one. */
typedef struct {
    char text[FINDING_TEXT_SIZE / 4];
} mp_command_word;

mp_command_word mp_command_word_of(const char *name);

#endif
