/* A hook for each row of entry_points.h. */
#include "capture/hooks/entry_points.h"
#include "capture/hooks/python.h"
#include "capture/hooks/shapes.h"
#include "capture/session/visits.h"

#include <string.h>
#include <wchar.h>

size_t (*mp_size_class_of)(size_t size, int flags);
bool mp_aligned_malloc_takes_size_first;

mp_side_allocator_state mp_side_allocator;

bool mp_in_side_allocator(uintptr_t address)
{
    return address - mp_side_allocator.start < mp_side_allocator.size;
}

mp_entry_point *mp_entry_point_named(const char *name, size_t end)
{
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + end; row++)
        if (row->real && strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

/* mimalloc swapped the parameters in 1.9.9, 2.3.1 and 3.3.1. Its version number had fewer digits
 * until shortly before that. */
bool mp_mimalloc_takes_size_first(const mp_object *library)
{
    int (*get_version)(void) = mp_object_function(library, "mi_version");
    int version = get_version ? get_version() : 0;
    return version >= 10000 && version % 10000 >= (version < 20000 ? 909 : 301);
}

/* An allocator's calls of itself must not reach a hook, or a block could count twice. */
void *mp_bind_within_allocator(const mp_object *library, const char *name, void *bound)
{
    const mp_entry_point *row = mp_entry_point_named(name, MP_OWN_ROWS_END);
    if (row && mp_object_segment(library, row->real))
        return row->first;
    bool allocates = strcmp(name, "malloc") == 0 || strcmp(name, "aligned_alloc") == 0;
    void *own = allocates ? mp_next_named(name)->function : NULL;
    return mp_object_segment(library, own) ? own : bound;
}

static void *unbind_own_hook(const mp_object *importer, const char *name, void *bound)
{
    /* Its calls of the C library's names, such as strdup, were not meant for itself. */
    return strncmp(name, "mi_", 3) == 0 ? mp_bind_within_allocator(importer, name, bound) : bound;
}

/* A side allocator that was loaded later is at first bound to its own hooks. The first of them to
 * be called, which stands for `function`, undoes that. */
static void settle_side_allocator(const void *function)
{
    if (!mp_in_side_allocator((uintptr_t)function) ||
        !atomic_exchange(&mp_side_allocator.is_new, false))
        return;
    int error = errno;
    mp_aligned_malloc_takes_size_first = mp_mimalloc_takes_size_first(&mp_side_allocator.object);
    mp_edit edit = {.object = mp_side_allocator.object};
    mp_edit_imports(&edit, unbind_own_hook);
    mp_edit_end(&edit);
    errno = error;
}

/* Once in each stream, since each may be read alone. */
static void note_once(_Atomic uint64_t *noted_stream, const char *text)
{
    mp_open_stream_if_due();
    uint64_t stream = mp_process.stream_start;
    if (mp_busy_now() == MP_IDLE && atomic_exchange(noted_stream, stream) != stream)
        mp_record_text(MP_EVENT_NOTE, MP_NOTE_BLOCKS, text);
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
#define ALLOCATE_INTO(name, call, given, size, real_call)                   \
    if (mp_skips_allocation(size, MP_CALLER) || !mp_enter(MP_CALLER, NULL)) \
        return real_call;                                                   \
    void *result = real_call;                                               \
    MP_LEAVE_ALIGNED(call, (int)(intptr_t)result, (void **)(given), size);  \
    return result

/* It may run a new-handler or throw, so the thread is not marked as inside it. */
#define CONSTRUCT(name, call, given, size, real_call)                       \
    void *block = real_call;                                                \
    if (!mp_skips_allocation(size, MP_CALLER) && mp_enter(MP_CALLER, NULL)) \
        mp_leave_allocated(call, block, size, &MP_CALLER_REGISTERS());      \
    return block

#define DUPLICATE_WIDE(name, call, given, most, real_call)                         \
    if (!(given))                                                                  \
        return real_call;                                                          \
    size_t size = (wcsnlen((const wchar_t *)(given), most) + 1) * sizeof(wchar_t); \
    MP_RETURN_ALLOCATED(call, size, real_call)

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
                     (got <= most || !mp_size_class_of || got <= mp_size_class_of(most, (int)d)))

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

#define WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef void *entry_function(WORDS);

#define INDEX(shape, name, kind, given, size) INDEX_##name,
enum { MP_ENTRY_POINTS(INDEX) };

#define DEFINE_HOOK(shape, name, kind, given, size)                                             \
    static void *hook_##name(WORDS)                                                             \
    {                                                                                           \
        if (MP_UNLIKELY(atomic_load_explicit(&mp_side_allocator.is_new, memory_order_relaxed))) \
            settle_side_allocator(mp_entry_points[INDEX_##name].real);                          \
        shape(name, MP_CALL_##kind, given, size,                                                \
              ((entry_function *)mp_entry_points[INDEX_##name].real)(a, b, c, d, e, f));        \
    }
MP_ENTRY_POINTS(DEFINE_HOOK)

#define DESCRIBE(shape, name, kind, given, size) {#name, hook_##name, NULL, NULL},
mp_entry_point mp_entry_points[] = {MP_ENTRY_POINTS(DESCRIBE)};

/* A bundled allocator calls itself through its relays, and maps its arenas from the same library as
 * the rest of that library's memory. Only the shield tells those calls from the program's. */
static inline void *call_shielded(MP_RELAYED_WORDS, mp_relayed_function *real)
{
    mp_shield before = mp_raise_shield();
    return mp_lower_shield(before, real(a, b, c, d, e));
}

#define DEFINE_BUNDLED_HOOK(shape, name, kind, given, size)                           \
    static void *bundled_##name(MP_RELAYED_WORDS, mp_relayed_function *real)          \
    {                                                                                 \
        shape(name, MP_CALL_##kind, given, size, call_shielded(a, b, c, d, e, real)); \
    }
MP_BUNDLED_FUNCTIONS(DEFINE_BUNDLED_HOOK)

#define DESCRIBE_BUNDLED(shape, name, kind, given, size) {#name, bundled_##name, #shape},
const mp_bundled_function mp_bundled_functions[] = {MP_BUNDLED_FUNCTIONS(DESCRIBE_BUNDLED)};
