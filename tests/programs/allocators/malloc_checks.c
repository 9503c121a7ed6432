/* Uses glibc's heap checks. The first argument names one. */
#include <malloc.h>
#include <mcheck.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void complain(enum mcheck_status status)
{
    printf("mcheck: %d\n", status);
}

void *kept;

int main(int argc, char **argv)
{
    const char *check = argc > 1 ? argv[1] : "";
    if (strcmp(check, "mcheck") == 0 && mcheck(complain) != 0)
        return 1;
    if (strcmp(check, "mtrace") == 0)
        mtrace();
    volatile size_t size = 100001;
    unsigned char *volatile block = malloc(size);
    if (strcmp(check, "look") == 0)
        printf("%zu usable, filled with %d\n", malloc_usable_size(block), block[50000]);
    /* The C library looks for its guard byte further back too, so no other may equal it.
     */
    if (strcmp(check, "overrun") == 0 || strcmp(check, "mcheck") == 0)
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the guard byte
        memset(block, block[size] ^ 0x55, size + 1);
    free(block);
    kept = calloc(1, 100002);
    kept = realloc(kept, 100003);
    return kept == NULL;
}
