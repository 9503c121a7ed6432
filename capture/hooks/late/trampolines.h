/* Catches every call of a function, through whatever pointer, by a jump at its entry.
 *
 * Other threads run on meanwhile. So the jump takes the place of the first instruction alone, in
 * one store: a thread that is already past that instruction finds the rest as it was. */
#ifndef MP_CAPTURE_LATE_TRAMPOLINES_H
#define MP_CAPTURE_LATE_TRAMPOLINES_H

#include <stdbool.h>

/* Returns what the hook must call in the function's place, which lasts for good. That is the
 * function itself if it can have no trampoline. Nothing leads to the hook yet. */
void *mp_trampoline_prepare(void *function, void *hook);

/* Writes the jumps of all that are prepared, or puts their instructions back. */
void mp_trampolines_switch(bool on);

/* Whether its jump is in place. */
bool mp_has_trampoline(const void *function);

#endif
