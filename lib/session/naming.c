#include "lib/session/naming.h"

#include "lib/base/os.h"
#include "lib/session/run.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

/* Leaves room for a pid, a number and the tail's suffix. */
enum { LONGEST_NAME = PATH_MAX - 64 };

typedef struct {
    char *text;
    size_t size;
} name_builder;

static void add(name_builder *n, char c)
{
    if (n->size < LONGEST_NAME)
        n->text[n->size++] = c;
    n->text[n->size] = 0;
}

static void add_text(name_builder *n, const char *text, bool escape)
{
    for (; *text; text++) {
        if (escape && *text == '%')
            add(n, '%');
        add(n, *text);
    }
}

static void add_number(name_builder *n, uint64_t value, size_t width)
{
    char digits[MP_DECIMAL_MAX];
    for (size_t size = (size_t)(mp_put_decimal(digits, value) - digits); size < width; size++)
        add(n, '0');
    add_text(n, digits, false);
}

/* As 20260131T235959Z. gmtime would lock, and read the time zone's files. */
static void add_time(name_builder *n, uint64_t time)
{
    static const uint8_t month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    uint64_t seconds = time / 1000000000;
    uint64_t day = seconds / 86400;
    unsigned year = 1970;
    unsigned month = 0;
    for (;;) {
        bool leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
        unsigned length = month_days[month] + (month == 1 && leap ? 1u : 0u);
        if (day < length)
            break;
        day -= length;
        month = (month + 1) % 12;
        year += month == 0;
    }
    add_number(n, year * 10000 + (month + 1) * 100 + day + 1, 8);
    add(n, 'T');
    add_number(n, seconds / 3600 % 24 * 10000 + seconds / 60 % 60 * 100 + seconds % 60, 6);
    add(n, 'Z');
}

bool mp_template_valid(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr("pehtr%", at[1]))
            return false;
    return *pattern;
}

static bool add_working_directory(name_builder *n)
{
    if (syscall(SYS_getcwd, n->text, LONGEST_NAME / 2) < 0 || n->text[0] != '/')
        return false;
    /* Moved out of the way, since escaping makes it longer. */
    const char *directory = memmove(n->text + PATH_MAX / 2, n->text, LONGEST_NAME / 2);
    add_text(n, directory, true);
    if (n->size > 1)
        add(n, '/');
    return true;
}

bool mp_template_pin(char out[PATH_MAX], const char *pattern, const char *command, uint32_t pid)
{
    name_builder n = {out, 0};
    const char *slash = strrchr(command, '/');
    command = slash ? slash + 1 : command;
    if ((!pattern || *pattern != '/') && !add_working_directory(&n))
        return false;
    if (!pattern) {
        add_text(&n, "mp-", false);
        add_text(&n, command, true);
        add(&n, '-');
        add_number(&n, pid, 0);
        pattern = ".bin";
    }
    for (; *pattern; pattern++) {
        if (pattern[0] == '%' && pattern[1] == 'e') {
            add_text(&n, command, true);
            pattern++;
            continue;
        }
        if (pattern[0] == '%')
            add(&n, *pattern++);
        add(&n, *pattern);
    }
    return n.size < LONGEST_NAME;
}

const char *mp_extension(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path;
    const char *dot = strrchr(base, '.');
    return dot && dot != base ? dot : base + strlen(base);
}

static void add_placeholder(name_builder *n, char letter, const mp_name_facts *facts)
{
    struct utsname system;
    if (letter == 'p')
        add_number(n, facts->pid, 0);
    else if (letter == 'r')
        add_number(n, facts->rank_plus_one ? facts->rank_plus_one - 1 : 0, 0);
    else if (letter == 't')
        add_time(n, facts->origin);
    else if (letter != 'h')
        add(n, letter);
    else if (uname(&system) == 0 && !strchr(system.nodename, '/'))
        add_text(n, system.nodename, false);
}

bool mp_capture_name(char out[PATH_MAX], const char *pinned, const mp_name_facts *facts,
                     unsigned attempt)
{
    name_builder n = {out, 0};
    const char *extension = mp_extension(pinned);
    for (const char *at = pinned;; at++) {
        if (at == extension && attempt > 0) {
            add(&n, '.');
            add_number(&n, facts->pid, 0);
            if (attempt > 1) {
                add(&n, '-');
                add_number(&n, attempt, 0);
            }
        }
        if (!*at)
            return n.size < LONGEST_NAME;
        if (*at == '%')
            add_placeholder(&n, *++at, facts);
        else
            add(&n, *at);
    }
}

static uint32_t rank_plus_one_in(char *const *environment, const char *variable)
{
    const char *text = mp_find_variable(environment, variable);
    const char *end = text;
    uint64_t rank = text ? mp_parse_decimal(text, &end) : 0;
    return end != text && !*end && rank < UINT32_MAX ? (uint32_t)rank + 1 : 0;
}

/* Launchers nest, and a process inherits the variables of the outer ones. So the list goes from
 * the inside out: torchrun, MPI's launchers, then the schedulers, of which Slurm can host the rest.
 * A RANK without torchrun's LOCAL_RANK may be a whole node's, but it still says more than
 * SLURM_PROCID, which even a batch script has. */
uint32_t mp_rank_plus_one(char *const *environment)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK",
                                            "MV2_COMM_WORLD_RANK",
                                            "MVP_COMM_WORLD_RANK",
                                            "PMIX_RANK",
                                            "PMI_RANK",
                                            "PALS_RANKID",
                                            "FLUX_TASK_RANK",
                                            "RANK",
                                            "SLURM_PROCID"};
    uint32_t found =
        mp_find_variable(environment, "LOCAL_RANK") ? rank_plus_one_in(environment, "RANK") : 0;
    for (size_t i = 0; !found && i < sizeof variables / sizeof *variables; i++)
        found = rank_plus_one_in(environment, variables[i]);
    return found;
}
