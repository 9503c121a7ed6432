#include "lib/symbols/roles.h"

#include "lib/base/paths.h"
#include "lib/symbols/packages.h"

#include <fnmatch.h>
#include <string.h>

/* Each list holds patterns, with a '|' after each. A '*' may stand at either end of one. Those
 * such as "runtime-file-*" are for the aliases in a redacted capture. */
static const char allocator_modules[] =
    "libmpcapture.*|libjemalloc*|libtcmalloc*|libmimalloc*|libheaptrack_*|"
    "allocator-module-*|allocator-file-*|";
static const char allocator_prefixes[][10] = {"__GI_", "__libc_", "__", "je_", "tc_", "mi_"};
static const char allocator_functions[] =
    "malloc|calloc|realloc|reallocarray|posix_memalign|aligned_alloc|memalign|valloc|pvalloc|"
    "mallocx|rallocx|xallocx|mmap|mmap64|mremap|operator new|operator new[]|"
    "PyMem_*|_PyMem_*|PyObject_Malloc|PyObject_Calloc|PyObject_Realloc|"
    "_PyObject_Malloc|_PyObject_Calloc|_PyObject_Realloc|"
    "rust_alloc*|rust_realloc|rdl_*|rustc::__r*|mp_capture_note_alloc|allocator-function-*|";

static const char runtime_modules[] =
    "libc.so*|libc-2*|ld-*|ld64.so*|libm.so*|libdl.so*|libpthread*|libgcc_s.*|libstdc++.*|"
    "libc++.*|libc++abi.*|libstd-*|libgomp*|libomp.*|libomp-*|libiomp*|linux-vdso*|runtime-module-*"
    "|";
static const char runtime_functions[] =
    "_start|__libc_start_*|std::*|<std::*|__gnu_cxx::*|__cxa_*|alloc::*|<alloc::*|core::*|<core::*|"
    "hashbrown::*|"
    "<hashbrown::*|__rust*|*::operator new|*::operator new[]|runtime-function-*|";
static const char runtime_files[] = "node:*|*/include/c++/*|/rustc/*|/rust/deps/*|*/rustlib/src/"
                                    "*|library/alloc/src/*|library/core/src/*|"
                                    "library/std/src/*|runtime-file-*|";

/* The libraries and stubs of the JVM and of V8, as their perf maps name them. */
static const char jit_runtime_functions[] =
    "java.*|javax.*|jdk.*|sun.*|com.sun.*|Interpreter|StubRoutines*|I2C/C2I*|*Runtime1 stub|*_Java|"
    "SafepointBlob|DeoptimizationBlob|UncommonTrapBlob|*_stub|resolve_*|Builtin:*|BytecodeHandler:*"
    "|Stub:*|";

static const char wrapper_names[] = "alloc|allocate|Allocate|reallocate|Reallocate|do_allocate|";
static const char wrapper_words[][10] = {"malloc", "calloc",   "realloc",   "zalloc",   "xalloc",
                                         "palloc", "memalign", "mem_alloc", "memAlloc", "strdup",
                                         "strDup", "strndup",  "strNDup",   "memdup"};

static const char library_modules[] = "/lib/*|/lib64/*|/usr/lib/*|/usr/lib64/*|/usr/local/lib/*|"
                                      "/usr/local/lib64/*|/nix/store/*|*conda/*|*conda3/*|*/"
                                      "miniforge*|*/mambaforge*|*/micromamba/*|*/.pixi/*|";
static const char library_files[] =
    "/usr/include/*|/usr/local/include/*|*/.cargo/registry/*|*/node_modules/*|library-file-*|";
static const char python_libraries[] =
    "*/site-packages/*|*/dist-packages/*|*/lib/python3*|*/lib64/python3*|<frozen *|"
    "library-script-*|library-module-*|package-script-*|";

/* Code with no file has a name in angle brackets, and so has what the user types. */
static const char generated_code[] = "<*|generated-script-*|";
static const char typed_code[] = "<stdin*|<python-input-*|<ipython-input-*|<console>|";

/* Packages that are nobody's application: first those that call one, then common libraries. */
static const char known_packages[] =
    "gunicorn|uvicorn|hypercorn|daphne|granian|waitress|cheroot|cherrypy|gevent|eventlet|greenlet|"
    "uvloop|anyio|trio|asgiref|twisted|tornado|aiohttp|h11|websockets|grpc|flask|flask_*|werkzeug|"
    "django|django_*|rest_framework|corsheaders|whitenoise|channels|starlette|fastapi|litestar|"
    "sanic|quart|falcon|bottle|pyramid|socketio|engineio|streamlit|gradio|click|typer|fire|absl|"
    "hydra|celery|billiard|kombu|rq|dramatiq|apscheduler|airflow|luigi|prefect|ray|dask|"
    "distributed|joblib|pyspark|scrapy|pytest|_pytest|pytest_*|pluggy|coverage|IPython|ipykernel*|"
    "traitlets|debugpy|sentry_sdk|ddtrace|newrelic|opentelemetry|elasticapm|prometheus_*|wrapt|"
    "decorator|tenacity|pkg_resources|setuptools|_distutils_hack|mp_profiler|"
    "numpy|scipy|pandas|polars|pyarrow|duckdb|sklearn|torch|tensorflow|keras|jax|onnxruntime|"
    "transformers|matplotlib|PIL|sqlalchemy|psycopg*|redis|requests|urllib3|httpx|boto3|botocore|"
    "jinja2|pydantic|yaml|";

