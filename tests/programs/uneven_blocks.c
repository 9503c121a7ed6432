/* One line allocates blocks of very different sizes, and frees each at once. */
#include "host.h"

int main(void)
{
    for (unsigned i = 0; i < 1000000; i++)
        free(allocate(i % 100 ? 17 + i / 100 % 47 : 100000));
    return 0;
}
