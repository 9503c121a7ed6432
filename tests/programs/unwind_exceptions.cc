// Allocates while exceptions are thrown, unwound and caught, in two threads.
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>

struct AllocatesWhenUnwound {
    ~AllocatesWhenUnwound()
    {
        delete[] new char[100];
    }
};

__attribute__((noinline)) static void descend(int depth)
{
    AllocatesWhenUnwound guard;
    if (depth == 0)
        throw std::runtime_error(std::string(100, 'x'));
    descend(depth - 1);
}

static void throw_and_catch(size_t *caught)
{
    for (int i = 0; i < 200; i++) {
        try {
            descend(i % 20);
        } catch (const std::exception &error) {
            *caught += std::string(error.what()).size();
        }
    }
}

int main()
{
    size_t here = 0, there = 0;
    std::thread thread(throw_and_catch, &there);
    throw_and_catch(&here);
    thread.join();
    std::printf("%zu\n", here + there);
}
