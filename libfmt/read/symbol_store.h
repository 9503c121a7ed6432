/* The names that the inputs embed. A look-up first reads all that are new. */
#ifndef MP_LIBFMT_READ_SYMBOL_STORE_H
#define MP_LIBFMT_READ_SYMBOL_STORE_H

#include "libfmt/read/state.h"

void mp_symbol_store_free(mp_reader *reader);

#endif
