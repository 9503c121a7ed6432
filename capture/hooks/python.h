/* Records the calls of Python's object allocator in place of the arenas and blocks behind it. */
#ifndef MP_CAPTURE_PYTHON_OBJECTS_H
#define MP_CAPTURE_PYTHON_OBJECTS_H

#include "capture/stacks/native/unwind.h"

/* For an interpreter that is starting, and so has no other thread yet. */
void mp_python_trace_objects(const mp_loaded_module *library);

#endif
