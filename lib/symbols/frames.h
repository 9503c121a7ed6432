/* Small questions about named frames and stacks, their roles and their shortened names. */
#ifndef MP_SYMBOLS_FRAMES_H
#define MP_SYMBOLS_FRAMES_H

#include "lib/base/vector.h"
#include "lib/symbols/names.h"
#include "lib/symbols/roles.h"
#include "lib/symbols/shorten.h"

/* Whether a frame's label is this very text, or matches it as a shell pattern. */
bool mp_function_matches(const char *pattern, const char *label);

/* What frames must share to count as one. A graph joins the lines of a native function, and keeps
 * Python's apart. */
typedef enum { MP_ALIKE_IN_GRAPH, MP_ALIKE_LINE, MP_ALIKE_FUNCTION, MP_ALIKE_MODULE } mp_likeness;

/* The first frame that is like this one. */
uint32_t mp_frame_alike(const mp_names *names, uint32_t frame, mp_likeness likeness);

/* The frame's name in a graph: its label, or for Python "label (FILE:LINE)" with the file spelled
 * as given. It is escaped, and the caller frees it. NULL if there is no memory. */
char *mp_frame_graph_label(const mp_named_frame *frame, const char *file);

/* The stack without the frames that its headline calls. */
uint32_t mp_stack_from_headline(const mp_names *names, uint32_t stack);

/* The stack up to its innermost frame that is not the allocator, a wrapper or a runtime, whoever's
 * code it is. That frame's module is the one that allocates. */
uint32_t mp_stack_from_allocating(const mp_names *names, uint32_t stack);

typedef MP_VECTOR(uint32_t) mp_frame_list;

/* Refills `frames` with a stack's frames, outermost first. The empty stack has frame 0. False if
 * there is no memory. */
bool mp_stack_frames(const mp_names *names, uint32_t stack, mp_frame_list *frames);

#endif
