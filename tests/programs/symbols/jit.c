/* A small JIT: it copies one piece of machine code, which calls malloc, to a fixed address.
 *
 *     jit SIZE MAP [COMMAND...]
 *
 * allocates SIZE bytes through that code, prints its pid, writes MAP as its perf map unless that is
 * empty, and then runs the command. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern const char __start_code_to_copy[], __stop_code_to_copy[];
void *volatile kept;

__attribute__((section("code_to_copy"), used)) static void call(void *(*allocate)(size_t),
                                                                size_t size, void *volatile *result)
{
    *result = allocate(size);
}

int main(int count, char **arguments)
{
    size_t size = (size_t)(__stop_code_to_copy - __start_code_to_copy);
    char *code = mmap((void *)0x70000000, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (code == MAP_FAILED)
        return 1;
    memcpy(code, __start_code_to_copy, size);
    __builtin___clear_cache(code, code + size);
    ((__typeof__(&call))code)(malloc, strtoul(arguments[1], NULL, 10), &kept);

    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = *arguments[2] ? fopen(path, "w") : NULL;
    if (map && (fputs(arguments[2], map) < 0 || fclose(map) != 0))
        return 1;
    printf("%d\n", getpid());
    fflush(stdout);
    return count > 3 ? execvp(arguments[3], arguments + 3) : 0;
}
