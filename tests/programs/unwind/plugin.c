/* Built with several frame sizes, so that equal addresses have different rules. */
#include "tests/programs/unwind/scenario.h"

#ifndef FRAME_SIZE
#define FRAME_SIZE 200
#endif

static _Thread_local volatile int calls;

void plugin_call(void (*function)(void));
FRAME void plugin_call(void (*function)(void))
{
    volatile unsigned char frame[FRAME_SIZE];
    frame[0] = (unsigned char)calls++;
    function();
    calls = frame[0];
}
