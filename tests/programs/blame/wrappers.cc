// Leaks through helpers whose names give nothing away. The argument chooses the planted fault.
#include <cstdlib>
#include <cstring>

#define CALLED __attribute__((noinline))

void *volatile kept;

CALLED void *obtain(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return block;
}

CALLED void *new_text(size_t size)
{
    return memset(obtain(size + 1), 0, size + 1);
}

struct Arena {
    static const size_t CHUNK = 4096;
    char *next = nullptr;
    size_t left = 0;

    CALLED void grow()
    {
        next = static_cast<char *>(malloc(left = CHUNK));
    }

    CALLED void *take(size_t size)
    {
        if (size > left)
            grow();
        left -= size;
        return next + left;
    }
} arena;

// It has as many callers as the others, but the size is its own.
CALLED void log_visit()
{
    kept = malloc(100); // planted: shared
}

template <size_t SIZE> CALLED void serve()
{
    free(obtain(SIZE));
    free(new_text(SIZE));
    kept = arena.take(Arena::CHUNK);
    log_visit();
    kept = nullptr;
}

CALLED void step(const char *fault)
{
    if (!strcmp(fault, "direct"))
        kept = obtain(100); // planted: direct
    else if (!strcmp(fault, "nested"))
        kept = new_text(99); // planted: nested
    else if (!strcmp(fault, "arena"))
        kept = arena.take(100); // planted: arena
    else
        log_visit();
    kept = nullptr;
}

int main(int, char **argv)
{
    serve<8>();
    serve<64>();
    serve<512>();
    serve<4096>();
    for (int i = 0; i < 10000; i++)
        step(argv[1]);
}
