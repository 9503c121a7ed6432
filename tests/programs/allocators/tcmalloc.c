/* tcmalloc's entry points. */
#include <gperftools/tcmalloc.h>

/* The header declares these for C++ alone. */
void *tc_new(size_t size);
void *tc_newarray_aligned(size_t size, size_t alignment);
void tc_delete_sized(void *block, size_t size);
void tc_deletearray_aligned(void *block, size_t alignment);

int run(int argc)
{
    (void)argc;
    tc_free(tc_realloc(tc_malloc(100001), 100002));
    tc_free_sized(tc_calloc(1, 100003), 100003);
    tc_cfree(tc_memalign(64, 100004));
    void *block;
    if (tc_posix_memalign(&block, 64, 100005) != 0)
        return 1;
    tc_free(block);
    tc_delete_sized(tc_new(100006), 100006);
    tc_deletearray_aligned(tc_newarray_aligned(100007, 64), 64);
    return 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    return run(argc);
}
