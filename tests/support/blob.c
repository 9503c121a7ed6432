#include "tests/support/blob.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void require_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

static bool fires(fault_plan *plan)
{
    bool now = ++plan->calls == plan->at || (plan->fired && plan->lasting);
    plan->fired |= now;
    return now;
}

void blob_splice(blob *file, size_t offset, size_t removed, const void *data, size_t size)
{
    REQUIRE(offset + removed <= file->size);
    size_t new_size = file->size - removed + size;
    if (!file->data || new_size >= file->capacity) {
        file->capacity = 2 * new_size + 64;
        uint8_t *grown = realloc(file->data, file->capacity);
        REQUIRE(grown);
        file->data = grown;
    }
    memmove(file->data + offset + size, file->data + offset + removed,
            file->size - offset - removed);
    if (size)
        memcpy(file->data + offset, data, size);
    file->size = new_size;
    file->data[new_size] = 0; /* so that text can be used as a string */
}

void blob_append(blob *file, const void *data, size_t size)
{
    blob_splice(file, file->size, 0, data, size);
}

void blob_print(blob *file, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    REQUIRE(size >= 0 && (size_t)size < sizeof text);
    blob_append(file, text, (size_t)size);
}

blob blob_of(const void *data, size_t size)
{
    blob file = {0};
    blob_append(&file, data, size);
    return file;
}

bool blob_equal(const blob *a, const blob *b)
{
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

void blob_free(blob *file)
{
    free(file->data);
    *file = (blob){0};
}

void blob_expect(const blob *expected, blob found)
{
    REQUIRE(blob_equal(expected, &found));
    blob_free(&found);
}

static int write_blob(void *context, const void *data, size_t size)
{
    blob *file = context;
    if (fires(&file->writes))
        return ENOSPC;
    blob_append(file, data, size);
    return 0;
}

static int read_blob(void *context, void *buffer, size_t size, uint64_t offset)
{
    blob *file = context;
    REQUIRE(offset <= file->size && size <= file->size - offset);
    if (fires(&file->reads))
        return EIO;
    file->bytes_read += size;
    memcpy(buffer, file->data + offset, size);
    return 0;
}

mp_sink blob_sink(blob *file)
{
    return (mp_sink){write_blob, file};
}

mp_source blob_source(blob *file)
{
    return (mp_source){read_blob, file, file->size};
}

blob blob_load(const char *path)
{
    FILE *stream = fopen(path, "rb");
    REQUIRE(stream);
    blob file = blob_of("", 0);
    char block[4096];
    for (size_t size; (size = fread(block, 1, sizeof block, stream));)
        blob_append(&file, block, size);
    fclose(stream);
    return file;
}

void blob_save(const blob *file, const char *path)
{
    FILE *stream = fopen(path, "wb");
    REQUIRE(stream && (!file->size || fwrite(file->data, file->size, 1, stream) == 1));
    REQUIRE(fclose(stream) == 0);
}

static void *resize_metered(void *context, void *block, size_t size)
{
    metered_heap *heap = context;
    if (size && fires(&heap->faults))
        return NULL;
    heap->held -= malloc_usable_size(block);
    if (!size) {
        free(block);
        return NULL;
    }
    void *resized = realloc(block, size);
    REQUIRE(resized);
    heap->held += malloc_usable_size(resized);
    heap->peak = heap->held > heap->peak ? heap->held : heap->peak;
    return resized;
}

mp_allocator metered_allocator(metered_heap *heap)
{
    return (mp_allocator){resize_metered, heap};
}
