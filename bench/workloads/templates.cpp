// The workload is to compile this.
#include <iostream>
#include <map>
#include <regex>
#include <string>
#include <variant>
#include <vector>
int main(int c, char **v)
{
    std::regex r(v[0]);
    std::map<std::string, std::vector<std::variant<int, double, std::string>>> m;
    m["a"].push_back(1);
    for (auto &[k, x] : m)
        for (auto &y : x)
            std::visit([](auto &z) { std::cout << z; }, y);
    return std::regex_match("abc", r);
}
