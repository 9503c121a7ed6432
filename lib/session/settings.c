#include "lib/session/settings.h"

#include "lib/base/os.h"
#include "lib/base/quantities.h"
#include "lib/session/naming.h"
#include "lib/session/run.h"

#include <signal.h>
#include <string.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000, SMALLEST_FILE = 16 << 10 };

/* So that sums of settings and clock readings cannot overflow. */
static const uint64_t LARGEST_VALUE = (uint64_t)1 << 60;

static bool is_word(const char *text, const char *lowercase)
{
    for (; *lowercase; text++, lowercase++)
        if ((*text >= 'A' && *text <= 'Z' ? *text + ('a' - 'A') : *text) != *lowercase)
            return false;
    return !*text;
}

static bool parse_switch(const char *text, bool *on)
{
    *on = is_word(text, "1") || is_word(text, "yes") || is_word(text, "true");
    return *on || is_word(text, "0") || is_word(text, "no") || is_word(text, "false");
}

static bool parse_time(const char *text, uint64_t *value)
{
    return mp_parse_duration(text, value) && *value && *value < LARGEST_VALUE;
}

static bool parse_bytes(const char *text, uint64_t *value, uint64_t least)
{
    return mp_parse_size(text, value) && *value >= least && *value < LARGEST_VALUE;
}

static bool parse_output(mp_settings *settings, const char *text)
{
    settings->output = text;
    return mp_template_valid(text);
}

static bool parse_only(mp_settings *settings, const char *text)
{
    settings->only = text;
    return !strchr(text, '/') && strlen(text) <= NAME_MAX;
}

static bool parse_tick(mp_settings *settings, const char *text)
{
    return parse_time(text, &settings->tick) && settings->tick >= MICROSECOND &&
           settings->tick <= SECOND;
}

static bool parse_stacks(mp_settings *settings, const char *text)
{
    settings->native_stacks = is_word(text, "all") || is_word(text, "native");
    settings->python_stacks = is_word(text, "all") || is_word(text, "python");
    return settings->native_stacks || settings->python_stacks;
}

static bool parse_python_objects(mp_settings *settings, const char *text)
{
    bool on;
    bool is_switch = parse_switch(text, &on);
    settings->python_objects = on || is_word(text, "all") ? MP_OBJECTS_ALL
                               : is_word(text, "sampled") ? MP_OBJECTS_SAMPLED
                                                          : MP_OBJECTS_NONE;
    return is_switch || settings->python_objects || is_word(text, "none");
}

static bool parse_compress(mp_settings *settings, const char *text)
{
    settings->codec = is_word(text, "lz4")    ? MP_STORED_LZ4
                      : is_word(text, "zstd") ? MP_STORED_ZSTD
                                              : MP_STORED_PLAIN;
    return settings->codec != MP_STORED_PLAIN || is_word(text, "none");
}

static bool parse_parity(mp_settings *settings, const char *text)
{
    uint64_t percent;
    bool valid = mp_parse_parity(text, &percent);
    settings->parity = (unsigned)percent;
    return valid;
}

/* "10" and "10m" could be either a size or a duration. A capital M is taken for a size. */
static bool parse_size_or_time(const char *text, uint64_t *size, uint64_t least, uint64_t *time)
{
    uint64_t unused;
    if (!mp_parse_size(text, &unused))
        return !*time && parse_time(text, time);
    return !*size && (!mp_parse_duration(text, &unused) || strchr(text, 'M')) &&
           parse_bytes(text, size, least);
}

static bool parse_rotate(mp_settings *settings, const char *text)
{
    return parse_size_or_time(text, &settings->rotate_size, SMALLEST_FILE, &settings->rotate_time);
}

/* Either, or both with a comma between. */
static bool parse_keep(mp_settings *settings, const char *text)
{
    enum { SMALLEST_BOUND = 1000000 };
    for (char part[64];; text++) {
        size_t length = (size_t)(strchrnul(text, ',') - text);
        if (length >= sizeof part)
            return false;
        *(char *)mempcpy(part, text, length) = 0;
        if (!parse_size_or_time(part, &settings->keep_size, SMALLEST_BOUND, &settings->keep_time))
            return false;
        if (!*(text += length))
            return true;
    }
}

static bool parse_signal(mp_settings *settings, const char *text)
{
    static const struct {
        const char *name;
        int number;
    } known[] = {{"sigusr1", SIGUSR1}, {"sigusr2", SIGUSR2},   {"sighup", SIGHUP},
                 {"sigurg", SIGURG},   {"sigwinch", SIGWINCH}, {"sigpwr", SIGPWR}};
    const char *end;
    uint64_t number = mp_parse_decimal(text, &end);
    if (*end || end - text > 2)
        number = 0;
    if (number >= (uint64_t)SIGRTMIN && number <= (uint64_t)SIGRTMAX)
        settings->toggle_signal = (int)number;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (is_word(text, known[i].name) || is_word(text, known[i].name + 3) ||
            number == (uint64_t)known[i].number)
            settings->toggle_signal = known[i].number;
    return settings->toggle_signal;
}

