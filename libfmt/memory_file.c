#include "libfmt/memory_file.h"

#include <errno.h>
#include <string.h>

static int append(void *context, const void *bytes, size_t size)
{
    mp_buffer *buffer = context;
    if (!size)
        return 0;
    if (!MP_RESERVE(NULL, *buffer, buffer->count + size))
        return ENOMEM;
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
    return 0;
}

static int read_memory(void *bytes, void *buffer, size_t size, uint64_t offset)
{
    memcpy(buffer, (const uint8_t *)bytes + offset, size);
    return 0;
}

mp_source mp_memory_source(const void *bytes, size_t size)
{
    return (mp_source){read_memory, (void *)bytes, size};
}

mp_sink mp_memory_sink(mp_buffer *buffer)
{
    return (mp_sink){append, buffer};
}

static ssize_t write_stream(void *context, const char *bytes, size_t size)
{
    return append(context, bytes, size) ? 0 : (ssize_t)size;
}

FILE *mp_memory_file_open(mp_buffer *buffer)
{
    return fopencookie(buffer, "w", (cookie_io_functions_t){.write = write_stream});
}

bool mp_memory_file_close(FILE *file)
{
    if (!file)
        return false;
    bool whole = !ferror(file);
    return fclose(file) == 0 && whole;
}
