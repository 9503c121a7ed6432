#include "capture/session/threshold.h"

#include "capture/base/descriptors.h"
#include "capture/base/host.h"
#include "lib/base/clock.h"
#include "lib/base/os.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PERIOD_NS = 5000000 };

/* The highest RSS takes no descriptor to read, but is carried over an exec. */
static bool rss_is_above(uint64_t size)
{
    struct rusage usage;
    if (syscall(SYS_getrusage, RUSAGE_SELF, &usage) == 0 &&
        (uint64_t)usage.ru_maxrss * 1024 <= size)
        return false;
    char pages[64];
    mp_descriptors_lock();
    mp_os_read_text("/proc/thread-self/statm", pages, sizeof pages);
    mp_descriptors_unlock();
    const char *resident = strchr(pages, ' ');
    return !resident || mp_parse_decimal(resident + 1, NULL) * (uint64_t)getpagesize() > size;
}

void mp_threshold_check(void)
{
    mp_settings *settings = &mp_process.settings;
    uint64_t now = mp_monotonic_now();
    if (!settings->start_above || now < mp_process.window_start)
        return;
    if (!rss_is_above(settings->start_above)) {
        mp_process.window_start = now + PERIOD_NS;
        return;
    }
    settings->start_above = 0;
    mp_process.window_end = settings->duration ? now + settings->duration : UINT64_MAX;
}
