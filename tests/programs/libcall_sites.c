/* Many calls of malloc that lie close together, at even steps. */
#include <stdlib.h>

#define SITE(number)                                             \
    __attribute__((aligned(32))) void site_##number(size_t size) \
    {                                                            \
        free(malloc(size));                                      \
    }
#define FOUR_SITES(high) SITE(high##0) SITE(high##1) SITE(high##2) SITE(high##3)

FOUR_SITES(0)
FOUR_SITES(1)
FOUR_SITES(2)
FOUR_SITES(3)
