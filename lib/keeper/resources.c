#include "lib/keeper/resources.h"

#include "lib/base/memory.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static rlim_t descriptors = RLIM_INFINITY, address_space = RLIM_INFINITY;

/* Returns the limit that then holds. */
static rlim_t raise_limit(__rlimit_resource_t resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    return setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0
               ? limit.rlim_max
               : limit.rlim_cur;
}

void mp_resources_raise_limits(void)
{
    descriptors = raise_limit(RLIMIT_NOFILE);
    address_space = raise_limit(RLIMIT_AS);
    raise_limit(RLIMIT_DATA);
    raise_limit(RLIMIT_NPROC);
}

size_t mp_resources_descriptor_limit(void)
{
    return (size_t)descriptors;
}

/* The kernel gives the lowest free number, so the upper half stays free for brief uses. */
int mp_resources_hold_if_spare(int fd)
{
    if (fd < 0 || (rlim_t)fd < descriptors / 2)
        return fd;
    close(fd);
    return -1;
}

static int by_number(const void *left, const void *right)
{
    return MP_ORDER(*(const int *)left, *(const int *)right);
}

void mp_resources_close_all_but(int *kept, size_t count)
{
    qsort(kept, count, sizeof *kept, by_number);
    int fd = 0;
    for (size_t i = 0; i < count; i++)
        for (; fd <= kept[i]; fd++)
            if (fd < kept[i])
                close(fd);
    closefrom(fd);
}

bool mp_resources_address_space_is_limited(void)
{
    return address_space != RLIM_INFINITY;
}
