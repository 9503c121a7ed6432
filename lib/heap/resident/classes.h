/* How the allocators that mp knows lay out their blocks, with 64 bits and default settings. */
#ifndef MP_HEAP_RESIDENT_CLASSES_H
#define MP_HEAP_RESIDENT_CLASSES_H

#include <stdbool.h>
#include <stdint.h>

/* MP_OTHER_ALLOCATOR is any whose layout is not known, such as a copy that a library bundles. */
#define MP_ALLOCATOR_KINDS(X)  \
    X(MP_GLIBC, "glibc")       \
    X(MP_JEMALLOC, "jemalloc") \
    X(MP_TCMALLOC, "tcmalloc") \
    X(MP_MIMALLOC, "mimalloc") \
    X(MP_PYMALLOC, "pymalloc") \
    X(MP_OTHER_ALLOCATOR, "other")

#define MP_ENUMERATOR(kind, name) kind,
typedef enum { MP_ALLOCATOR_KINDS(MP_ENUMERATOR) MP_ALLOCATOR_COUNT } mp_allocator_kind;
#undef MP_ENUMERATOR

enum {
    MP_MALLOC_KINDS = MP_MIMALLOC + 1, /* those that can provide `malloc` */
    MP_THREAD_HEAP_SIZE = 64 << 20,    /* and alignment, of each heap of glibc's thread arenas */
    MP_LARGEST_POOLED = 512,           /* the largest request that Python serves from its pools */
    MP_LEAST_CHUNK = 32                /* of glibc's; a shorter space between blocks is padding */
};

const char *mp_allocator_name(mp_allocator_kind allocator);

typedef struct {
    uint64_t page;   /* the system's page size */
    unsigned loaded; /* a bit for each allocator whose library is there */
    bool has_mimalloc_3;
} mp_platform;

void mp_platform_add_library(mp_platform *platform, const char *path);

/* The bytes that a request takes up, with its header and rounding. */
uint64_t mp_slot_size(mp_allocator_kind allocator, uint64_t size);

/* The length of the spans from which tcmalloc cuts slots of this size. */
uint64_t mp_tcmalloc_span(uint64_t slot);

/* Whether one of Python's pools could have an object of this size at this address. */
bool mp_fits_pool(uint64_t address, uint64_t size);

/* A block's slot, and the pages around it that the allocator cannot give back while it lives. */
typedef struct {
    uint64_t slot_start, slot_end;
    uint64_t pinned_start, pinned_end;
} mp_placement;

mp_placement mp_place_block(mp_allocator_kind allocator, uint64_t address, uint64_t size,
                            mp_platform platform);

#endif
