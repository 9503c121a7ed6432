#include "capture/stacks/python/interpreter.h"

#include "lib/base/os.h"
#include "lib/base/python_program.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

mp_python_state mp_python;

static uint32_t greenlet_serial;

void *mp_python_export(const char *name)
{
    return (void *)mp_object_symbol(&mp_python.library->object, name, NULL);
}

static void *exported_either(const char *name, const char *older_name)
{
    void *function = mp_python_export(name);
    return function ? function : mp_python_export(older_name);
}

/* The hooks must not skip the allocation that shows the interpreter starting. */
void mp_python_enter_phase(mp_python_phase phase)
{
    atomic_store(&mp_python.phase, (uint8_t)phase);
    mp_set_vigilant(phase == MP_PYTHON_AWAITED);
}

bool mp_python_claim(void)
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
    } else if (!loaded && module == mp_python.library) {
        mp_python_enter_phase(MP_PYTHON_ABSENT);
        mp_python.library = NULL;
        mp_python.identified = false;
    } else if (loaded && module->is_python && !mp_python.library &&
               (settings->python_stacks || settings->python_objects)) {
        mp_python.library = module;
        mp_python.module = range_of(module);
        mp_python_enter_phase(MP_PYTHON_AWAITED);
    }
}

/* False for an alpha or a beta, whose structures are still changing. */
static bool read_version(void)
{
    const char *(*get_version)(void) = (const char *(*)(void))mp_python_export("Py_GetVersion");
    const char *text = get_version ? get_version() : "";
    uint64_t parts[3] = {0};
    for (size_t i = 0; i < 3; i++)
        parts[i] = mp_parse_decimal(text + (*text == '.'), &text) & 0xff;
    mp_python.version = (uint32_t)(parts[0] << 16 | parts[1] << 8 | parts[2]);
    return *text != 'a' && *text != 'b';
}

static const mp_python_layout *find_layout(void)
{
    if (!read_version() || mp_python.version >> 16 != 3 || sizeof(uintptr_t) != 8 ||
        __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        return NULL;
    return mp_python_layout_of(mp_python.version >> 8 & 0xff,
                               mp_python_export("_Py_DecRefShared") != NULL);
}

/* A program that names a library's variable gets a copy of it, which is then the one in use. */
static uintptr_t find_variable(const mp_loaded_module *program, const char *name)
{
    uintptr_t copy = program ? mp_object_symbol(&program->object, name, NULL) : 0;
    return copy ? copy : (uintptr_t)mp_python_export(name);
}

bool mp_python_identify(void)
{
    const mp_python_layout *layout = find_layout();
    mp_python.own_thread = (uintptr_t(*)(void))mp_python_export("PyGILState_GetThisThreadState");
    mp_python.attached_thread = (uintptr_t(*)(void))exported_either("PyThreadState_GetUnchecked",
                                                                    "_PyThreadState_UncheckedGet");
    mp_python.is_finalizing = (int (*)(void))exported_either("Py_IsFinalizing", "_Py_IsFinalizing");
    const struct link_map *first = _r_debug.r_map;
    const mp_loaded_module *program = first ? mp_module_at((uintptr_t)first->l_ld) : NULL;
    mp_python.code_type = find_variable(program, "PyCode_Type");
    mp_python.runtime = find_variable(program, "_PyRuntime");
    mp_python.evaluator.start = mp_object_symbol(
        &mp_python.library->object, "_PyEval_EvalFrameDefault", &mp_python.evaluator.size);
    /* The size gives away a build with other object headers, or a patched interpreter. */
    if (!layout || !mp_python.attached_thread || !mp_python.is_finalizing || !mp_python.code_type ||
        mp_word_at(mp_python.code_type, layout->type_size) != layout->code_size)
        return false;
    mp_python.layout = *layout;
    mp_python.is_library = !mp_in_range(&mp_python.module, getauxval(AT_PHDR));
    mp_python.is_program = program && mp_is_python_executable(program->path);
    mp_python.identified = true;
    mp_host.timer_stamp = 0; /* the timer tells the keeper */
    return true;
}
