/* Makes a linker's name readable. */
#ifndef MP_SYMBOLS_DEMANGLE_H
#define MP_SYMBOLS_DEMANGLE_H

#include <stdbool.h>

enum { MP_NAME_SIZE = 8192 }; /* longer function and file names are cut */

/* For C++ and Rust, gives the qualified name without parameters or hash. Otherwise returns false,
 * and gives the name without its symbol version and the compiler's clone suffixes. */
bool mp_demangle(const char *symbol, char name[MP_NAME_SIZE]);

/* The name as a sanitizer prints it: with return type, parameters, Rust's hash and clone suffix. */
void mp_demangle_signature(const char *symbol, char name[MP_NAME_SIZE]);

#endif
