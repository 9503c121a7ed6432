// Allocates while exceptions are in flight, and has the allocator itself throw.
#include <cstdint>
#include <cstdio>
#include <new>
#include <stdexcept>

namespace
{

char *volatile kept;
int handler_calls;

struct allocates_on_unwind {
    __attribute__((noinline)) ~allocates_on_unwind()
    {
        kept = new (std::nothrow) char[7002];
    }
};

__attribute__((noinline)) void thrower()
{
    allocates_on_unwind guard;
    throw std::runtime_error("thrown");
}

void give_up_at_last()
{
    if (++handler_calls % 3 == 0)
        throw std::bad_alloc();
}

} // namespace

int main()
{
    volatile std::size_t too_much = PTRDIFF_MAX / 2;
    int caught = 0;
    std::set_new_handler(give_up_at_last);
    for (int i = 0; i < 100; i++) {
        try {
            thrower();
        } catch (const std::runtime_error &) {
            caught++;
        }
        try {
            kept = new char[too_much];
        } catch (const std::bad_alloc &) {
            caught++;
        }
        kept = new char[7001];
    }
    std::printf("%d %d\n", caught, handler_calls);
}
