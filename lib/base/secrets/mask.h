/* Replaces the secrets in a command line with "***". Safe inside malloc. */
#ifndef MP_BASE_SECRETS_MASK_H
#define MP_BASE_SECRETS_MASK_H

#include <stdbool.h>

/* What the earlier arguments mean for the next. Starts zeroed. */
typedef struct {
    bool value_is_next, script_is_next;
    bool may_be_option_value;              /* and so no program, as in --driver mysql */
    const struct mp_secret_option *option; /* of the program that was named last, or NULL */
} mp_secret_masker;

/* Call it on each argument in turn. It works in place, and never makes one longer. */
void mp_mask_secrets(mp_secret_masker *masker, char *argument);

/* For a whole command line whose arguments were joined by spaces. */
static inline void mp_mask_secrets_in_line(char *line)
{
    mp_mask_secrets(&(mp_secret_masker){.script_is_next = true}, line);
}

#endif
