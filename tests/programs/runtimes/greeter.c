/* As a library, its constructor leaks under the loader's frames. */
#include <stdio.h>
#include <string.h>

#ifdef LIBRARY
char *kept;

__attribute__((constructor)) static void start(void)
{
    kept = strdup("hello");
}
#else
int main(void)
{
    puts("hello");
}
#endif
