/* Names a few inner functions of a C library that has no symbols but the exported ones.
 *
 * `localtime`, `setenv` and their like end by jumping to an inner function, so no frame of theirs
 * is on the stack, and nothing would tell what they keep from what `fopen` hands out. But each has
 * one such jump, and the tables for unwinding tell where its target ends. */
#ifndef MP_SYMBOLS_LIBC_NAMES_H
#define MP_SYMBOLS_LIBC_NAMES_H

#include "lib/symbols/symtab.h"

enum { MP_LIBC_NAMES = 4 };

/* Starts zeroed, and holds no memory. */
typedef struct {
    struct {
        uint64_t start, end;
    } functions[MP_LIBC_NAMES];
} mp_libc_names;

/* `exported` is the library's dynamic symbol table. What is not as expected gets no name. */
void mp_libc_names_load(mp_libc_names *names, mp_symtab *exported);

/* NULL if the address is in none of them. */
const char *mp_libc_names_find(const mp_libc_names *names, uint64_t address);

#endif
