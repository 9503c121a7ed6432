/* What healing did for an input of a reader, in words. */
#ifndef MP_DIAGNOSE_HEALING_H
#define MP_DIAGNOSE_HEALING_H

#include <mp/reader.h>

typedef struct {
    char text[256];
} mp_healing_phrase;

/* "3 records with 9,005 events, from its parity". For an input that was healed. */
mp_healing_phrase mp_healing_gain(const mp_reader *reader, size_t input);

/* Why the rest of its damage does not heal, or NULL if there is nothing to say. */
const char *mp_healing_obstacle(const mp_reader *reader, size_t input, const char **rule);

/* Whether bytes are still unreadable. They leave no gap if they held only an index, a seal or the
 * names of functions. */
bool mp_damage_is_left(const mp_reader *reader, size_t input);

#endif
