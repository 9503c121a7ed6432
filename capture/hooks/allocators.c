/* An allocator's own entry points. This library exports none of them: programs test for them as
 * weak symbols, and a plug-in may bring a private copy of an allocator. Instead, the library that
 * provides the process's malloc has its exports pointed here, and no other does. */
#include "capture/caveats.h"
#include "capture/hooks/entry_points.h"
#include "capture/hooks/hooks.h"
#include "capture/lifecycle.h"

#include <string.h>

#define WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef void *entry_function(WORDS);

typedef struct {
    const char *name;
    entry_function *hook;
    entry_function *real; /* NULL if the allocator lacks it */
    void *first;          /* what the name meant before: the program may define it too */
} entry_point;

#define INDEX(shape, name, kind, given, size) INDEX_##name,
enum { MP_ENTRY_POINTS(INDEX) ENTRY_POINT_COUNT };
static entry_point entry_points[ENTRY_POINT_COUNT];

static mp_object allocator;
static size_t (*size_class_of)(size_t size, int flags);
static bool redirection_failed;

/* Once in each stream, since each may be read alone. */
static void note_once(_Atomic uint64_t *noted_stream, const char *text)
{
    mp_record_nothing();
    uint64_t stream = mp_lifecycle_stream_start();
    if (mp_thread.busy == MP_IDLE && atomic_exchange(noted_stream, stream) != stream)
        mp_record_text(MP_EVENT_NOTE, 0, text);
}

static bool empties_arena(const char *control)
{
    const char *verb = control && strncmp(control, "arena.", 6) == 0 ? strrchr(control, '.') : "";
    return strcmp(verb, ".reset") == 0 || strcmp(verb, ".destroy") == 0;
}

static void note_control(const char *control)
{
    static _Atomic uint64_t emptying, batching;
    if (empties_arena(control))
        note_once(&emptying, "the program resets or destroys jemalloc arenas; the blocks that "
                             "this frees still count as live");
    else if (control && strcmp(control, "experimental.batch_alloc") == 0)
        note_once(&batching, "the program uses jemalloc's batch_alloc, whose blocks are not "
                             "recorded");
}

/* The shapes. `real_call` gives a pointer, or an integer in the place of one. */

#define ALLOCATE(name, call, given, size, real_call) MP_RETURN_ALLOCATED(call, size, real_call)

#define RESIZE(name, call, given, size, real_call) \
    MP_RETURN_RESIZED(call, (void *)(given), size, real_call)

#define RELEASE(name, call, given, size, real_call) \
    MP_RELEASE(call, (void *)(given), real_call);   \
    return NULL

/* As posix_memalign. */
#define ALLOCATE_INTO(name, call, given, size, real_call)                                          \
    if (mp_skips_allocation(size, MP_CALLER) || !mp_enter(MP_CALLER, NULL))                        \
        return real_call;                                                                          \
    void *result = real_call;                                                                      \
    mp_leave_aligned(call, (int)(intptr_t)result, (void **)(given), size, &MP_CALLER_REGISTERS()); \
    return result

/* It may run a new-handler or throw, so the thread is not marked as inside it. */
#define CONSTRUCT(name, call, given, size, real_call)                       \
    void *block = real_call;                                                \
    if (!mp_skips_allocation(size, MP_CALLER) && mp_enter(MP_CALLER, NULL)) \
        mp_leave_allocated(call, block, size, &MP_CALLER_REGISTERS());      \
    return block

#define DUPLICATE(name, call, given, most, real_call)       \
    if (!(given))                                           \
        return real_call;                                   \
    size_t size = strnlen((const char *)(given), most) + 1; \
    MP_RETURN_ALLOCATED(call, size, real_call)

#define BEGIN_RESIZE(call, old, most, real_call)                                                \
    if ((mp_skips_release((void *)(old), MP_CALLER) && mp_skips_allocation(most, MP_CALLER)) || \
        !mp_enter(MP_CALLER, NULL))                                                             \
        return real_call;                                                                       \
    mp_pending pending;                                                                         \
    mp_begin_resize(&pending, call, (void *)(old));                                             \
    void *result = real_call

