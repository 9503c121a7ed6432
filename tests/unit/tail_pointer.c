#include "lib/tail/pointer.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void create(const char *path, const char *tail_path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ck_assert(fd >= 0 && (!tail_path || mp_pointer_write(fd, tail_path)));
    close(fd);
}

static void expect_tail(const char *path, const char *expected)
{
    char found[PATH_MAX];
    mp_tail_find(path, found);
    ck_assert_str_eq(found, expected);
}

START_TEST(a_name_gives_its_id_back)
{
    char path[PATH_MAX];
    size_t stem;
    ck_assert(mp_tail_name(path, "/var/a.1.bin.tail", 1, UINT64_MAX));
    ck_assert_str_eq(path, "/dev/shm/.a.1.bin.18446744073709551615.tail");
    ck_assert(mp_tail_parse_name(strrchr(path, '/') + 1, &stem) == UINT64_MAX && stem == 7);
    const char *const others[] = {"",         ".",          ".tail",   ".7.tail",
                                  "a.7.tail", ".a.7x.tail", ".a.7.bin"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        ck_assert_uint_eq(mp_tail_parse_name(others[i], &stem), 0);
}
END_TEST

START_TEST(a_tail_is_found_beside_its_pointer_or_by_its_path_or_by_its_name)
{
    char directory[] = "/tmp/pointer-XXXXXX";
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    const char *const names[] = {"a.tail", ".a.7.tail", ".a.12.tail", ".ab.13.tail"};
    create("a.tail", "/odd\nplace/.a.7.tail");
    expect_tail("a.tail", "/odd\nplace/.a.7.tail");
    for (size_t i = 1; i < sizeof names / sizeof *names; i++)
        create(names[i], NULL);
    expect_tail("a.tail", ".a.7.tail");
    create("a.tail", NULL);
    expect_tail("a.tail", ".a.12.tail");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unlink(names[i]);
    expect_tail("a.tail", "a.tail");
    ck_assert_int_eq(rmdir(directory), 0);
}
END_TEST

SUITE("tail pointer", a_name_gives_its_id_back,
      a_tail_is_found_beside_its_pointer_or_by_its_path_or_by_its_name)
