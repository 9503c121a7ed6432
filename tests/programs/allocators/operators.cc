/* Calls all twenty forms of new and delete, and then runs out of memory in each way. It includes no
 * C++ header, so that it links against any C++ runtime. It is a program or a plug-in.
 *
 * -DREPLACE_SOME replaces the two forms that the unaligned ones rest on, and -DREPLACE_ALL all. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

namespace std
{
struct nothrow_t {
};
enum class align_val_t : size_t {};
void (*set_new_handler(void (*handler)()) noexcept)();
} // namespace std

using align = std::align_val_t;
using nothrow = const std::nothrow_t &;

#if defined REPLACE_SOME || defined REPLACE_ALL
/* Its blocks are not malloc's own, so mixing the two would crash. */
#ifndef HEADER
#define HEADER 64
#endif
static int replaced_calls;

static void *take(size_t size)
{
    replaced_calls++;
    return static_cast<char *>(malloc(size + HEADER)) + HEADER;
}

static void give(void *block)
{
    replaced_calls++;
    free(static_cast<char *>(block) - HEADER);
}

#define DEFINE(signature, body) \
    signature                   \
    {                           \
        body;                   \
    }
#endif

#ifdef REPLACE_ALL
#define FORM DEFINE
#else
#define FORM(signature, body) signature;
#endif

#define FORMS(new, delete)                                                            \
    FORM(void *operator new(size_t size), return take(size))                          \
    FORM(void *operator new(size_t size, nothrow) noexcept, return take(size))        \
    FORM(void *operator new(size_t size, align), return take(size))                   \
    FORM(void *operator new(size_t size, align, nothrow) noexcept, return take(size)) \
    FORM(void operator delete(void *block) noexcept, give(block))                     \
    FORM(void operator delete(void *block, size_t) noexcept, give(block))             \
    FORM(void operator delete(void *block, nothrow) noexcept, give(block))            \
    FORM(void operator delete(void *block, align) noexcept, give(block))              \
    FORM(void operator delete(void *block, size_t, align) noexcept, give(block))      \
    FORM(void operator delete(void *block, align, nothrow) noexcept, give(block))
FORMS(new, delete)
FORMS(new[], delete[])

#ifdef REPLACE_SOME
DEFINE(void *operator new(size_t size), return take(size))
DEFINE(void operator delete(void *block) noexcept, give(block))
#endif

static const std::nothrow_t tag{};
static const align wide{64};

static void *checked(void *block)
{
    if (reinterpret_cast<size_t>(block) % 16)
        abort();
    return block;
}

/* Takes 1 to 6 times 1,024 bytes more than `base`. */
#define USE_FORMS(new, delete, base)                                                  \
    operator delete(checked(operator new((base) + 1024)));                            \
    operator delete(checked(operator new((base) + 2048)), (base) + 2048);             \
    operator delete(checked(operator new((base) + 3072, tag)), tag);                  \
    operator delete(checked(operator new((base) + 4096, wide)), wide);                \
    operator delete(checked(operator new((base) + 5120, wide)), (base) + 5120, wide); \
    operator delete(checked(operator new((base) + 6144, wide, tag)), wide, tag)

/* In a program that is not position-independent, this makes it define a stub. */
static void *(*volatile by_address)(size_t);

static void use_all_forms()
{
    by_address = operator new;
    USE_FORMS(new, delete, 128000);
    USE_FORMS(new[], delete[], 256000);
}

static const size_t too_much = size_t{1} << 60, large = size_t{3} << 30;
static struct rlimit usual_limit;

static void lift_limit()
{
    puts("handler");
    setrlimit(RLIMIT_AS, &usual_limit);
    free(malloc(384000));
}

static void impose_limit()
{
    getrlimit(RLIMIT_AS, &usual_limit);
    struct rlimit low = {large, usual_limit.rlim_max};
    setrlimit(RLIMIT_AS, &low);
}

static void run_out()
{
    try {
        printf("%p\n", operator new(too_much));
    } catch (...) {
        puts("bad_alloc");
    }
    printf("nothrow %p\n", operator new[](too_much + 1, tag));

    std::set_new_handler([] { throw 7; });
    try {
        printf("%p\n", operator new(too_much + 2));
    } catch (int thrown) {
        printf("thrown %d\n", thrown);
    }

    std::set_new_handler(lift_limit);
    impose_limit();
    void *first = operator new[](large);
    impose_limit();
    operator delete(operator new(large + 64, wide, tag), wide);
    operator delete[](first);
}

extern "C" int run(int argc)
{
    if (argc > 1)
        run_out();
    use_all_forms();
#ifdef DEFINE
    printf("%d replaced calls\n", replaced_calls);
#endif
    return 0;
}

int main(int argc, char **)
{
    return run(argc);
}
