#include "capture/stacks/python/interpreter.h"

#include "capture/hooks/python.h"
#include "capture/session/events.h"
#include "capture/stacks/definitions.h"
#include "capture/stacks/python/frames.h"
#include "lib/base/os.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

mp_python_state mp_python;

static const mp_loaded_module *library;
static uint32_t greenlet_serial;
static uint32_t version;

static void *exported(const char *name)
{
    return (void *)mp_module_export(library, name, NULL);
}

static void *exported_either(const char *name, const char *older_name)
{
    void *function = exported(name);
    return function ? function : exported(older_name);
}

/* The hooks must not skip the allocation that shows the interpreter starting. */
static void enter_phase(mp_python_phase phase)
{
    atomic_store(&mp_python.phase, (uint8_t)phase);
    mp_set_vigilant(phase == MP_PYTHON_AWAITED);
}

static bool claim(void)
{
    uint8_t expected = MP_PYTHON_AWAITED;
    return atomic_compare_exchange_strong(&mp_python.phase, &expected, MP_PYTHON_CLAIMED);
}

static mp_code_range range_of(const mp_loaded_module *module)
{
    return (mp_code_range){module->start, module->end - module->start};
}

void mp_python_note_module(const mp_loaded_module *module, bool loaded)
{
    const mp_settings *settings = &mp_process.settings;
    if (loaded && strstr(module->path, "/_greenlet.")) {
        greenlet_serial = module->serial;
        mp_python.greenlet = range_of(module);
    } else if (!loaded && module->serial == greenlet_serial) {
        mp_python.greenlet.size = 0;
    } else if (!loaded && module == library) {
        enter_phase(MP_PYTHON_ABSENT);
        library = NULL;
        mp_python.identified = false;
    } else if (loaded && module->is_python && !library &&
               (settings->python_stacks || settings->python_objects)) {
        library = module;
        mp_python.module = range_of(module);
        enter_phase(MP_PYTHON_AWAITED);
    }
}

/* False for an alpha or a beta, whose structures are still changing. */
static bool read_version(void)
{
    const char *(*get_version)(void) = (const char *(*)(void))exported("Py_GetVersion");
    const char *text = get_version ? get_version() : "";
    uint64_t parts[3] = {0};
    for (size_t i = 0; i < 3; i++)
        parts[i] = mp_parse_decimal(text + (*text == '.'), &text) & 0xff;
    version = (uint32_t)(parts[0] << 16 | parts[1] << 8 | parts[2]);
    return *text != 'a' && *text != 'b';
}

