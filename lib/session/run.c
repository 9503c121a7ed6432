#include "lib/session/run.h"

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/os.h"
#include "lib/tail/time_namespace.h"

#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

enum { FIELDS = sizeof(mp_run) / sizeof(uint64_t), MILLISECOND = 1000000 };

static uint64_t boot_hash(void)
{
    char id[64];
    size_t size = mp_os_read_text("/proc/sys/kernel/random/boot_id", id, sizeof id);
    return size ? mp_hash(id, size) : 0;
}

mp_run mp_run_new(void)
{
    mp_time_offsets offsets;
    mp_time_offsets_read(&offsets);
    uint64_t wall = mp_clock_read(CLOCK_REALTIME), monotonic = mp_monotonic_now();
    /* No other thread exists yet to create a file in between. */
    mode_t mask = umask(ACCESSPERMS);
    umask(mask);
    /* A round origin keeps printed wall times short. */
    uint64_t excess = wall % MILLISECOND;
    return (mp_run){.origin = wall - excess,
                    .monotonic_origin = monotonic - excess,
                    .monotonic_offset = (uint64_t)offsets.monotonic,
                    .boot = boot_hash(),
                    .first_pid = (uint64_t)getpid(),
                    .umask = mask,
                    .group = getegid()};
}

mode_t mp_run_file_mode(const mp_run *run)
{
    mode_t mode = DEFFILEMODE & ~(mode_t)run->umask;
    /* The group's bits were meant for the first group. Another gets what everyone does. */
    return getegid() == run->group ? mode : mode & (S_IRWXU | (mode & S_IRWXO) << 3 | S_IRWXO);
}

void mp_run_format(const mp_run *run, char out[MP_RUN_TEXT_MAX])
{
    uint64_t fields[FIELDS];
    memcpy(fields, run, sizeof fields);
    for (size_t i = 0; i < FIELDS; i++)
        out = mp_put_decimal(i ? stpcpy(out, ":") : out, fields[i]);
}

bool mp_run_parse(mp_run *run, const char *text)
{
    uint64_t fields[FIELDS];
    for (size_t i = 0; text && i < FIELDS; i++) {
        fields[i] = mp_parse_decimal(text, &text);
        text = *text == (i + 1 < FIELDS ? ':' : 0) ? text + 1 : NULL;
    }
    if (!text)
        return false;
    memcpy(run, fields, sizeof fields);
    /* A launcher may have carried the variable to another machine, whose clock is its own. */
    uint64_t boot = boot_hash();
    return !boot || !run->boot || boot == run->boot;
}

uint64_t mp_random_id(void)
{
    struct {
        uint64_t random, pid, monotonic, wall;
    } seed = {0, (uint64_t)getpid(), mp_monotonic_now(), mp_clock_read(CLOCK_REALTIME)};
    syscall(SYS_getrandom, &seed.random, sizeof seed.random, GRND_NONBLOCK);
    return mp_hash(&seed, sizeof seed) | 1;
}

const char *mp_find_variable(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}