#define PARSER(name, test)                                    \
    static bool name(mp_settings *settings, const char *text) \
    {                                                         \
        return test;                                          \
    }
PARSER(parse_no_children, parse_switch(text, &settings->no_children))
PARSER(parse_interpreter_frames, parse_switch(text, &settings->interpreter_frames))
PARSER(parse_no_resident, parse_switch(text, &settings->no_resident))
PARSER(parse_find_lost, parse_switch(text, &settings->find_lost))
PARSER(parse_no_find_lost, parse_switch(text, &settings->no_find_lost))
PARSER(parse_max_pause, parse_time(text, &settings->max_pause))
PARSER(parse_paused, parse_switch(text, &settings->paused))
PARSER(parse_sample, parse_bytes(text, &settings->sample_interval, 1))
PARSER(parse_max_size, parse_bytes(text, &settings->max_size, SMALLEST_FILE))
PARSER(parse_lifetime, parse_time(text, &settings->minimum_lifetime))
PARSER(parse_delay, parse_time(text, &settings->delay))
PARSER(parse_start_above, parse_bytes(text, &settings->start_above, 1))
PARSER(parse_duration, parse_time(text, &settings->duration))

#define A_DURATION "a duration such as 250ms, 90s or 10 min"

const mp_setting mp_setting_table[] = {
    {"output", "MP_OUTPUT", "a file name, in which % is followed by p, e, h, t, r or %",
     .parse = parse_output},
    {"only", "MP_ONLY", "a program's name, without its directory", .parse = parse_only},
    {"no-children", "MP_NO_CHILDREN", NULL, .parse = parse_no_children},
    {"stacks", "MP_STACKS", "all, native or python", .parse = parse_stacks},
    {"interpreter-frames", "MP_INTERPRETER_FRAMES", NULL, .parse = parse_interpreter_frames},
    {"python-objects", "MP_PYTHON_OBJECTS", "all, sampled or none", .parse = parse_python_objects,
     .may_be_bare = true},
    {"no-resident", "MP_NO_RESIDENT", NULL, .parse = parse_no_resident},
    {"find-lost", "MP_FIND_LOST", NULL, .parse = parse_find_lost},
    {"no-find-lost", "MP_NO_FIND_LOST", NULL, .parse = parse_no_find_lost},
    {"max-pause", "MP_MAX_PAUSE", A_DURATION, .parse = parse_max_pause},
    {"tick", "MP_TICK", "a duration from 1us to 1s", .parse = parse_tick},
    {"compress", "MP_COMPRESS", "lz4, zstd or none", .parse = parse_compress},
    {"parity", "MP_PARITY", MP_PARITY_EXPECTED, .parse = parse_parity},
    {"sample", "MP_SAMPLE", "a size such as 512K", .parse = parse_sample},
    {"min-lifetime", "MP_MIN_LIFETIME", A_DURATION, .parse = parse_lifetime},
    {"paused", "MP_PAUSED", NULL, .parse = parse_paused},
    {"delay", "MP_DELAY", A_DURATION, .parse = parse_delay},
    {"start-above", "MP_START_ABOVE", "a size such as 2GiB", .parse = parse_start_above},
    {"duration", "MP_DURATION", A_DURATION, .parse = parse_duration},
    {"toggle-signal", "MP_TOGGLE_SIGNAL",
     "USR1, USR2, HUP, URG, WINCH, PWR or the number of a real-time signal", .parse = parse_signal},
    {"max-size", "MP_MAX_SIZE", "a size of 16K or more, such as 1.5GiB", .parse = parse_max_size},
    {"rotate", "MP_ROTATE", "a size of 16K or more, such as 100MiB, or a duration such as 10min",
     .parse = parse_rotate},
    {"keep", "MP_KEEP",
     "a size of 1M or more, such as 100MiB, or a duration such as 10min, or both with a comma",
     .parse = parse_keep},
};

const mp_setting *mp_settings_read(mp_settings *settings, char *const *environment)
{
    *settings = (mp_settings){.tick = MILLISECOND,
                              .codec = MP_STORED_LZ4,
                              .parity = MP_PARITY_DEFAULT,
                              .max_pause = SECOND / 2,
                              .python_objects = MP_OBJECTS_SAMPLED,
                              .native_stacks = true,
                              .python_stacks = true};
    for (size_t i = 0; i < MP_SETTING_COUNT; i++) {
        const mp_setting *setting = &mp_setting_table[i];
        const char *text = mp_find_variable(environment, setting->variable);
        if (text && *text && !setting->parse(settings, text))
            return setting;
    }
    return NULL;
}
