/* Keeps COUNT blocks of 777 bytes, prints its pid, and waits for standard input to end. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile kept;

int main(int argc, char **argv)
{
    for (long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0; count > 0; count--)
        kept = malloc(777);
    printf("%d\n", (int)getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