#define RESIZE_OR_FREE(name, call, given, size, real_call)                                 \
    BEGIN_RESIZE(call, given, size, real_call);                                            \
    mp_leave_resized(&pending, call, result, result ? (size) : 0, &MP_CALLER_REGISTERS()); \
    return result

/* A block that cannot change in place stays as it was, and no allocation has failed. */
#define END_IN_PLACE(call, block, size, succeeded)                                       \
    if (succeeded)                                                                       \
        mp_leave_resized(&pending, call, (void *)(block), size, &MP_CALLER_REGISTERS()); \
    else                                                                                 \
        mp_leave_unmapped(&pending, false);                                              \
    return result

#define RESIZE_IN_PLACE(name, call, given, size, real_call) \
    BEGIN_RESIZE(call, given, size, real_call);             \
    END_IN_PLACE(call, given, size, result)

/* xallocx aims for `size` and up to `c` more, and returns the size class that the block then has.
 */
#define RESIZE_TO_RANGE(name, call, given, size, real_call)      \
    size_t most = c > SIZE_MAX - (size) ? SIZE_MAX : (size) + c; \
    BEGIN_RESIZE(call, given, most, real_call);                  \
    size_t got = (size_t)result;                                 \
    END_IN_PLACE(call, given, got < most ? got : most,           \
                 got >= (size) &&                                \
                     (got <= most || !size_class_of || got <= size_class_of(most, (int)d)))

#define CONTROL(name, call, given, size, real_call) \
    note_control((const char *)(given));            \
    return real_call

#define NOTED(text, real_call)            \
    static _Atomic uint64_t noted_stream; \
    note_once(&noted_stream, text);       \
    return real_call

#define WHOLESALE(name, call, given, size, real_call) \
    NOTED("the program calls " #name "; the blocks that this frees still count as live", real_call)

#define UNRECORDED(name, call, given, size, real_call) \
    NOTED("the program calls " #name ", whose effect on the heap is not recorded", real_call)

#define DEFINE_HOOK(shape, name, kind, given, size)               \
    static void *hook_##name(WORDS)                               \
    {                                                             \
        shape(name, MP_CALL_##kind, given, size,                  \
              entry_points[INDEX_##name].real(a, b, c, d, e, f)); \
    }
MP_ENTRY_POINTS(DEFINE_HOOK)

#define DESCRIBE(shape, name, kind, given, size) {#name, hook_##name, NULL, NULL},
static entry_point entry_points[] = {MP_ENTRY_POINTS(DESCRIBE)};

static const entry_point *entry_point_named(const char *name)
{
    for (size_t i = 0; i < ENTRY_POINT_COUNT; i++)
        if (entry_points[i].real && strcmp(entry_points[i].name, name) == 0)
            return &entry_points[i];
    return NULL;
}

/* The allocator's calls of itself must not reach a hook, or a block could count twice. */
static void *bind_within_allocator(const char *name, void *bound)
{
    const entry_point *entry = entry_point_named(name);
    if (entry)
        return entry->first;
    bool allocates = strcmp(name, "malloc") == 0 || strcmp(name, "aligned_alloc") == 0;
    void *own = allocates ? mp_object_function(&allocator, name) : NULL;
    return own ? own : bound;
}

static void *bind_import(const mp_object *importer, const char *name, void *bound)
{
    if (importer->segments == allocator.segments)
        return bind_within_allocator(name, bound);
    const entry_point *entry = mp_in_allocator((uintptr_t)bound) ? entry_point_named(name) : NULL;
    return entry && bound == entry->real ? (void *)entry->hook : bound;
}

void mp_hook_allocator(const mp_object *library)
{
    allocator = *library;
    size_class_of = mp_object_function(library, "nallocx");
    for (entry_point *entry = entry_points; entry < entry_points + ENTRY_POINT_COUNT; entry++) {
        entry->real = mp_object_function(library, entry->name);
        if (!entry->real)
            continue;
        entry->first = mp_find_first(entry->name);
        redirection_failed |= !mp_object_redefine(library, entry->name, entry->hook);
    }
    redirection_failed |= !mp_rebind_imports(bind_import);
}

__attribute__((constructor)) static void note_failed_redirection(void)
{
    mp_real_resolve();
    if (redirection_failed)
        mp_caveats_add(MP_CAVEAT_NO_REDIRECTION);
}
