/* Runs a fuzz target, without libFuzzer, on every file under the paths given. */
#include <errno.h>
#include <ftw.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static unsigned long replayed;

static int replay(const char *path, const struct stat *status, int kind)
{
    if (kind != FTW_F)
        return kind == FTW_D ? 0 : -1;
    FILE *file = fopen(path, "rb");
    if (!file)
        return -1;
    /* A block of the exact size lets a sanitizer see any read past the end. */
    size_t size = (size_t)status->st_size;
    uint8_t *data = malloc(size ? size : 1);
    int result = data && fread(data, 1, size, file) == size ? 0 : -1;
    fclose(file);
    if (result == 0) {
        if (getenv("V"))
            fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput(data, size);
        replayed++;
    }
    free(data);
    return result;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (ftw(argv[i], replay, 16) != 0) {
            perror(argv[i]);
            return EXIT_FAILURE;
        }
    }
    printf("%s: %lu inputs replayed\n", program_invocation_short_name, replayed);
    return replayed ? EXIT_SUCCESS : EXIT_FAILURE;
}
