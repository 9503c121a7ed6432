/* The entry points that mimalloc has gained since 2.0. */
#include <mimalloc.h>
#include <stdlib.h>
#include <wchar.h>

static wchar_t text[25002];

int run(int argc)
{
    size_t usable;
    mi_theap_t *heap = mi_theap_get_default();
    mi_free(mi_theap_realloc(heap, mi_theap_malloc(heap, 100001), 100002));
    mi_free(mi_theap_calloc(heap, 1, 100003));
    mi_ufree(mi_urealloc(mi_umalloc(100004, &usable), 100005, &usable, &usable), &usable);
    mi_free(mi_uzalloc_aligned(100006, 64, &usable));
    free(malloc(100007));
    mi_free(mi_wcsdup(wmemset(text, L'x', 25001)));
    mi_free_small(mi_theap_malloc_small(heap, 777));
    mi_collect(true);
    return argc == 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    return run(argc);
}
