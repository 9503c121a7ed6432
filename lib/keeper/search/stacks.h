/* Which parts of threads' stacks are dead. They are full of stale pointers, which would hide leaks.
 *
 * glibc keeps a thread's descriptor and its static thread-local storage at the top of its stack,
 * and keeps the stacks of ended threads for later ones. Whatever is not recognised stays a root. */
#ifndef MP_KEEPER_SEARCH_STACKS_H
#define MP_KEEPER_SEARCH_STACKS_H

#include "lib/keeper/search/space.h"
#include "lib/keeper/search/threads.h"

typedef struct {
    mp_search_ranges dead;
    bool has_orphans; /* a fork left threads behind, and what their registers held is unknown */
} mp_stack_survey;

/* Whether only the thread's general registers and its stack above the stack pointer are in use. */
bool mp_thread_is_at_rest(const mp_address_space *space, const mp_thread_roots *thread);

/* False if there is no memory. */
bool mp_stacks_survey(mp_stack_survey *survey, mp_address_space *space,
                      const mp_thread_list *threads, bool forked);

#endif
