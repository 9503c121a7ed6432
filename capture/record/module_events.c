#include "capture/record/module_events.h"

#include "capture/stacks/definitions.h"
#include "capture/stacks/python/interpreter.h"

atomic_bool mp_modules_unlisted;

/* Guarded by the definitions lock. */
static mp_lane *reporting_lane;

static void report_module(const mp_loaded_module *module, bool loaded)
{
    if (!loaded)
        mp_stacks_note_unload(module->start, module->end);
    mp_python_note_module(module, loaded);
    if (!reporting_lane)
        return;
    mp_output_tail->code_changes++;
    unsigned kind = loaded ? MP_MODULE_LOAD : MP_MODULE_UNLOAD;
    mp_lane_publish(reporting_lane, (mp_entry){.label = mp_own_label(MP_EVENT_MODULE, kind),
                                               .address = module->start,
                                               .size = module->end - module->start,
                                               .extra = mp_define_module(module)});
}

void mp_publish_modules(mp_lane *lane)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return;
    reporting_lane = lane;
    mp_modules_poll(lane && atomic_exchange(&mp_modules_unlisted, false), report_module);
    mp_lock_release(&mp_host.definitions_lock);
}
