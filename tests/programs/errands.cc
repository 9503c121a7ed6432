// Allocates through operator new and the C library, with each pattern that may or may not count as
// temporary. Other profilers' reports on it are compared with ours.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <new>
#include <string>

#define APART __attribute__((noipa))

static void *volatile sink;

namespace shop
{

struct Cart {
    std::deque<std::string> items;

    APART void add(size_t size)
    {
        items.emplace_back(size, 'x');
        if (items.size() > 10)
            items.pop_front();
    }

    APART void operator()(size_t size) const
    {
        sink = new (std::nothrow) char[size];
    }
};

template <class T> APART T *stock(size_t count)
{
    T *made = new T[count];
    sink = made;
    return made;
}

APART void scratch()
{
    sink = strdup("used and freed at once");
    free(sink);
}

// Another block's free comes between the inner block's allocation and its free.
APART void overlap()
{
    void *outer = malloc(10), *inner = malloc(20);
    free(outer);
    free(inner);
}

// Two calls that differ only in their address, once the names and lines are looked up.
APART void twins()
{
    void *first = malloc(30), *second = malloc(30);
    free(first);
    free(second);
}

APART void regrow()
{
    void *block = nullptr;
    for (size_t size = 16; size < 4096; size *= 2)
        block = realloc(block, size);
    free(block);
}

} // namespace shop

int main()
{
    shop::Cart cart;
    std::map<int, std::string> names;
    for (int i = 0; i < 300; i++) {
        cart.add(100);
        shop::scratch();
        shop::overlap();
        shop::twins();
        shop::regrow();
        names[i % 50] = std::string(20 + i, 'y');
    }
    cart(5000);
    shop::stock<long>(9000);
    puts("done");
}
