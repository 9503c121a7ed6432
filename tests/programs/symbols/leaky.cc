// Each leak has a size of its own, a power of two, so that a total tells which ones it holds. The
// tests run this under LeakSanitizer and under mprun, with the same suppressions.
#include <cstdlib>

#define APART __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))

void *volatile kept;
extern "C" void *plugin_start(size_t size);

template <class T> struct Box {
};

struct Foo {
    APART void load(int)
    {
        kept = new char[1];
    }
    APART void load(const char *)
    {
        kept = new short;
    }
    APART void load_or_reload() const
    {
        kept = malloc(4);
    }
    INLINE void peek(long)
    {
        kept = calloc(1, 8);
    }
    APART void scan()
    {
        peek(0);
    }
};

namespace store
{
template <class T> APART int grow(T)
{
    kept = realloc(kept, 16 * sizeof(T));
    return 0;
}

static APART void hidden(int)
{
    kept = malloc(64);
}
} // namespace store

extern "C" APART void plain_c()
{
    kept = aligned_alloc(128, 128);
}

// Both allocators are called from one place.
static void *(*volatile const allocators[])(size_t) = {malloc, valloc};
static volatile size_t first_size = 4096, rounds = 2;

APART void either()
{
    for (size_t i = 0; i < rounds; i++)
        kept = allocators[i](first_size << i);
}

APART void leak_all()
{
    Foo foo;
    foo.load(1);
    foo.load("");
    foo.load_or_reload();
    foo.scan();
    kept = nullptr;
    store::grow(Box<Box<int>>());
    kept = nullptr;
    store::grow(short());
    store::hidden(0);
    plain_c();
    kept = plugin_start(256);
    either();
}

int main()
{
    leak_all();
    kept = nullptr;
}
