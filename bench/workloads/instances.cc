// The workload is to compile this: many instances of the standard containers, which the compiler
// allocates for from a great many deep stacks.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

template <int Id> struct Record {
    std::string name;
    std::vector<int> scores;
};

template <int Id> std::size_t tally(const std::string &name)
{
    std::vector<Record<Id>> records(Id + 1, Record<Id>{name, {Id}});
    std::sort(records.begin(), records.end(),
              [](const auto &a, const auto &b) { return a.scores < b.scores; });
    std::map<std::string, std::shared_ptr<Record<Id>>> by_name;
    std::unordered_map<int, std::function<Record<Id>()>> makers;
    for (const auto &record : records) {
        by_name[record.name] = std::make_shared<Record<Id>>(record);
        makers[Id] = [record] { return record; };
    }
    return by_name.size() + makers.size();
}

template <int... Ids> std::size_t tally_all(const char *name, std::integer_sequence<int, Ids...>)
{
    return (tally<Ids>(name) + ...);
}

int main(int, char **argv)
{
    return std::regex_match(argv[0], std::regex("[a-z]+")) &&
           tally_all(argv[0], std::make_integer_sequence<int, 8>{});
}
