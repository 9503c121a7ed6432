/* One lasting copy of each distinct text. A zeroed set of texts is empty. */
#ifndef MP_BASE_INTERN_H
#define MP_BASE_INTERN_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

typedef struct {
    mp_arena arena;
    MP_VECTOR(const char *) copies;
    mp_map by_hash;
} mp_texts;

/* Numbers distinct texts from 1. The empty text, and a failure, give 0. */
uint32_t mp_intern_number(mp_store *store, mp_texts *texts, const char *text);
const char *mp_interned_text(const mp_texts *texts, uint32_t number);

/* The copy, or "" after a failure. */
const char *mp_intern(mp_store *store, mp_texts *texts, const char *text);
void mp_texts_clear(mp_store *store, mp_texts *texts);

#endif
