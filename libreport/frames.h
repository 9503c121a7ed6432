/* Small questions about named frames and stacks. */
#ifndef MP_LIBREPORT_FRAMES_H
#define MP_LIBREPORT_FRAMES_H

#include "libreport/names/names.h"
#include "libreport/vector.h"

/* Whether a frame's label is this very text, or matches it as a shell pattern. */
bool mp_function_matches(const char *pattern, const char *label);

/* The stack without the frames that its headline calls. */
uint32_t mp_stack_from_headline(const mp_names *names, uint32_t stack);

typedef MP_VECTOR(uint32_t) mp_frame_list;

/* Refills `frames` with a stack's frames, outermost first. The empty stack has frame 0. False if
 * there is no memory. */
bool mp_stack_frames(const mp_names *names, uint32_t stack, mp_frame_list *frames);

#endif
