#include "capture/stacks/native/bounds.h"

#include "capture/stacks/native/system.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Limits the probes that can be spent on a stack that proves to be another one. */
#define MAX_GROWTH ((uintptr_t)64 << 20)

/* Kept because the thread that forks leads the child, whatever stack it has. 0 if unknown. */
static uintptr_t initial_thread;

static bool leads_process(void)
{
    return syscall(SYS_gettid) == syscall(SYS_getpid);
}

void mp_bounds_init(void)
{
    if (leads_process())
        initial_thread = (uintptr_t)pthread_self();
}

/* The kernel puts its random bytes above the first stack, and glibc puts a thread's descriptor at
 * the top of every other. pthread_getattr_np would lock and allocate. */
static mp_own_stack top_of_own_stack(void)
{
    uintptr_t self = (uintptr_t)pthread_self();
    bool initial = initial_thread ? self == initial_thread : leads_process();
    uintptr_t top = initial ? getauxval(AT_RANDOM) : self;
    return (mp_own_stack){.low = top, .high = top, .initial = initial};
}

/* An address is on the thread's own stack if no hole or guard page lies between it and the top.
 * Probing downwards would make the kernel grow the first stack. */
static void learn_own_stack(mp_own_stack *own, uintptr_t sp)
{
    if (own->high == 0)
        *own = top_of_own_stack();
    if (sp >= own->low || sp < own->hole || own->low - sp > MAX_GROWTH)
        return;
    uintptr_t readable = mp_readable_until(sp, own->low);
    if (readable >= own->low)
        own->low = mp_page_floor(sp);
    else
        own->hole = readable;
}

mp_stack_window mp_window_at(mp_own_stack *own, uintptr_t sp, bool in_use)
{
    learn_own_stack(own, sp);
    if (mp_is_on_own_stack(own, sp))
        return (mp_stack_window){own->low, own->high};
    if (in_use) { /* the callee's frame lies just beneath sp */
        uintptr_t page = mp_page_floor(sp - 1);
        return (mp_stack_window){page, page + MP_PROBE_SIZE};
    }
    return (mp_stack_window){mp_page_floor(sp), mp_readable_until(sp, sp + 1)};
}

bool mp_window_extend(mp_stack_window *window, const mp_own_stack *own, uintptr_t end)
{
    if (end <= window->high)
        return true;
    if (window->high == own->high || end - window->high > MP_MAX_STRIDE)
        return false;
    window->high = mp_readable_until(window->high, end);
    return end <= window->high;
}
