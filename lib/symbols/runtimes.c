#include "lib/symbols/runtimes.h"

#include "lib/base/paths.h"
#include "lib/symbols/roles.h"
#include "lib/symbols/shorten.h"

/* The lists are as in roles.c, with the aliases of a redacted capture last.
 *
 * Whatever these modules allocate is their own, but for omp_alloc. */
static const char keeping_modules[] =
    "ld-*|ld64.so*|libgomp*|libomp.*|libomp-*|libiomp*|runtime-module-keeps-*|";

static const char stdio_functions[] = "_IO_file_doallocate|_IO_wfile_doallocate|_IO_doallocbuf|"
                                      "_IO_wdoallocbuf|function-buffers-*|";

/* Both inner and exported names, since only the latter are known without debug symbols. */
static const char libc_functions[] =
    /* Locales, messages and character sets */
    "setlocale|_nl_*|*gettext|textdomain|bindtextdomain|bind_textdomain_codeset|"
    "set_binding_values|__wcsmbs_load_conv|__gconv_find_shlib|__gconv_load_*|__gconv_read_conf|"
    "btowc|wctob|mbrtowc|__mbrtowc|mbsrtowcs|mbstowcs|wcrtomb|wcsrtombs|wcstombs|fwide|"
    "wprintf|fwprintf|swprintf|vwprintf|vfwprintf|vswprintf|*wprintf_chk|fputws|fputwc|putwc*|"
    "fgetws|fgetwc|getwc*|"
    /* Time zones */
    "tzset*|__tz*|localtime*|gmtime*|ctime*|mktime|strftime*|__strftime*|"
    /* Users, hosts and the like */
    "__nss_*|nss_database_*|__resolv_*|__res_vinit|getpw*|getgr*|gethostby*|getservby*|"
    "getprotoby*|getlogin*|ttyname|getnetby*|getspnam|getmntent|fgetpwent|fgetgrent|gethostent|"
    "getservent|getprotoent|getutent|getutid|getutline|getutx*|"
    /* The environment, and the texts of errors */
    "setenv|putenv|__add_to_environ|strerror*|strsignal|dlerror|_dlerror_run|dlopen|dlsym|"
    /* Lists of handlers, and threads */
    "register_printf_*|"
    "__new_exitfn|__cxa_atexit|on_exit|__register_atfork|__cxa_thread_atexit*|pthread_setspecific|"
    "function-keeps-*|";

/* These may be linked into the program itself. */
static const char language_functions[] =
    "_GLOBAL__sub_I_eh_alloc.cc|std::ios_base::sync_with_stdio|std::ios_base::Init::*|"
    "std::locale::*|std::__1::locale::*|std::__use_cache*|__cxa_get_globals|"
    "std::rt::init|std::rt::lang_start_internal|std::sys::pal::unix::stack_overflow::*|"
    "std::io::stdio::stdin|std::io::stdio::stdout|std::io::stdio::_print|std::io::stdio::_eprint|"
    "std::thread::current*|std::sys::thread_local::destructors::*|std::sync::mpmc::context::*|"
    "<std::sync::mpmc::context::*|std::backtrace_rs::symbolize::*|runtime-function-own-*|function-"
    "own-*|";

/* What is allocated under these is the program's. Rust calls `main` and each thread's closure from
 * the first, into which they may be inlined. */
static const char handing_functions[] =
    "*__rust_begin_short_backtrace*|omp_alloc|omp_calloc|omp_realloc|omp_aligned_*|GOMP_alloc|"
    "runtime-function-hands-*|function-hands-*|";

/* The first four are as in mp_kept_by. */
typedef enum { SAYS_PROGRAM, SAYS_RUNTIME, SAYS_STDIO, SAYS_ALLOCATOR, SAYS_NOTHING } frame_sign;

