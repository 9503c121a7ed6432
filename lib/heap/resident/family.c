#include "lib/heap/resident/family.h"

static void sum_children(mp_family_sums *tree, size_t node)
{
    const mp_family_sums a = tree[2 * node], b = tree[2 * node + 1];
    uint64_t next_most = MP_HIGHER(a.next_most_shared, b.next_most_shared);
    uint64_t lesser = MP_LOWER(a.most_shared, b.most_shared);
    tree[node] =
        (mp_family_sums){a.unshared + b.unshared, MP_HIGHER(a.largest, b.largest),
                         MP_HIGHER(a.most_shared, b.most_shared), MP_HIGHER(next_most, lesser)};
}

static bool double_tree(mp_family_pages *family)
{
    const size_t room = family->tree.count / 2;
    if (!MP_EXTEND(family->tree, room ? 4 * room : 2))
        return false;
    mp_family_sums *tree = family->tree.items;
    for (size_t i = 0; i < room; i++)
        tree[2 * room + i] = tree[room + i];
    for (size_t node = 2 * room; node-- > 1;)
        sum_children(tree, node);
    return true;
}

bool mp_family_set(mp_family_pages *family, size_t *member, uint64_t unshared, uint64_t shared)
{
    if (!*member) {
        if (family->members == family->tree.count / 2 && !double_tree(family))
            return false;
        *member = ++family->members;
    }
    size_t node = family->tree.count / 2 + *member - 1;
    family->tree.items[node] = (mp_family_sums){unshared, unshared + shared, shared, 0};
    while (node /= 2)
        sum_children(family->tree.items, node);
    return true;
}