static const mp_python_layout *find_layout(void)
{
    if (!read_version() || version >> 16 != 3 || sizeof(uintptr_t) != 8 ||
        __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        return NULL;
    bool free_threaded = exported("_Py_DecRefShared");
    for (const mp_python_layout *layout = mp_python_layouts; layout->minor; layout++)
        if (layout->minor == (version >> 8 & 0xff) && layout->free_threaded == free_threaded)
            return layout;
    return NULL;
}

/* A program that names a library's variable gets a copy of it, which is then the one in use. */
static uintptr_t find_code_type(void)
{
    const struct link_map *first = _r_debug.r_map;
    const mp_loaded_module *program = first ? mp_module_at((uintptr_t)first->l_ld) : NULL;
    uintptr_t copy = program ? mp_module_export(program, "PyCode_Type", NULL) : 0;
    return copy ? copy : (uintptr_t)exported("PyCode_Type");
}

static bool identify(void)
{
    const mp_python_layout *layout = find_layout();
    mp_python.own_thread = (uintptr_t(*)(void))exported("PyGILState_GetThisThreadState");
    mp_python.attached_thread = (uintptr_t(*)(void))exported_either("PyThreadState_GetUnchecked",
                                                                    "_PyThreadState_UncheckedGet");
    mp_python.is_finalizing = (int (*)(void))exported_either("Py_IsFinalizing", "_Py_IsFinalizing");
    mp_python.code_type = find_code_type();
    mp_python.evaluator.start =
        mp_module_export(library, "_PyEval_EvalFrameDefault", &mp_python.evaluator.size);
    /* The size gives away a build with other object headers, or a patched interpreter. */
    if (!layout || !mp_python.attached_thread || !mp_python.is_finalizing || !mp_python.code_type ||
        mp_word_at(mp_python.code_type, layout->type_size) != layout->code_size)
        return false;
    mp_python.layout = *layout;
    mp_python.is_library = !mp_in_range(&mp_python.module, getauxval(AT_PHDR));
    if (mp_process.settings.python_stacks)
        mp_python_watch_code();
    mp_python.identified = true;
    return true;
}

/* Each stream gets the warning, since each may be read alone. */
static void note_unknown_version(void)
{
    static _Atomic uint32_t noted;
    uint32_t stream = mp_definitions_serial;
    if (mp_mode_now() != MP_MODE_RECORDING || noted == stream ||
        atomic_exchange(&noted, stream) == stream)
        return;
    char text[192];
    char *end = stpcpy(text, "this build of Python");
    for (int shift = 16; shift >= 0; shift -= 8)
        end = mp_put_decimal(stpcpy(end, shift == 16 ? " " : "."), version >> shift & 0xff);
    stpcpy(end, " is not one that mp knows (CPython 3.8 to 3.15), so it has native stacks only, "
                "and its objects are not traced");
    mp_thread.busy = MP_IDLE;
    mp_record_text(MP_EVENT_NOTE,
                   mp_process.settings.python_objects ? MP_NOTE_BLOCKS : MP_NOTE_REMARK, text);
    mp_thread.busy = MP_IN_CALL;
}

static void after_finalisation(void)
{
    enter_phase(MP_PYTHON_AWAITED);
}

/* Start-up chooses the allocators before it makes an interpreter, and makes objects only after. */
static bool has_started(void)
{
    void *(*main_interpreter)(void) = (void *(*)(void))exported("PyInterpreterState_Main");
    return main_interpreter && main_interpreter() && !mp_python.is_finalizing();
}

static void begin_run(void)
{
    int (*at_exit)(void (*)(void)) = (int (*)(void (*)(void)))exported("Py_AtExit");
    if (at_exit)
        at_exit(after_finalisation);
    if (mp_process.settings.python_objects)
        mp_python_trace_objects(library);
    mp_python_forget_code();
    mp_python.walks_ended = false;
    enter_phase(MP_PYTHON_RUNNING);
}

void mp_python_attend(uintptr_t caller)
{
    if (mp_in_range(&mp_python.module, caller) && claim()) {
        if (!mp_python.identified && !identify())
            enter_phase(MP_PYTHON_UNKNOWN);
        else if (has_started())
            begin_run();
        else
            atomic_store(&mp_python.phase, MP_PYTHON_AWAITED);
    }
    if (mp_python_phase_now() == MP_PYTHON_UNKNOWN)
        note_unknown_version();
}

void mp_python_start(void)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        const mp_loaded_module *module = mp_module_at((uintptr_t)map->l_ld);
        if (module)
            mp_python_note_module(module, true);
    }
    mp_lock_release(&mp_host.definitions_lock);
    /* Many programs link an interpreter that they never start, so wait only where it is needed. */
    if (mp_process.settings.python_objects || !claim())
        return;
    if (mp_python.identified || identify())
        enter_phase(MP_PYTHON_RUNNING);
    else
        enter_phase(MP_PYTHON_UNKNOWN);
}

void mp_python_end_walks(void)
{
    if (mp_python.walks_ended)
        return;
    /* A thread that takes a lane from now on sees that the interpreter is finalising. */
    atomic_thread_fence(memory_order_seq_cst);
    mp_lanes_wait_for_holders();
    mp_python.walks_ended = true;
}
