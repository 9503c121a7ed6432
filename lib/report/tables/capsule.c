/* A capsule's destructor cannot be written in Python: it may run while an exception is on its way,
 * or as the interpreter shuts down. These three functions are in Python's stable ABI. */
#include "lib/report/tables/arrow_abi.h"

#include <mp/heap.h>
#include <stdlib.h>

__attribute__((weak)) void *PyCapsule_New(void *pointer, const char *name, void (*destroy)(void *));
__attribute__((weak)) void *PyCapsule_GetPointer(void *capsule, const char *name);
__attribute__((weak)) void *PyErr_NoMemory(void);

static const char capsule_name[] = "arrow_array_stream";

static void free_stream(struct ArrowArrayStream *stream)
{
    if (stream && stream->release)
        stream->release(stream);
    free(stream);
}

static void destroy_capsule(void *capsule)
{
    free_stream(PyCapsule_GetPointer(capsule, capsule_name));
}

void *mp_table_capsule(mp_table *table)
{
    struct ArrowArrayStream *stream = calloc(1, sizeof *stream);
    void *capsule = stream && mp_table_stream(table, stream) == MP_OK
                        ? PyCapsule_New(stream, capsule_name, destroy_capsule)
                        : PyErr_NoMemory();
    if (!capsule)
        free_stream(stream);
    return capsule;
}
