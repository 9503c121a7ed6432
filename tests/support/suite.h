/* The main function of every Check suite. */
#ifndef MP_TESTS_SUITE_H
#define MP_TESTS_SUITE_H

#include <check.h>

/* Runs a NULL-terminated list of tests and returns the exit status. */
int run_suite(const char *name, const TTest *const *tests);

#define SUITE(name, ...)                                                   \
    int main(void)                                                         \
    {                                                                      \
        return run_suite(name, (const TTest *const[]){__VA_ARGS__, NULL}); \
    }

#endif
