/* Brings a function's name, as another tool printed it, into the form that mp_demangle gives. */
#ifndef MP_SYMBOLS_SHORTEN_H
#define MP_SYMBOLS_SHORTEN_H

#include "lib/symbols/demangle.h"

/* Takes a symbol, a C++ signature, or a Rust name that went through a C++ demangler. Any other
 * name stays as it is. */
void mp_shorten_name(const char *printed, char name[MP_NAME_SIZE]);

#endif