/* A launcher is a few imports and a call of one of these, or an import of one of these files. */
enum { LAUNCHER_LINES = 25 };
static const char entry_functions[] = "main|*_main|cli|run|run_app|serve|start|launch|"
                                      "execute_from_command_line|";
static const char entry_files[] = "__main__.py|main.py|cli.py|app.py|wsgi.py|asgi.py|";
static const char command_files[] =
    "*/click/core.py|*/typer/main.py|*/fire/core.py|*/runpy.py|<frozen runpy>|";

static const char allocating_words[] = "*alloc|*Alloc|allocate_buffer|grow|Grow|grow_pod|";
static const char allocating_types[] = "*Arena::*|*arena::*|arena_*|*Allocator::*|*obstack*|";

static bool matches(const char *text, const char *patterns)
{
    size_t length = strlen(text);
    for (const char *bar; length && (bar = strchr(patterns, '|')); patterns = bar + 1) {
        bool any_start = *patterns == '*', any_end = bar[-1] == '*';
        const char *core = patterns + any_start;
        size_t size = (size_t)(bar - any_end - core);
        if (size > length || (!any_start && (*core != *text || (!any_end && size < length))))
            continue;
        if (any_start && any_end ? memmem(text, length, core, size) != NULL
                                 : memcmp(any_start ? text + length - size : text, core, size) == 0)
            return true;
    }
    return false;
}

bool mp_name_is_among(const char *name, const char *patterns)
{
    return matches(name, patterns);
}

bool mp_is_runtime_function(const char *function)
{
    return matches(function, runtime_functions) || matches(function, allocator_functions);
}

bool mp_is_allocator_module(const char *path)
{
    return matches(mp_base_name(path), allocator_modules);
}

bool mp_is_runtime_module(const char *path)
{
    return matches(mp_base_name(path), runtime_modules);
}

static bool is_shared_object(const char *path)
{
    return matches(mp_base_name(path), "*.so|*.so.*|");
}

/* A frame that is known only by name has no module. Without a source, its file may be one. */
static const char *module_of(const mp_named_frame *frame)
{
    bool in_file = frame->kind == MP_FRAME_NAMED && !*frame->module && !frame->line &&
                   (is_shared_object(frame->file) || matches(frame->file, "allocator-file-*|"));
    return in_file ? frame->file : frame->module;
}

static bool is_allocator(const mp_named_frame *frame)
{
    const char *name = frame->function;
    for (size_t i = 0; i < sizeof allocator_prefixes / sizeof *allocator_prefixes; i++)
        if (strncmp(name, allocator_prefixes[i], strlen(allocator_prefixes[i])) == 0)
            name += strlen(allocator_prefixes[i]);
    return matches(name, allocator_functions) || mp_is_allocator_module(module_of(frame));
}

