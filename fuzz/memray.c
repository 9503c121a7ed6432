/* Any file of memray is refused, or imported as a valid capture. */
#include "fuzz/support/imports.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_import("memray", data, size);
    return 0;
}
