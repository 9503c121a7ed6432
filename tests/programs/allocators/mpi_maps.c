/* Maps memory under Open MPI, and prints whether a patcher hears of that and of the unmapping
 * inside free. The argument names the patcher: "opal" or "ucx". */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>

enum { MAPPING = 10 << 20, BLOCK = 64 << 20 };

typedef void opal_listener(void *start, size_t size, void *context, bool from_allocator);
int opal_mem_hooks_register_release(opal_listener *listener, void *context);
int mca_base_framework_open(void *framework, int flags);

static volatile int mappings_heard, blocks_heard;

static void hear(size_t size)
{
    mappings_heard += size == MAPPING;
    blocks_heard += size > BLOCK && size < BLOCK + (1 << 20);
}

static void hear_from_opal(void *start, size_t size, void *context, bool from_allocator)
{
    (void)start, (void)context, (void)from_allocator;
    hear(size);
}

static void hear_from_ucx(ucm_event_type_t type, ucm_event_t *event, void *context)
{
    (void)type, (void)context;
    hear(event->vm_unmapped.size);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 1;
    if (strcmp(argv[1], "opal") == 0) {
        MPI_Init(&argc, &argv);
        if (mca_base_framework_open(dlsym(RTLD_DEFAULT, "opal_memory_base_framework"), 0) ||
            opal_mem_hooks_register_release(hear_from_opal, NULL))
            return 2;
    } else if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, hear_from_ucx, NULL)) {
        return 3;
    }
    for (int i = 0; i < 5; i++) {
        munmap(mmap(NULL, MAPPING, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MAPPING);
        free(malloc(BLOCK));
    }
    printf("%d mappings, %d blocks\n", mappings_heard, blocks_heard);
    return strcmp(argv[1], "opal") == 0 ? MPI_Finalize() : 0;
}
