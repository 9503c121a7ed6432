/* Loads and unloads are numbered in one sequence, whose latest number is mp_loader.epoch. A slot
 * holds the numbers of its module's two events, and is free again once the second is reported. */
#include "capture/stacks/native/registry.h"

#include "capture/stacks/native/rules.h"

enum { SHELF_SLOTS = 32 };

typedef struct {
    _Atomic uint64_t loaded, unloaded; /* event numbers, or 0 */
    _Atomic uintptr_t start, end;
    _Atomic(const struct link_map *) map;
    mp_image *image;
} slot;

/* The slots stand apart from the large images, so that a search touches few cache lines. */
typedef struct shelf {
    _Atomic(struct shelf *) next;
    slot slots[SHELF_SLOTS];
    mp_image images[SHELF_SLOTS];
} shelf;

struct mp_loader_state mp_loader;
static _Atomic(shelf *) shelves;
static uint32_t last_serial;
static uint64_t last_reported;

#define FOR_EACH_SLOT(s)                                 \
    for (shelf *each = shelves; each; each = each->next) \
        for (slot * (s) = each->slots; (s) < each->slots + SHELF_SLOTS; (s)++)

static bool is_loaded(const slot *s)
{
    return s->loaded != 0 && s->unloaded == 0;
}

const mp_image *mp_registry_find(uintptr_t address, const struct link_map **map)
{
    FOR_EACH_SLOT(s)
    {
        if (address >= s->end || address < s->start)
            continue;
        /* Check again, in case the slot was changing hands. */
        uint64_t loaded = s->loaded;
        *map = s->map;
        if (is_loaded(s) && address >= s->start && address < s->end && s->loaded == loaded)
            return s->image;
    }
    return NULL;
}

static void announce(_Atomic uint64_t *event)
{
    *event = mp_loader.epoch + 1; /* first, so that a poll finds every event up to the epoch */
    mp_loader.epoch++;
    mp_loader.unreported = true;
}

static void retire(slot *s)
{
    s->end = 0;
    mp_rules_forget(s->image->code_start, s->image->code_end);
    announce(&s->unloaded);
}

static slot *slot_of_node(const void *block)
{
    FOR_EACH_SLOT(s)
    {
        if (s->map == block && is_loaded(s))
            return s;
    }
    return NULL;
}

bool mp_registry_has_node(const void *block)
{
    return slot_of_node(block);
}

void mp_registry_remove(const void *block)
{
    for (slot *s; (s = slot_of_node(block));)
        retire(s);
}

void mp_registry_remove_if(bool (*is_gone)(const mp_image *image, const struct link_map *map))
{
    FOR_EACH_SLOT(s)
    {
        if (is_loaded(s) && is_gone(s->image, s->map))
            retire(s);
    }
}

static slot *free_slot(void)
{
    _Atomic(shelf *) *link = &shelves;
    for (;; link = &(*link)->next) {
        if (!*link)
            *link = mp_unwind_map(sizeof(shelf));
        shelf *here = *link;
        if (!here)
            return NULL;
        for (size_t i = 0; i < SHELF_SLOTS; i++) {
            if (here->slots[i].loaded == 0) {
                here->slots[i].image = &here->images[i];
                return &here->slots[i];
            }
        }
    }
}

bool mp_registry_add(const struct link_map *map)
{
    slot *added = free_slot();
    if (!added)
        return false;
    mp_image_describe(added->image, map);
    mp_loaded_module *module = &added->image->module;
    module->serial = ++last_serial;
    FOR_EACH_SLOT(s)
    {
        if (s->start < module->end && module->start < s->end && is_loaded(s))
            retire(s);
    }
    added->unloaded = 0;
    added->map = map;
    added->start = module->start;
    added->end = module->end;
    announce(&added->loaded);
    return true;
}

void mp_registry_recover(void)
{
    FOR_EACH_SLOT(s)
    {
        if (s->loaded > mp_loader.epoch || s->unloaded > mp_loader.epoch)
            mp_loader.epoch++;
        else if (s->end == 0 && is_loaded(s))
            retire(s);
    }
    mp_loader.unreported = true;
}

/* The slot with the earliest event after `*event`, which is set to that one. */
static slot *next_event(uint64_t *event)
{
    slot *found = NULL;
    uint64_t earliest = UINT64_MAX;
    FOR_EACH_SLOT(s)
    {
        uint64_t number = s->loaded;
        if (number != 0 && number <= *event)
            number = s->unloaded;
        if (number > *event && number < earliest) {
            earliest = number;
            found = s;
        }
    }
    *event = earliest;
    return found;
}

void mp_modules_poll(bool again, void (*report)(const mp_loaded_module *module, bool loaded))
{
    uint64_t event = again ? 0 : last_reported, last = mp_loader.epoch;
    for (slot *s; (s = next_event(&event)) && event <= last;) {
        uint64_t unloaded = s->unloaded;
        if (!again || unloaded == 0 || unloaded > last)
            report(&s->image->module, event != unloaded);
        if (event == unloaded)
            s->loaded = 0;
    }
    last_reported = last;
    mp_loader.unreported = false;
    if (mp_loader.epoch != last)
        mp_loader.unreported = true;
}
