/* A file in memory, and an allocator, that count their calls and can be made to fail. */
#ifndef MP_TESTS_BLOB_H
#define MP_TESTS_BLOB_H

#include <mp/format.h>

/* Aborts unless the condition holds. Unlike Check's asserts it costs nothing when it does, and it
 * works in fuzz targets. */
#define REQUIRE(condition) ((condition) ? (void)0 : require_failed(#condition, __FILE__, __LINE__))
#define MUST(call) REQUIRE((call) == MP_OK)
_Noreturn void require_failed(const char *condition, const char *file, int line);

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Call number `at` fails, counting from 1, and all later ones too if it is `lasting`. */
typedef struct {
    uint64_t calls, at;
    bool lasting, fired;
} fault_plan;

/* Starts zeroed. A failed read gives EIO, and a failed write ENOSPC. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    uint64_t bytes_read;
    fault_plan reads, writes;
} blob;

void blob_append(blob *file, const void *data, size_t size);
void blob_print(blob *file, const char *format, ...) __attribute__((format(printf, 2, 3)));
blob blob_of(const void *data, size_t size);

/* Replaces `removed` bytes at an offset with `size` others. */
void blob_splice(blob *file, size_t offset, size_t removed, const void *data, size_t size);
bool blob_equal(const blob *a, const blob *b);
void blob_free(blob *file);

/* Aborts unless they are equal. Frees the second. */
void blob_expect(const blob *expected, blob found);

mp_sink blob_sink(blob *file);
mp_source blob_source(blob *file);
blob blob_load(const char *path);
void blob_save(const blob *file, const char *path);

typedef struct {
    size_t held, peak;
    fault_plan faults;
} metered_heap;

mp_allocator metered_allocator(metered_heap *heap);

#endif
