// C++ objects whose owners point into their middles, and some that are lost. Sizes are any.
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Left {
    virtual ~Left() = default;
    long left[3] = {};
};
struct Right {
    virtual ~Right() = default;
    std::string name = std::string(100, 'r');
};
struct Both : Left, Right {
};
struct Node {
    std::shared_ptr<Node> next;
    std::vector<int> numbers = std::vector<int>(50);
};

static Right *volatile second_base;
static Right *volatile array, *volatile short_array;
static std::map<int, std::string> *volatile registry;

static __attribute__((noinline)) void make(int length)
{
    second_base = new Both;
    array = new Right[7];
    short_array = new Right[length];
    registry = new std::map<int, std::string>;
    for (int i = 0; i < 100; i++)
        (*registry)[i] = std::string(200, 'x');
    auto cycle = std::make_shared<Node>();
    cycle->next = std::make_shared<Node>();
    cycle->next->next = cycle;
    Right *volatile lost = new Right[3];
    lost = nullptr;
    (void)lost;
}

static __attribute__((noinline)) void wipe_stack()
{
    char used[16 << 10];
    memset(used, 0, sizeof used);
    __asm__ volatile("" : : "r"(used) : "memory");
}

int main(int argc, char **)
{
    make(argc > 1 ? 0 : 1);
    wipe_stack();
}
