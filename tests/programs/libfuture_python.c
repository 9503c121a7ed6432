/* Passes for a version of Python that is yet to come. */
#include <stdlib.h>

#pragma GCC visibility push(default)
const char *Py_GetVersion(void);
void *PyGILState_GetThisThreadState(void);
void Py_Initialize(void);
int PyRun_SimpleString(const char *source);
void Py_Finalize(void);
#pragma GCC visibility pop

static void *volatile block;

const char *Py_GetVersion(void)
{
    return "3.99.1 (main)";
}

void *PyGILState_GetThisThreadState(void)
{
    abort();
}

void Py_Initialize(void)
{
    block = malloc(1);
}

int PyRun_SimpleString(const char *source)
{
    (void)source;
    block = realloc(block, 12345);
    return 0;
}

void Py_Finalize(void)
{
    free(block);
}
