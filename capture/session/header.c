#include "capture/session/header.h"

#include "capture/base/clock.h"
#include "capture/base/host.h"
#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/base/secrets/mask.h"
#include "lib/tail/entry.h"
#include "lib/tail/owner.h"
#include "libfmt/payloads.h"

#include <string.h>
#include <sys/utsname.h>

static mp_clock_kind clock_kind;
static mp_instant first_instant;

/* Too large for a small thread stack. */
static char text[MP_MAX_STREAM_HEADER / 4];

/* The kernel uses the cycle counter only if it is steady, and the same on all cores. Dependent
 * events are further apart than two fenced readings, so it must also tell those apart. */
static mp_clock_kind choose_clock(void)
{
    mp_os_read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource", text, 8);
    if (strcmp(text, "tsc\n") != 0 || !mp_clock_may_read_counter() || !mp_read_stamp_counter(false))
        return MP_CLOCK_LOGICAL;
    for (int trial = 0; trial < 64; trial++) {
        uint64_t before = mp_read_stamp_counter(true);
        if (mp_read_stamp_counter(true) <= before)
            return MP_CLOCK_LOGICAL;
    }
    return MP_CLOCK_CYCLES;
}

mp_instant mp_header_first_instant(void)
{
    if (!clock_kind || (clock_kind == MP_CLOCK_CYCLES && !mp_clock_may_read_counter())) {
        clock_kind = choose_clock();
        uint64_t now = mp_monotonic_now();
        first_instant =
            clock_kind == MP_CLOCK_CYCLES ? mp_counter_instant() : (mp_instant){now, now};
    }
    return first_instant;
}

static uint32_t stream_flags(void)
{
    const mp_settings *settings = &mp_process.settings;
    bool trims =
        settings->native_stacks && settings->python_stacks && !settings->interpreter_frames;
    return (settings->native_stacks ? MP_STREAM_NATIVE_STACKS : 0u) |
           (trims ? MP_STREAM_NO_INTERPRETER_FRAMES : 0u) |
           (settings->python_stacks ? MP_STREAM_PYTHON_STACKS : 0u) |
           (settings->python_objects ? MP_STREAM_PYTHON_OBJECTS : 0u) |
           (mp_process.late_start ? MP_STREAM_LATE_START : 0u);
}

/* Cut before its '@', a URL no longer shows that it holds a password. Gives the size that is left.
 */
static size_t drop_cut_url(size_t size)
{
    size_t word = size;
    while (word && text[word - 1] && text[word - 1] != ' ')
        word--;
    char *url = strstr(text + word, "://");
    if (url)
        *url = 0;
    return word + strlen(text + word);
}

/* A long command line is cut. A process that has set its title leaves empty arguments behind. */
static uint8_t *put_arguments(uint8_t *out)
{
    size_t size = mp_os_read_text("/proc/self/cmdline", text, sizeof text);
    if (size == sizeof text - 1)
        size = drop_cut_url(size);
    while (size && !text[size - 1])
        size--;
    mp_secret_masker masker = {0};
    for (char *argument = text, *next; argument < text + size; argument = next) {
        next = argument + strlen(argument) + 1;
        mp_mask_secrets(&masker, argument);
        out = mp_put_argument(out, argument, strlen(argument));
    }
    return out;
}

void mp_header_fill(mp_tail *tail, uint64_t file_id, mp_instant base, uint64_t start)
{
    const mp_settings *settings = &mp_process.settings;
    const mp_run *run = &mp_process.run;
    mp_tail_constants *constants = &tail->constants;
    *constants = (mp_tail_constants){
        .file_id = file_id ? file_id : mp_random_id(),
        .stream_id = mp_random_id(),
        .owner = mp_owner_self(),
        .origin = run->origin,
        .monotonic_origin = run->monotonic_origin,
        .tick = settings->tick,
        .max_size = run->keeper_pid ? mp_settings_room(settings) : settings->max_size,
        .sample_interval = settings->sample_interval,
        .deadline = mp_process.window_end == UINT64_MAX ? 0 : mp_process.window_end,
        .base = base,
        .clock = clock_kind,
        .codec = settings->codec,
        .parked_count = settings->minimum_lifetime ? MP_PARKED_ENTRIES : 0,
    };

    struct utsname system = {0};
    uname(&system);
    ssize_t size = readlink("/proc/self/exe", text, PATH_MAX);
    text[size > 0 ? size : 0] = 0;
    mp_stream_header header = {
        .start = run->origin + (start > run->monotonic_origin ? start - run->monotonic_origin : 0),
        .origin = run->origin,
        .monotonic_origin = run->monotonic_origin,
        .tick = settings->tick,
        .pid = mp_host.pid,
        .parent_pid = (uint32_t)getppid(),
        .host = system.nodename,
        .boot_id = constants->owner.boot_id,
        .executable = text,
        .link = (mp_link)mp_process.link,
        .linked_stream = mp_process.linked_stream,
        .fork_token = mp_process.fork_token,
        .flags = stream_flags(),
        .page_size = (uint32_t)getpagesize(),
        .sample_interval = settings->sample_interval,
        .minimum_lifetime = settings->minimum_lifetime,
        .rank_plus_one = mp_process.rank_plus_one,
    };
    uint8_t *end = put_arguments(mp_put_stream_header(tail->header, &header));
    constants->header_size = (uint32_t)(end - tail->header);
}
