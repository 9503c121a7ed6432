/* Names from other tools come to read as the demangler's own. */
#include "lib/symbols/shorten.h"
#include "tests/support/suite.h"

#include <string.h>

static void expect(const char *printed, const char *wanted)
{
    char name[MP_NAME_SIZE];
    mp_shorten_name(printed, name);
    ck_assert_str_eq(name, wanted);
}

START_TEST(a_signature_shortens_to_what_its_symbol_demangles_to)
{
    static const char *const symbols[] = {
        "_Znwm",
        "_ZnamRKSt9nothrow_t",
        "_ZN4shop4makeIlEEPT_i",
        "_ZNK4shop4CartclEi",
        "_ZNK4shop4CartclEv",
        "_ZNKO4shop4Cart4takeEv",
        "_ZNK4shop4CartcvbEv",
        "_ZN4shop4Cart3addEi.isra.0.cold",
        "_ZN12_GLOBAL__N_13dupEPKc",
        "_ZZNK5Shape4areaEvENKUliE_clEi",
        "_ZN4shop5applyEPFviESt8functionIS0_E",
        "_ZN4shop4nameB5cxx11Ev",
        "_ZN4shop4peekIiEERKT_v",
        "_ZN4shop9operatorsIiEEjv",
        "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc",
        "_ZNSt6vectorIiSaIiEE12emplace_backIJiEEERiDpOT_",
    };
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        char signature[MP_NAME_SIZE], name[MP_NAME_SIZE];
        mp_demangle_signature(symbols[i], signature);
        ck_assert(mp_demangle(symbols[i], name) && strcmp(signature, name) != 0);
        expect(signature, name);
        expect(name, name);
    }
}
END_TEST

START_TEST(rust_names_are_demangled_the_rest_of_the_way)
{
    expect("_$LT$app..Cache$u20$as$u20$core..default..Default$GT$::default::h9267f1960dbe3491",
           "<app::Cache as core::default::Default>::default");
    expect("app::grow::_$u7b$$u7b$closure$u7d$$u7d$::ha15944045d42c88f (.llvm.123)",
           "app::grow::{{closure}}");
    expect("_RNvNtCslNYArtu3iFV_5alloc5alloc5alloc", "alloc::alloc::alloc");
}
END_TEST

START_TEST(other_names_stay)
{
    static const char *const names[] = {
        "main", "operator()", "two words", "=cmd()", "main.(*Store).Get", "<A as B>::f<(u8, u8)>",
        ")",    "()"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        expect(names[i], names[i]);
}
END_TEST

SUITE("shorten", a_signature_shortens_to_what_its_symbol_demangles_to,
      rust_names_are_demangled_the_rest_of_the_way, other_names_stay)
