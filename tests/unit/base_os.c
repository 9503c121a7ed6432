/* The system calls that take an offset, which each processor passes in its own way. */
#include "lib/base/os.h"
#include "tests/support/suite.h"

#include <sys/stat.h>

static const uint64_t FAR = (UINT64_C(5) << 30) + 3;

static struct stat status_of(int fd)
{
    struct stat status;
    ck_assert_int_eq(fstat(fd, &status), 0);
    return status;
}

START_TEST(a_file_is_written_cut_and_read_beyond_4_gib)
{
    int fd = memfd_create("sparse", 0);
    ck_assert_int_eq(mp_os_pwrite(fd, "abcdef", 6, FAR), 6);
    ck_assert_uint_eq(status_of(fd).st_size, FAR + 6);
    ck_assert_int_eq(mp_os_truncate(fd, FAR + 4), 0);
    char text[8] = "";
    ck_assert_uint_eq(mp_os_read_at(fd, text, sizeof text - 1, FAR + 1), 3);
    ck_assert_str_eq(text, "bcd");
    mp_os_close(fd);
}
END_TEST

START_TEST(reserving_takes_space_at_the_offset_and_keeps_the_size)
{
    int fd = memfd_create("sparse", 0);
    ck_assert_int_eq(mp_os_reserve(fd, FAR, 1), 0);
    struct stat reserved = status_of(fd);
    ck_assert(reserved.st_size == 0 && reserved.st_blocks > 0);
    ck_assert_int_eq(mp_os_pwrite(fd, "a", 1, FAR), 1);
    ck_assert_int_eq(status_of(fd).st_blocks, reserved.st_blocks);
    mp_os_close(fd);
}
END_TEST

SUITE("base os", a_file_is_written_cut_and_read_beyond_4_gib,
      reserving_takes_space_at_the_offset_and_keeps_the_size)