static frame_sign sign_of_function(const char *function, bool in_runtime_module)
{
    if (mp_name_is_among(function, handing_functions))
        return SAYS_PROGRAM;
    if (in_runtime_module && mp_name_is_among(function, stdio_functions))
        return SAYS_STDIO;
    if (mp_name_is_among(function, language_functions) ||
        (in_runtime_module && mp_name_is_among(function, libc_functions)))
        return SAYS_RUNTIME;
    return in_runtime_module || mp_is_runtime_function(function) ? SAYS_NOTHING : SAYS_PROGRAM;
}

static mp_status read_sign(const mp_runtime_finder *finder, size_t stream, uint32_t id,
                           frame_sign *sign)
{
    mp_frame frame;
    const mp_module *module = NULL;
    *sign = SAYS_PROGRAM;
    if (mp_reader_frame(finder->reader, stream, id, &frame) && frame.kind == MP_FRAME_NATIVE)
        module = mp_reader_module(finder->reader, stream, frame.module);
    if (!module)
        return MP_OK;
    if (mp_is_allocator_module(module->path)) {
        *sign = SAYS_ALLOCATOR;
        return MP_OK;
    }
    const mp_symbol *symbols;
    size_t count = 0;
    mp_status status =
        finder->names ? mp_names_symbols(finder->names, finder->reader, module, frame.address,
                                         &symbols, &count)
                      : mp_reader_symbols(finder->reader, module, frame.address, &symbols, &count);
    if (status != MP_OK && status != MP_END)
        return status;
    const bool in_runtime_module = mp_is_runtime_module(module->path);
    *sign = count || in_runtime_module ? SAYS_NOTHING : SAYS_PROGRAM;
    for (size_t i = 0; i < count && *sign == SAYS_NOTHING; i++) {
        char function[MP_NAME_SIZE];
        mp_shorten_name(symbols[i].function, function);
        *sign = sign_of_function(function, in_runtime_module);
    }
    if (*sign == SAYS_NOTHING && mp_name_is_among(mp_base_name(module->path), keeping_modules))
        *sign = SAYS_RUNTIME;
    return MP_OK;
}

mp_status mp_stack_kept_by(mp_runtime_finder *finder, size_t stream, uint32_t stack,
                           mp_kept_by *kept_by)
{
    mp_status status = stack ? mp_reader_load_definitions(finder->reader, stream) : MP_OK;
    frame_sign sign = SAYS_NOTHING, inner = SAYS_NOTHING;
    for (uint32_t id; status == MP_OK && sign >= SAYS_ALLOCATOR && stack &&
                      mp_reader_stack(finder->reader, stream, stack, &stack, &id);) {
        const mp_map_slot *known = mp_map_get(&finder->frames, mp_map_key(stream, id));
        inner = sign;
        if (known)
            sign = known->extra;
        else if ((status = read_sign(finder, stream, id, &sign)) == MP_OK &&
                 !mp_map_put(&finder->frames, (mp_map_slot){mp_map_key(stream, id), 1, sign}))
            status = MP_NOMEM;
    }
    if (sign == SAYS_RUNTIME && inner == SAYS_ALLOCATOR)
        *kept_by = MP_KEPT_BY_ALLOCATOR;
    else
        *kept_by = sign >= SAYS_ALLOCATOR ? MP_KEPT_BY_PROGRAM : (mp_kept_by)sign;
    return status;
}

void mp_runtime_finder_free(mp_runtime_finder *finder)
{
    mp_map_clear(NULL, &finder->frames);
}

const char *mp_runtime_function_tag(const char *function)
{
    static const char *const tags[] = {[SAYS_PROGRAM] = "hands-",
                                       [SAYS_RUNTIME] = "keeps-",
                                       [SAYS_STDIO] = "buffers-",
                                       [SAYS_NOTHING] = ""};
    if (sign_of_function(function, false) == SAYS_RUNTIME)
        return "own-";
    return tags[sign_of_function(function, true)];
}

const char *mp_runtime_module_tag(const char *path)
{
    return mp_name_is_among(mp_base_name(path), keeping_modules) ? "keeps-" : "";
}
