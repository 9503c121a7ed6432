// Uses many of the runtimes' services and leaks nothing, but for what its argument names.
#include <clocale>
#include <cstdio>
#include <cstring>
#include <dirent.h>
#include <dlfcn.h>
#include <iostream>
#include <libintl.h>
#include <locale>
#include <mntent.h>
#include <pwd.h>
#include <thread>

static void *volatile kept;

static void use_services()
{
    setlocale(LC_ALL, "C.UTF-8");
    std::ios::sync_with_stdio(false);
    std::locale::global(std::locale("C.UTF-8"));
    std::thread([] { std::cout << "hello" << std::endl; }).join();
    puts("hello");
    getchar();
    const time_t now = time(nullptr);
    kept = localtime(&now);
    setenv("GREETING", "hello", 1);
    kept = gettext("hello");
    FILE *mounts = setmntent("/proc/mounts", "r");
    kept = getmntent(mounts);
    endmntent(mounts);
    kept = getpwuid(0);
    kept = dlopen("libm.so.6", RTLD_NOW);
    kept = dlopen("libresolv.so.2", RTLD_NOW);
    kept = dlopen("no such library", RTLD_NOW);
}

static void leak(const std::string &what)
{
    char *line = nullptr;
    size_t size = 0;
    if (what == "strdup") {
        kept = strdup("hello");
    } else if (what == "getline") {
        kept = getline(&line, &size, stdin) ? line : nullptr;
    } else if (what == "asprintf") {
        kept = asprintf(&line, "%s", "hello") ? line : nullptr;
    } else if (what == "opendir") {
        kept = opendir("/");
    } else if (what == "realpath") {
        kept = realpath("/", nullptr);
    } else if (what == "string") {
        kept = new std::string(100, 'x');
    } else if (what == "locale") {
        std::thread([] { kept = new std::locale("C.UTF-8"); }).join();
        kept = nullptr;
    } else if (what == "fopen" || what == "streams") {
        for (int i = what == "fopen" ? 1 : 10; i > 0; i--)
            fputs("hello", fopen("/dev/null", "w"));
    }
}

int main(int count, char **words)
{
    use_services();
    if (count > 1)
        leak(words[1]);
}
