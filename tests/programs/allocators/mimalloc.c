/* mimalloc's entry points. With an argument, it also uses some that are not recorded. */
#include <mimalloc.h>
#include <string.h>

static char text[100007];

int run(int argc)
{
    void *block = mi_realloc(mi_malloc(100001), 100002);
    if (!mi_expand(block, 100003) || mi_expand(block, 1 << 30))
        return 1;
    mi_free_size(block, 100003);

    mi_heap_t *heap = mi_heap_new();
    block = mi_heap_zalloc_aligned_at(heap, 100004, 64, 8);
    mi_free(mi_heap_recalloc_aligned_at(heap, block, 5, 20001, 64, 8));
    memset(text, 'x', sizeof text - 1);
    mi_free(mi_heap_strndup(heap, text, 100005));
    if (mi_reallocf(mi_strdup(text), (size_t)1 << 60))
        return 1;
    mi_free(mi_new_n(2, 50004));
    mi_heap_delete(heap);

    for (int i = 0; argc > 1 && i < 3; i++) {
        mi_heap_destroy(mi_heap_new());
        mi_free(mi_new_realloc(NULL, 10));
    }
    return 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    return run(argc);
}
