#include "capture/hooks/mtrace.h"
#include "capture/stacks/native/modules.h"
#include "capture/stacks/native/step.h"

#include <dlfcn.h>
#include <string.h>

static int describe_programs_call(const void *address, Dl_info *place)
{
    const mp_loaded_module *hooks = mp_module_at((uintptr_t)describe_programs_call);
    uintptr_t caller = hooks && hooks == mp_module_at((uintptr_t)address)
                           ? mp_return_address_out_of(hooks, MP_CALLER_REGISTERS())
                           : 0;
    if (!caller)
        return dladdr(address, place);
    if (!dladdr((void *)caller, place))
        return 0;
    /* The log has the distances of `address` from these two. */
    uintptr_t shift = (uintptr_t)address - caller;
    place->dli_fbase = (void *)((uintptr_t)place->dli_fbase + shift);
    place->dli_saddr = (void *)((uintptr_t)place->dli_saddr + shift);
    return 1;
}

void *mp_bind_for_mtrace(const mp_object *importer, const char *name, void *bound)
{
    bool traces = strcmp(name, "dladdr") == 0 && mp_object_function(importer, "mtrace");
    return traces ? (void *)describe_programs_call : bound;
}
