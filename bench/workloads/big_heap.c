/* Six million blocks that are all live at once, and are freed in another order. */
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 6000000, SMALLEST = 24, SIZES = 5, STRIDE = 7 };

static void *blocks[BLOCKS];

int main(void)
{
    for (size_t i = 0; i < BLOCKS; i++)
        memset(blocks[i] = malloc(SMALLEST + i % SIZES * 8), 1, SMALLEST);
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i * STRIDE % BLOCKS]);
}
