#include "libreport/memory_file.h"

#include <string.h>

static ssize_t append(void *context, const char *bytes, size_t size)
{
    static const mp_allocator standard;
    mp_buffer *buffer = context;
    if (!size || !MP_RESERVE(&standard, *buffer, buffer->count + size))
        return 0;
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
    return (ssize_t)size;
}

FILE *mp_memory_file_open(mp_buffer *buffer)
{
    return fopencookie(buffer, "w", (cookie_io_functions_t){.write = append});
}

bool mp_memory_file_close(FILE *file)
{
    if (!file)
        return false;
    bool whole = !ferror(file);
    return fclose(file) == 0 && whole;
}
