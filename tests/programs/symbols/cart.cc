// The tests build this with each compiler, and find each allocation by its size.
#include <vector>

void *volatile kept;

namespace shop
{
struct Cart {
    std::vector<char> bytes;

    __attribute__((always_inline)) void grow(unsigned size)
    {
        bytes.reserve(size); // line: grow
    }
};

namespace
{
struct Till {
    __attribute__((noinline)) static void ring(Cart &cart)
    {
        cart.grow(2002); // line: ring
        kept = cart.bytes.data();
    }
};
} // namespace
} // namespace shop

int main()
{
    shop::Cart cart;
    shop::Till::ring(cart); // line: main
}
