/* A report's profile as a tree of calls. */
#ifndef MP_REPORT_CALLS_H
#define MP_REPORT_CALLS_H

#include "lib/report/model.h"
#include "lib/symbols/frames.h"

/* Node 0 is the whole profile, so as a link 0 means none. Values are bytes, or blocks if the report
 * is by count. A node's `before` and `after` include its children's. */
typedef struct {
    const char *root; /* the process or thread that it stands for, or NULL for a frame */
    uint32_t frame;
    uint32_t parent, first_child, next_sibling, depth;
    uint64_t before, after;
    uint64_t own_before, own_after;
    uint64_t unfollowed; /* of `own_after`, what has callers that an inverted tree leaves out */
    uint64_t weight;     /* `after`, widened in a comparison so that what shrank still has room */
} mp_call_node;

typedef MP_VECTOR(mp_call_node) mp_call_tree;

typedef struct {
    mp_likeness likeness; /* by module, a run of calls within one module is one node */
    bool inverted;        /* the innermost frames come first, and their callers below them */
    bool from_headline;   /* an inverted tree starts at the frames to blame */
    /* An inverted tree has no callers below a node with less than this share, or this deep. */
    double least_share;
    uint32_t most_depth;
    uint32_t *ends; /* if not NULL, gets the node at which each sample of the profile ends */
} mp_call_tree_options;

/* Fills an empty tree, with the heaviest of siblings first. False if there is no memory. The caller
 * frees the items either way. */
bool mp_call_tree_grow(mp_call_tree *tree, const mp_report *report,
                       const mp_call_tree_options *options);

/* The next node in depth-first order, or 0. Without `descend`, the node's children are passed. */
uint32_t mp_call_tree_next(const mp_call_tree *tree, uint32_t node, bool descend);

#endif
