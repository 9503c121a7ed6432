/* A library for leaky.cc, so that a suppression can name a module and a second file. */
#include <stdlib.h>

void *plugin_start(size_t size)
{
    void *volatile block = malloc(size);
    return block;
}
