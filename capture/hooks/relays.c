#include "capture/hooks/relays.h"

#include "capture/stacks/native/modules.h"

/* Each relay's number is written in octal. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
    EIGHT(X, n##0)       \
    EIGHT(X, n##1)       \
    EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_RELAY(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)

enum { RELAYS = 128 };

static struct {
    mp_relayed_function *real;
    mp_relay_hook *hook;
    uint32_t serial;
} routes[RELAYS];

#define DEFINE_RELAY(n)                                       \
    static void *relay_##n(MP_RELAYED_WORDS)                  \
    {                                                         \
        return routes[n].hook(a, b, c, d, e, routes[n].real); \
    }
EACH_RELAY(DEFINE_RELAY)

#define LIST_RELAY(n) relay_##n,
static mp_relayed_function *const relays[RELAYS] = {EACH_RELAY(LIST_RELAY)};

static bool is_unused(size_t i)
{
    return !routes[i].real ||
           (routes[i].serial && mp_module_serial_at((uintptr_t)routes[i].real) != routes[i].serial);
}

size_t mp_relays_left(void)
{
    size_t count = 0;
    for (size_t i = 0; i < RELAYS; i++)
        count += is_unused(i);
    return count;
}

void mp_relay_export(mp_edit *edit, uint32_t serial, const char *name, mp_relay_hook *hook)
{
    void *real = mp_object_function(&edit->object, name);
    /* It has one already if the process has been attached to before. */
    bool has_relay = mp_relay_for(real) != real;
    for (size_t i = 0; real && i < RELAYS; i++) {
        if (has_relay ? routes[i].real != real : !is_unused(i))
            continue;
        routes[i].real = real;
        routes[i].hook = hook;
        routes[i].serial = serial;
        mp_edit_export(edit, name, real, relays[i]);
        return;
    }
}

void *mp_relay_for(void *function)
{
    for (size_t i = 0; i < RELAYS && routes[i].real; i++)
        if (routes[i].real == function)
            return relays[i];
    return function;
}
