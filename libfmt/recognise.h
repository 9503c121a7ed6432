/* Tells from its first bytes what kind of file an input is. */
#ifndef MP_LIBFMT_RECOGNISE_H
#define MP_LIBFMT_RECOGNISE_H

#include "libfmt/evidence.h"

enum { MP_RECOGNISED_BYTES = 512 };

mp_wrapper mp_recognise_wrapper(const uint8_t *start, size_t size);

/* A wrapper counts as foreign here: only one is taken off. */
mp_foreign mp_recognise_foreign(const uint8_t *start, size_t size);

#endif
