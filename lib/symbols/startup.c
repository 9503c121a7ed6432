/* A stack is read from its outermost frame inward, and each Python frame may change its phase. */
#include "lib/symbols/startup.h"

#include "lib/base/paths.h"
#include "lib/base/python_program.h"
#include "lib/symbols/packages.h"
#include "lib/symbols/roles.h"
#include "libfmt/evidence.h"

#include <stdlib.h>
#include <string.h>

typedef enum {
    IN_PROGRAM = 1,
    IN_LAUNCHER,    /* a script such as bin/gunicorn */
    IN_INTERPRETER, /* on the main thread of Python itself, with no Python frame so far */
    IN_BOOTSTRAP,   /* the Python code with which it starts, such as `site` */
    IN_RUNPY,
    IN_FIRST_IMPORT, /* by runpy or a launcher, and so of the application */
    IN_IMPORT
} stack_phase;

enum { PHASE_BITS = 3, PHASE_MASK = (1 << PHASE_BITS) - 1 };

/* `application` is the string id of a file of the installed package that was launched, or 0. */
typedef struct {
    stack_phase phase;
    uint32_t application;
} stack_state;

typedef enum {
    CODE_OWN = 1,
    CODE_IMPORTLIB,
    CODE_RUNPY,
    CODE_FROZEN,
    CODE_GENERATED, /* from a string, so it belongs to whoever runs it */
    CODE_LAUNCHER,
    CODE_LIBRARY
} code_origin;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *string_of(const mp_startup_finder *finder, size_t stream, uint32_t id)
{
    const char *text = mp_reader_string(finder->reader, stream, id);
    return text ? text : "";
}

static code_origin origin_of(const mp_startup_finder *finder, size_t stream, const mp_frame *frame)
{
    const char *file = string_of(finder, stream, frame->file);
    const char *function = string_of(finder, stream, frame->function);
    mp_named_frame named = {
        .label = function, .function = function, .file = file, .module = "", .kind = frame->kind};
    if (mp_is_import_frame(&named))
        return CODE_IMPORTLIB;
    if (starts_with(file, "<frozen "))
        return strcmp(file, "<frozen runpy>") == 0 ? CODE_RUNPY : CODE_FROZEN;
    if (*file == '<')
        return CODE_GENERATED;
    mp_names_options options = {.mine = finder->mine, .mine_count = finder->mine_count};
    if (mp_role_of(&named, &options) >= MP_ROLE_OWN)
        return CODE_OWN;
    const char *name = mp_base_name(file);
    if (strcmp(name, "runpy.py") == 0)
        return CODE_RUNPY;
    return strchr(name, '.') ? CODE_LIBRARY : CODE_LAUNCHER;
}

/* How much of a path names an installed package, with the character after that; 0 if none does. */
static size_t package_length(const char *file)
{
    const char *name = mp_installed_path(file);
    return name ? (size_t)(name - file) + strcspn(name, "/") + 1 : 0;
}

/* No library's import goes through these, so an application is running inside one. */
static bool runs_application(const char *function)
{
    static const char *const names[] = {"main", "mainloop", "run_forever", "serve_forever"};
    const char *dot = strrchr(function, '.');
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(dot ? dot + 1 : function, names[i]) == 0)
            return true;
    return false;
}

/* Start-up looks up codecs, and from 3.13 keeps the text of `python -c` for tracebacks. */
static bool is_called_by_interpreter(const char *file)
{
    const char *name = mp_base_name(file);
    return strstr(file, "/encodings/") || strcmp(name, "codecs.py") == 0 ||
           strcmp(name, "linecache.py") == 0;
}

static stack_state enter_library(const mp_startup_finder *finder, size_t stream, stack_state outer,
                                 const mp_frame *frame)
{
    if (outer.phase == IN_PROGRAM || outer.phase == IN_BOOTSTRAP)
        return outer;
    const char *file = string_of(finder, stream, frame->file);
    size_t length = package_length(file);
    if (outer.phase == IN_IMPORT) {
        if ((length && strncmp(file, string_of(finder, stream, outer.application), length) == 0) ||
            runs_application(string_of(finder, stream, frame->function)))
            outer.phase = IN_PROGRAM;
        return outer;
    }
    /* An import also calls the finders that other packages have installed. */
    if (outer.phase == IN_FIRST_IMPORT &&
        strcmp(string_of(finder, stream, frame->function), "<module>") != 0)
        return outer;
    if (length)
        return (stack_state){IN_PROGRAM, frame->file};
    if (outer.phase == IN_INTERPRETER && is_called_by_interpreter(file))
        return (stack_state){IN_BOOTSTRAP, 0};
    return (stack_state){outer.phase == IN_FIRST_IMPORT ? IN_IMPORT : IN_PROGRAM, 0};
}

static stack_phase enter_importlib(stack_phase outer)
{
    if (outer == IN_INTERPRETER || outer == IN_BOOTSTRAP)
        return IN_BOOTSTRAP;
    return outer == IN_PROGRAM || outer == IN_IMPORT ? IN_IMPORT : IN_FIRST_IMPORT;
}

