/* Keeps pointers in all the room that malloc_usable_size tells of. It is a program of its own,
 * since importing that function changes how a process is searched. */
#include "search.h"

#include <malloc.h>

static void **volatile arrays[4];

static NOINLINE void fill_arrays(void)
{
    static const size_t sizes[COUNT(arrays)] = {1, 41, 1025, 4097};
    for (size_t i = 0; i < COUNT(arrays); i++) {
        void **array = arrays[i] = block(sizes[i]);
        for (size_t slot = 0; slot < malloc_usable_size(array) / sizeof *array; slot++)
            array[slot] = block(REACHABLE);
    }
}

int main(void)
{
    fill_arrays();
    lose(2);
    return 0;
}
