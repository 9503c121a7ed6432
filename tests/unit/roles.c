/* Which frame of a stack is its site and which its headline, and how linkers' names read. */
#include "lib/symbols/demangle.h"
#include "lib/symbols/tree.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>

#define NATIVE(name, path, binary)                                                             \
    {                                                                                          \
        .kind = MP_FRAME_NATIVE, .function = (name), .file = (path), .line = sizeof(path) > 1, \
        .module = (binary)                                                                     \
    }
#define OWN(name) NATIVE(name, "/src/shop.c", "/srv/shop")
#define PYTHON(name, path)                                                     \
    {                                                                          \
        .kind = MP_FRAME_PYTHON, .function = (name), .file = (path), .line = 1 \
    }
#define LIBC(name) NATIVE(name, "", "/usr/lib/x86_64-linux-gnu/libc.so.6")

/* Frames go from the outermost in. */
#define EXPECT(site, headline, ...) expect(site, headline, (mp_named_frame[]){__VA_ARGS__, {0}})

static mp_names_options options;

static void expect(const char *site, const char *headline, const mp_named_frame *frames)
{
    mp_store store = {0};
    mp_name_tree tree;
    mp_name_tree_start(&tree, &store, &options);
    uint32_t id = 0;
    for (; frames->kind; frames++)
        id = mp_name_tree_call(&tree, id, mp_name_tree_frame(&tree, *frames));
    const mp_named_stack *stack = &tree.stacks.items[id];
    const mp_named_frame *named = tree.frames.items;
    ck_assert_str_eq(named[stack->site].label, site);
    ck_assert_str_eq(named[stack->headline].label, headline);
    mp_name_tree_free(&tree);
}