static stack_state enter(const mp_startup_finder *finder, size_t stream, stack_state state,
                         const mp_frame *frame, code_origin origin)
{
    static const stack_phase as_outermost[] = {[CODE_RUNPY] = IN_RUNPY,
                                               [CODE_FROZEN] = IN_BOOTSTRAP,
                                               [CODE_GENERATED] = IN_PROGRAM,
                                               [CODE_LAUNCHER] = IN_LAUNCHER};
    if (origin == CODE_LIBRARY)
        return enter_library(finder, stream, state, frame);
    if (origin == CODE_OWN)
        state.phase = IN_PROGRAM;
    else if (origin == CODE_IMPORTLIB)
        state.phase = enter_importlib(state.phase);
    else if (state.phase == IN_INTERPRETER)
        state.phase = as_outermost[origin];
    else if (state.phase == IN_RUNPY && origin == CODE_LAUNCHER)
        state.phase = IN_LAUNCHER;
    return state;
}

/* Without Python frames in the stream, as under --stacks=native, a stack's lack of them means
 * nothing. A capture that is being followed may gain some. */
static bool shows_python(const mp_startup_finder *finder, size_t stream)
{
    mp_startup_stream *known = &finder->streams.items[stream];
    mp_frame frame;
    for (uint32_t id; !known->has_python &&
                      (id = mp_reader_next_frame(finder->reader, stream, known->frames_searched));
         known->frames_searched = id)
        known->has_python =
            mp_reader_frame(finder->reader, stream, id, &frame) && frame.kind == MP_FRAME_PYTHON;
    return known->has_python;
}

/* The main thread starts in the executable, or in the loader before that. */
static stack_state outermost_state(const mp_startup_finder *finder, size_t stream,
                                   const mp_frame *frame)
{
    const char *program = mp_reader_stream(finder->reader, stream)->header.executable;
    bool is_native = frame->kind == MP_FRAME_NATIVE || frame->kind == MP_FRAME_INTERPRETER;
    const mp_module *module =
        is_native ? mp_reader_module(finder->reader, stream, frame->module) : NULL;
    bool is_main = frame->kind == MP_FRAME_PYTHON ||
                   (module && (strcmp(module->path, program) == 0 ||
                               starts_with(mp_base_name(module->path), "ld-")));
    return (stack_state){is_main && mp_is_python_executable(program) ? IN_INTERPRETER : IN_PROGRAM,
                         0};
}

/* `state` is the parent's, and has phase 0 if there is none. False if there is no memory. */
static bool deepen(mp_startup_finder *finder, size_t stream, uint32_t stack, stack_state *state)
{
    mp_startup_stream *known = &finder->streams.items[stream];
    uint32_t parent, id = 0;
    mp_frame frame;
    if (!mp_reader_stack(finder->reader, stream, stack, &parent, &id) ||
        !mp_reader_frame(finder->reader, stream, id, &frame))
        frame = (mp_frame){.kind = MP_FRAME_UNKNOWN};
    if (!state->phase)
        *state = outermost_state(finder, stream, &frame);
    if (frame.kind == MP_FRAME_UNKNOWN) {
        state->phase = IN_PROGRAM; /* it may have been the user's */
    } else if (frame.kind == MP_FRAME_PYTHON) {
        code_origin origin = mp_id_map_get(&known->frames, id);
        if (!origin &&
            !mp_id_map_put(NULL, &known->frames, id, origin = origin_of(finder, stream, &frame)))
            return false;
        *state = enter(finder, stream, *state, &frame, origin);
    }
    return mp_id_map_put(NULL, &known->stacks, stack,
                         state->application << PHASE_BITS | state->phase);
}

mp_status mp_stack_is_startup(mp_startup_finder *finder, size_t stream, uint32_t stack,
                              bool *is_startup)
{
    *is_startup = false;
    if (!MP_EXTEND(finder->streams, stream + 1))
        return MP_NOMEM;
    mp_status status = stack ? mp_reader_load_definitions(finder->reader, stream) : MP_OK;
    if (status != MP_OK || !stack || !shows_python(finder, stream))
        return status;
    uint32_t packed = 0, frame;
    finder->path.count = 0;
    while (stack && !(packed = mp_id_map_get(&finder->streams.items[stream].stacks, stack))) {
        if (!MP_PUSH(NULL, finder->path, stack))
            return MP_NOMEM;
        if (!mp_reader_stack(finder->reader, stream, stack, &stack, &frame))
            break;
    }
    stack_state state = {packed & PHASE_MASK, packed >> PHASE_BITS};
    while (finder->path.count)
        if (!deepen(finder, stream, finder->path.items[--finder->path.count], &state))
            return MP_NOMEM;
    *is_startup = state.phase >= IN_INTERPRETER;
    return MP_OK;
}

void mp_startup_finder_forget(mp_startup_finder *finder, size_t stream)
{
    if (stream >= finder->streams.count)
        return;
    mp_id_map_clear(NULL, &finder->streams.items[stream].stacks);
    mp_id_map_clear(NULL, &finder->streams.items[stream].frames);
}

void mp_startup_finder_free(mp_startup_finder *finder)
{
    for (size_t i = 0; i < finder->streams.count; i++)
        mp_startup_finder_forget(finder, i);
    free(finder->streams.items);
    free(finder->path.items);
}
