/* Keeps the registry in step with the dynamic loader, without the loader's locks.
 *
 * glibc appends an object to its debugger list once it is mapped, and allocates at least once more
 * before dlopen returns or fails. dlclose unmaps an object, unlinks its node and frees the node,
 * all before another can be loaded. Each of those calls waits here for `updating`. So whoever holds
 * that may follow the list, even in a thread that only came for thread-local storage: no node can
 * be freed meanwhile, and an object that is not yet registered cannot be unmapped. */
#include "capture/stacks/native/modules.h"

#include "capture/base/lock.h"
#include "capture/stacks/native/registry.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <string.h>

/* Two of glibc 2.35's structures, which older headers lack. */
typedef struct {
    unsigned long long flags;
    void *start, *end;
    const struct link_map *map;
    const void *eh_frame_header;
    unsigned long long reserved[7];
} found_object;

typedef struct link_namespace {
    struct r_debug list;
    const struct link_namespace *next; /* from version 2 */
} link_namespace;

static int (*find_object)(void *address, found_object *found);
static const link_namespace *namespaces;
static mp_lock updating;
static uintptr_t c_library_start, c_library_size;

/* The loader may be changing the field. */
#define READ_SHARED(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* By address, since each further namespace has a node of its own for the loader. */
static bool is_registered(const struct link_map *map)
{
    const struct link_map *registered;
    return !map->l_ld || mp_registry_find((uintptr_t)map->l_ld, &registered);
}

/* New objects are at the tail, but in a later namespace the loader's node can hide them. */
static bool register_list(const struct r_debug *list, bool is_first, mp_module_examiner *examine)
{
    const struct link_map *map = READ_SHARED(list->r_map);
    if (!map || READ_SHARED(list->r_state) == RT_DELETE)
        return true;
    if (is_first) {
        for (const struct link_map *next; (next = READ_SHARED(map->l_next));)
            map = next;
        for (const struct link_map *prev; !is_registered(map) && (prev = READ_SHARED(map->l_prev));)
            map = prev;
    }
    for (; map; map = READ_SHARED(map->l_next)) {
        if (is_registered(map))
            continue;
        if (!mp_registry_add(map))
            return false;
        const struct link_map *registered;
        const mp_image *image = mp_registry_find((uintptr_t)map->l_ld, &registered);
        if (examine && image)
            examine(&image->module, is_first);
    }
    return true;
}

static bool register_new_objects(mp_module_examiner *examine)
{
    bool complete = true;
    for (const link_namespace *space = namespaces; space;) {
        complete &= register_list(&space->list, space == namespaces, examine);
        space = READ_SHARED(space->list.r_version) >= 2 ? READ_SHARED(space->next) : NULL;
    }
    return complete;
}

void mp_modules_note_loader_call(const void *freed, mp_module_examiner *examine)
{
    /* A holder that has stalled may be on the node that is being freed, and would crash when it
     * goes on. Any other call leaves its work to the next. */
    while (!mp_lock_take(&updating)) {
        if (!freed || mp_lock_any_held() || !mp_registry_has_node(freed))
            return;
        mp_back_off(UINT_MAX);
    }
    if (freed)
        mp_registry_remove(freed);
    register_new_objects(examine);
    mp_lock_release(&updating);
}

#define FOR_EACH_NODE(map)                                        \
    for (const link_namespace *space = namespaces; space;         \
         space = space->list.r_version >= 2 ? space->next : NULL) \
        for (const struct link_map *(map) = space->list.r_map; (map); (map) = (map)->l_next)

/* Another library may have taken both its addresses and its node. */
static bool is_gone(const mp_image *image, const struct link_map *node)
{
    static mp_image now; /* guarded by `updating` */
    const mp_loaded_module *was = &image->module, *is = &now.module;
    FOR_EACH_NODE(map)
    {
        if (map != node)
            continue;
        mp_image_describe(&now, map);
        return was->start != is->start || was->end != is->end || was->name_hash != is->name_hash ||
               memcmp(was->build_id, is->build_id, sizeof is->build_id) != 0;
    }
    return true;
}

void mp_modules_catch_up(void)
{
    if (!mp_lock_take(&updating))
        return;
    mp_registry_remove_if(is_gone);
    FOR_EACH_NODE(map)
    {
        if (!is_registered(map))
            mp_registry_add(map);
    }
    mp_lock_release(&updating);
}

/* A program that names _r_debug has a stale copy of it, so ask as a debugger would. */
static const link_namespace *find_namespaces(void)
{
    const struct link_map *program = _r_debug.r_map;
    for (const ElfW(Dyn) *tag = program ? program->l_ld : NULL; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_DEBUG && tag->d_un.d_ptr != 0)
            return (const link_namespace *)tag->d_un.d_ptr;
    return dlsym(RTLD_DEFAULT, "_r_debug");
}

bool mp_modules_init(void)
{
    *(void **)&find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
    /* This clears the error without dlerror, which takes the lock of the translations. */
    if (!find_object)
        (void)dlsym(RTLD_DEFAULT, "dlsym");
    namespaces = find_namespaces();
    if (!namespaces || !register_new_objects(NULL))
        return false;
    const struct link_map *map;
    const mp_image *loader = mp_registry_find(namespaces->list.r_brk, &map);
    if (loader) {
        mp_loader.start = loader->module.start;
        mp_loader.size = loader->module.end - loader->module.start;
    }
    const mp_image *c_library = mp_registry_find((uintptr_t)gnu_get_libc_version(), &map);
    if (c_library) {
        c_library_start = c_library->module.start;
        c_library_size = c_library->module.end - c_library_start;
    }
    return true;
}

bool mp_is_in_c_library(uintptr_t pc)
{
    return pc - c_library_start < c_library_size;
}

void mp_modules_after_fork(void)
{
    if (updating.holder) {
        updating = (mp_lock){0};
        mp_registry_recover();
    }
}

static const mp_image *find_current(uintptr_t pc, const found_object *found)
{
    const struct link_map *map;
    const mp_image *image = mp_registry_find(pc, &map);
    if (!image || map != found->map)
        return NULL;
    const void *header = image->tables.header.data;
    return !header || header == found->eh_frame_header ? image : NULL;
}

/* Where glibc can be asked, it has the last word: the loader's calls do not reach the hooks in a
 * program with a built-in allocator. */
const mp_image *mp_image_at(uintptr_t pc)
{
    found_object found;
    if (!find_object)
        return mp_registry_find(pc, &found.map);
    if (find_object((void *)pc, &found) != 0 || !found.map)
        return NULL;
    const mp_image *image = find_current(pc, &found);
    if (image || !mp_lock_try(&updating))
        return image;
    /* The loader counts whole pages, so the module may be known although pc lies outside it. */
    if (!find_current((uintptr_t)found.map->l_ld, &found))
        mp_registry_add(found.map);
    mp_lock_release(&updating);
    return find_current(pc, &found);
}

const mp_loaded_module *mp_module_at(uintptr_t pc)
{
    const mp_image *image = mp_image_at(pc);
    return image ? &image->module : NULL;
}

uint32_t mp_module_serial_at(uintptr_t address)
{
    const struct link_map *map;
    const mp_image *image = mp_registry_find(address, &map);
    return image ? image->module.serial : 0;
}
