/* For daemon threads of Python to call. */
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void churn_forever(_Atomic int *started);
void churn_forever(_Atomic int *started)
{
    for (++*started;;) {
        void *volatile block = malloc(64);
        free(block);
    }
}
