/* Names addresses from the binaries and debug files on this machine.
 *
 * A module is opened at its first look-up and stays open, so share one resolver among captures. A
 * file with another build id is never used. Use a resolver from one thread at a time. */
#ifndef MP_SYMBOLS_RESOLVER_H
#define MP_SYMBOLS_RESOLVER_H

#include "lib/symbols/lookup.h"

typedef struct mp_resolver mp_resolver;

/* The calls fail only with MP_NOMEM, and then for good. `options` may be NULL. */
mp_status mp_resolver_new(const mp_resolver_options *options, mp_resolver **resolver);
void mp_resolver_free(mp_resolver *resolver);

/* For an address in the module's file. These two leave it to the caller to warn. */
mp_status mp_resolver_ask(mp_resolver *resolver, const mp_module *module, uint64_t address,
                          mp_lookup_depth detail, mp_answer *answer);

/* Promises that only these addresses of the module, which ascend, are asked for until the next
 * call, which may give none. That spares loading the rest of a large symbol table. */
void mp_resolver_expect(mp_resolver *resolver, const mp_module *module, const uint64_t *addresses,
                        size_t count);

/* For code outside every module, from the process's perf map. The stream's definitions must be
 * loaded. The answer has no details. */
mp_status mp_resolver_ask_jit(mp_resolver *resolver, const mp_reader *reader, size_t stream,
                              uint64_t address, mp_answer *answer);

/* Passes a warning on, unless it is "" or was given before. */
mp_status mp_resolver_warn(mp_resolver *resolver, const char *warning);

/* Asks, warns, and gives the answer's symbols. */
mp_status mp_resolver_look_up(mp_resolver *resolver, const mp_module *module, uint64_t address,
                              mp_lookup_depth detail, const mp_symbol **symbols, size_t *count);

/* Whether it looks beyond the usual places, and so may find lines that embedded names lack. */
bool mp_resolver_has_more_debug_files(const mp_resolver *resolver);

/* The allocator of its options. */
mp_allocator mp_resolver_allocator(const mp_resolver *resolver);

#endif