/* "grow" in "pool<a::b>::grow<int>", so that a type's name makes no wrapper of its methods. */
static void last_component(const char *function, char *out, size_t size)
{
    size_t length = 0, nesting = 0;
    for (const char *at = function; *at; at++) {
        if (*at == '<')
            nesting++;
        else if (*at == '>')
            nesting -= nesting > 0;
        else if (!nesting && *at == ':' && at[1] != ':' && at[1] != '<')
            length = 0;
        else if (!nesting && *at != ':' && length + 1 < size)
            out[length++] = *at;
    }
    out[length] = '\0';
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

/* A word may start with a capital and follow anything, as in zmalloc and sqlite3Malloc, but must
 * end there: reallocate_table is no wrapper. */
static bool is_wrapper(const char *function)
{
    char name[128];
    last_component(function, name, sizeof name);
    for (size_t i = 0; i < sizeof wrapper_words / sizeof *wrapper_words; i++) {
        const char *word = wrapper_words[i], *rest = word + 1;
        for (const char *at = name; (at = strstr(at, rest)); at++)
            if (at > name && (at[-1] | 0x20) == *word && !is_lower(at[strlen(rest)]))
                return true;
    }
    return matches(name, wrapper_names);
}

static bool fits(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; *text && i < count; i++)
        if (strcmp(patterns[i], text) == 0 || fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

static bool is_listed(const mp_named_frame *frame, const char *const *patterns, size_t count)
{
    if (!count)
        return false;
    char package[MP_PACKAGE_NAME_SIZE];
    mp_package_name(frame->file, package);
    const char *installed = mp_library_path(frame->file);
    const char *texts[] = {frame->label,
                           frame->file,
                           mp_base_name(frame->file),
                           frame->module,
                           mp_base_name(frame->module),
                           package,
                           installed ? installed : ""};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (fits(texts[i], patterns, count))
            return true;
    return false;
}

/* A script such as bin/gunicorn only starts a package. */
static bool is_python_library(const char *file)
{
    const char *base = mp_base_name(file);
    bool launcher = base - file >= 5 && memcmp(base - 5, "/bin/", 5) == 0 && !strchr(base, '.');
    return launcher || matches(file, python_libraries);
}

static bool is_native_library(const mp_named_frame *frame)
{
    const char *module = module_of(frame);
    return (is_shared_object(module) && matches(module, library_modules)) ||
           matches(mp_base_name(module), "libjvm.so|") || matches(module, python_libraries) ||
           matches(frame->file, library_files);
}

static bool is_jit_runtime(const mp_named_frame *frame)
{
    return frame->kind == MP_FRAME_NATIVE && !*frame->module && !frame->line &&
           matches(frame->function, jit_runtime_functions);
}

bool mp_is_import_frame(const mp_named_frame *frame)
{
    return frame->kind == MP_FRAME_PYTHON &&
           matches(frame->file, "<frozen importlib._bootstrap*|<frozen zipimport>|runtime-script-*|"
                                "*/importlib/_bootstrap.py|*/importlib/_bootstrap_external.py|");
}

static mp_role python_role(const mp_named_frame *frame)
{
    char package[MP_PACKAGE_NAME_SIZE];
    mp_package_name(frame->file, package);
    if (*package ? !matches(package, known_packages) : matches(frame->file, "package-script-*|"))
        return MP_ROLE_PACKAGE;
    return is_python_library(frame->file) ? MP_ROLE_PYTHON_LIBRARY : MP_ROLE_OWN;
}

mp_role mp_role_of(const mp_named_frame *frame, const mp_names_options *options)
{
    if (frame->kind == MP_FRAME_UNKNOWN || frame->kind == MP_FRAME_CUT)
        return MP_ROLE_MARKER;
    if (frame->kind != MP_FRAME_PYTHON && is_allocator(frame))
        return MP_ROLE_ALLOCATOR;
    if (is_listed(frame, options->skip, options->skip_count))
        return MP_ROLE_SKIPPED;
    if (fits(frame->label, options->mine, options->mine_count))
        return MP_ROLE_MINE;
    if (frame->kind == MP_FRAME_PYTHON
            ? mp_is_import_frame(frame)
            : frame->kind == MP_FRAME_INTERPRETER || mp_is_runtime_module(module_of(frame)) ||
                  matches(frame->function, runtime_functions) ||
                  matches(frame->file, runtime_files) || is_wrapper(frame->function) ||
                  is_jit_runtime(frame))
        return MP_ROLE_RUNTIME;
    if (is_listed(frame, options->mine, options->mine_count))
        return MP_ROLE_MINE;
    if (frame->kind == MP_FRAME_PYTHON)
        return python_role(frame);
    if (is_native_library(frame))
        return *frame->function ? MP_ROLE_LIBRARY : MP_ROLE_UNNAMED_LIBRARY;
    if (frame->line)
        return MP_ROLE_OWN;
    return *frame->function ? MP_ROLE_OWN_WITHOUT_LINE : MP_ROLE_UNNAMED;
}

static unsigned python_traits(const mp_named_frame *frame, mp_role role)
{
    if (mp_is_import_frame(frame))
        return MP_TRAIT_IMPORT | (matches(frame->label, "import *|") ? MP_TRAIT_NAMED_IMPORT : 0);
    if (role == MP_ROLE_OWN) {
        bool launches = frame->line <= LAUNCHER_LINES && matches(frame->label, "<module>|main|");
        bool is_generated =
            matches(frame->file, generated_code) && !matches(frame->file, typed_code);
        return (launches ? MP_TRAIT_LAUNCHER : 0) | (is_generated ? MP_TRAIT_GENERATED : 0);
    }
    bool is_entry =
        strcmp(frame->label, "<module>") == 0
            ? role == MP_ROLE_PACKAGE && matches(mp_base_name(frame->file), entry_files)
            : matches(frame->label, entry_functions) || matches(frame->file, command_files);
    return is_entry ? MP_TRAIT_ENTRY : 0;
}

unsigned mp_traits_of(const mp_named_frame *frame, mp_role role, const mp_names_options *options)
{
    if (frame->kind == MP_FRAME_PYTHON)
        return MP_TRAIT_PYTHON | python_traits(frame, role);
    if (role <= MP_ROLE_RUNTIME)
        return is_wrapper(frame->function) ? MP_TRAIT_WRAPPER : 0;
    if (fits(frame->label, options->mine, options->mine_count))
        return MP_TRAIT_CLAIMED;
    char name[128];
    last_component(frame->function, name, sizeof name);
    return matches(name, allocating_words) || matches(frame->function, allocating_types)
               ? MP_TRAIT_ALLOCATES
               : 0;
}