START_TEST(the_allocator_is_never_the_site)
{
    static const char *const names[] = {"malloc",          "__GI___libc_malloc",
                                        "je_mallocx",      "operator new",
                                        "PyMem_RawMalloc", "__rustc::__rust_alloc"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        EXPECT("load", "load", OWN("main"), OWN("load"), OWN(names[i]));
    EXPECT("load", "load", OWN("load"), NATIVE("", "", "/opt/libjemalloc.so.2"));
    EXPECT("malloc", "malloc", LIBC("malloc"));
}
END_TEST

START_TEST(a_wrapper_is_a_site_but_no_headline)
{
    static const char *const names[] = {"ztrymalloc_usable",
                                        "xmalloc",
                                        "sqlite3Malloc",
                                        "sqlite3DbMallocRawNN",
                                        "sqlite3DbStrDup",
                                        "g_malloc0",
                                        "ngx_palloc",
                                        "xstrdup",
                                        "Arena<a::b>::allocate<int>",
                                        "std::vector<int, std::allocator<int> >::push_back",
                                        "alloc::raw_vec::finish_grow",
                                        "<alloc::string::String as core::clone::Clone>::clone"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        EXPECT(names[i], "load", OWN("main"), OWN("load"), OWN(names[i]));
}
END_TEST

START_TEST(a_name_that_only_resembles_a_wrapper_is_blamed)
{
    static const char *const names[] = {"reallocate_table",
                                        "heapAlloc",
                                        "allocate_rows",
                                        "stdin_reader",
                                        "Pool<xmalloc>::get",
                                        "malloc_info::dump",
                                        "<shop::Cart as core::clone::Clone>::clone"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        EXPECT(names[i], names[i], OWN("main"), OWN(names[i]));
}
END_TEST

START_TEST(a_library_is_blamed_only_for_want_of_better)
{
    const char *library = "/usr/lib/libsqlite3.so.0";
    EXPECT("step", "load", OWN("load"), NATIVE("step", "", library));
    EXPECT("strdup", "step", NATIVE("", "", "/usr/bin/sqlite3"), NATIVE("step", "", library),
           LIBC("strdup"));
    EXPECT("fopen", "shop+0x0", OWN("_start"), LIBC("__libc_start_main"),
           NATIVE("", "", "/srv/shop"), LIBC("fopen"));
    EXPECT("serve", "serve", NATIVE("serve", "", "/usr/lib/shop/shopd"));
}
END_TEST

START_TEST(the_users_python_line_comes_before_packages)
{
    const char *package = "/venv/lib/python3.11/site-packages/numpy/numeric.py";
    EXPECT("ones", "train", PYTHON("<module>", "train.py"), PYTHON("train", "train.py"),
           PYTHON("loads", "/usr/lib/python3.11/json/__init__.py"), PYTHON("ones", package),
           NATIVE("array_new", "/build/a.c", "/venv/lib/python3.11/site-packages/numpy/core.so"));
    EXPECT("ones", "ones", PYTHON("<module>", "/usr/bin/gunicorn"), PYTHON("ones", package));
    EXPECT("malloc", "malloc", PYTHON("main", "a.py"), PYTHON("malloc", "a.py"));
}
END_TEST

START_TEST(skip_patterns_move_only_the_headline)
{
    options.skip = (const char *[]){"pool_*", "util.c", "libmine.so"};
    options.skip_count = 3;
    EXPECT("get", "load", OWN("load"), OWN("pool_get"), NATIVE("grow", "/src/util.c", "/srv/shop"),
           NATIVE("get", "/src/mine.c", "/srv/libmine.so"));
    options.skip_count = 0;
}
END_TEST

START_TEST(symbols_read_as_in_the_source)
{
    static const char *const pairs[][2] = {
        {"_ZN4shop4Cart3addEi.cold", "shop::Cart::add"},
        {"_Znam", "operator new[]"},
        {"_Z4growIiEvT_", "grow<int>"},
        {"_ZN4shop4load17h0123456789abcdefE.llvm.42", "shop::load"},
        {"_RNvCs1234_4shop4load", "shop::load"},
        {"fill.constprop.0.isra.0", "fill"},
        {"fopen@@GLIBC_2.2.5", "fopen"},
        {"main.serve", "main.serve"},
        {"_Z9short", "_Z9short"},
        {"_ZN52_$LT$shop..cold..Box$u20$as$u20$shop..part..Fill$GT$4fill17h0123456789abcdefE",
         "<shop::cold::Box as shop::part::Fill>::fill"},
        {"_ZN37_$LT$a..isra..constprop..llvm..B$GT$x1f17h0123456789abcdefE.llvm.7.cold.1",
         "<a::isra::constprop::llvm::B>x::f"},
        {"_RNvNtCs1234_4shop4cold4load.llvm.42", "shop::cold::load"},
        {"_ZL4fillv.__uniq.1234.llvm.56", "fill"},
        {"_ZThn8_N4Cart3addEi.cold", "non-virtual thunk to Cart::add(int)"},
        {"fill.part.0.cold", "fill"},
        {"fill.lto_priv.0.cold.12", "fill"},
        {"store.coldCache.Get", "store.coldCache.Get"},
        {"store.part.Load.func1", "store.part.Load.func1"},
        {"tinygo.org/x/go.llvm.Parse", "tinygo.org/x/go.llvm.Parse"},
        {".cold", ".cold"},
    };
    char name[MP_NAME_SIZE];
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        mp_demangle(pairs[i][0], name);
        ck_assert_str_eq(name, pairs[i][1]);
    }
}
END_TEST

START_TEST(a_name_that_doubles_thirty_times_is_cut)
{
    char symbol[1024] = "_Z1fI1aIiiE", name[MP_NAME_SIZE];
    size_t length = strlen(symbol);
    for (const char *type = "123456789ABCDEFGHIJKLMNOPQRSTUV"; *type; type++)
        length += (size_t)sprintf(symbol + length, "S0_IS%c_S%c_E", *type, *type);
    sprintf(symbol + length, "Evv");
    ck_assert(mp_demangle(symbol, name));
    ck_assert_uint_eq(strlen(name), MP_NAME_SIZE - 1);
}
END_TEST

SUITE("roles", the_allocator_is_never_the_site, a_wrapper_is_a_site_but_no_headline,
      a_name_that_only_resembles_a_wrapper_is_blamed, a_library_is_blamed_only_for_want_of_better,
      the_users_python_line_comes_before_packages, skip_patterns_move_only_the_headline,
      symbols_read_as_in_the_source, a_name_that_doubles_thirty_times_is_cut)
