/* Gives equal frames, and equal stacks, one id. */
#ifndef MP_SYMBOLS_TREE_H
#define MP_SYMBOLS_TREE_H

#include "lib/base/id_map.h"
#include "lib/symbols/blame.h"
#include "lib/symbols/short_paths.h"
#include "lib/symbols/store.h"

typedef struct {
    uint32_t frame, stack;
} mp_callee;

typedef struct {
    mp_store *store;
    const mp_names_options *options;
    mp_texts texts;
    MP_VECTOR(mp_named_frame) frames;
    MP_VECTOR(mp_frame_facts) facts;
    MP_VECTOR(mp_named_stack) stacks;
    /* Most stacks have one callee, so only their later ones are in `stack_ids`. */
    MP_VECTOR(mp_callee) first_callees;
    mp_map frame_ids, stack_ids, lines, modules;
    mp_map cut_stacks; /* by suspects and kinds of frame, if the options cut stacks */
    mp_id_map imports; /* from a frame that starts a module, to its "import NAME" */
    uint32_t import;   /* the frame of an import whose name is not known, once there is one */
    mp_short_paths paths;
} mp_name_tree;

/* Adds frame 0 and stack 0. */
void mp_name_tree_start(mp_name_tree *tree, mp_store *store, const mp_names_options *options);
void mp_name_tree_free(mp_name_tree *tree);

/* Takes a frame whose texts may be NULL or short-lived, and works out its groups and, if it has
 * none, its label. Both calls give 0 once the store has failed. */
uint32_t mp_name_tree_frame(mp_name_tree *tree, mp_named_frame frame);
uint32_t mp_name_tree_call(mp_name_tree *tree, uint32_t parent, uint32_t frame);

#endif
