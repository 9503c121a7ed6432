/* Loses blocks that point to each other. Each function's blocks have a size of their own. */
#include <stdlib.h>

#define SITE static __attribute__((noinline))

typedef struct node {
    struct node *volatile next, *volatile other;
} node;

static node *volatile latest;

#define MAKER(name, size)                    \
    SITE node *name(node *next, node *other) \
    {                                        \
        latest = calloc(1, size);            \
        if (!latest)                         \
            abort();                         \
        latest->next = next;                 \
        latest->other = other;               \
        return latest;                       \
    }

MAKER(make_leaf, 16)
MAKER(make_left, 100)
MAKER(make_right, 1000)
MAKER(make_top, 10000)
MAKER(make_ring, 20000)

SITE void lose(void)
{
    node *list = NULL;
    for (int i = 0; i < 3000; i++)
        list = make_leaf(list, NULL);
    node *shared = make_leaf(NULL, NULL);
    make_top(make_left(shared, list), NULL);
    make_right(shared, NULL);
    node *first = make_leaf(NULL, NULL);
    first->next = make_ring(make_leaf(first, NULL), NULL);
    make_leaf(NULL, NULL);
    latest = NULL;
}

SITE void wipe_stack(void)
{
    volatile char room[8192];
    for (size_t i = 0; i < sizeof room; i++)
        room[i] = 0;
}

int main(void)
{
    lose();
    wipe_stack();
    return 0;
}
