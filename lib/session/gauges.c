#include "lib/session/gauges.h"

#include "lib/base/os.h"

#include <fcntl.h>
#include <string.h>

/* The kernel takes some 25 ns to print a byte of groups. This keeps that near 2% of a core. */
enum { REST_NS_PER_BYTE = 1200 };

/* The user's groups come before the figures, and can take 700 KB. So whenever the text fills the
 * buffer, they make room for the rest. Returns how many bytes were dropped so. */
static size_t read_status(const char *path, char *text, size_t capacity)
{
    static const char label[] = "\nGroups:";
    int fd = mp_os_open(path, O_RDONLY, 0);
    size_t size = 0, dropped = 0;
    *text = 0;
    while (fd >= 0) {
        size += mp_os_read_at(fd, text + size, capacity - 1 - size, dropped + size);
        text[size] = 0;
        char *line = size == capacity - 1 ? strstr(text, label) : NULL;
        char *groups = line ? line + strlen(label) : text + size;
        size_t length = strcspn(groups, "\n");
        if (!length)
            break;
        size -= length;
        dropped += length;
        memmove(groups, groups + length, (size_t)(text + size - groups));
    }
    mp_os_close(fd);
    return dropped;
}

bool mp_gauges_read(mp_gauges *gauges, uint32_t proc_id)
{
    static const char *const labels[MP_GAUGE_COUNT] = {
        [MP_GAUGE_RSS] = "\nVmRSS:",           [MP_GAUGE_RSS_ANON] = "\nRssAnon:",
        [MP_GAUGE_RSS_FILE] = "\nRssFile:",    [MP_GAUGE_RSS_SHMEM] = "\nRssShmem:",
        [MP_GAUGE_SWAP] = "\nVmSwap:",         [MP_GAUGE_RSS_PEAK] = "\nVmHWM:",
        [MP_GAUGE_HUGETLB] = "\nHugetlbPages:"};
    /* Once the main thread has ended, only the other threads' files have these lines. */
    char path[MP_PROC_PATH_MAX];
    size_t dropped =
        read_status(proc_id ? mp_proc_path(path, proc_id, "status") : "/proc/thread-self/status",
                    gauges->text, sizeof gauges->text);
    gauges->rest_ns = (uint64_t)dropped * REST_NS_PER_BYTE;
    for (unsigned gauge = MP_GAUGE_RSS; gauge < MP_GAUGE_COUNT; gauge++) {
        const char *line = labels[gauge] ? strstr(gauges->text, labels[gauge]) : NULL;
        if (line)
            gauges->values[gauge] =
                1024 * mp_parse_decimal(line + strcspn(line, "0123456789"), NULL);
    }
    return strstr(gauges->text, labels[MP_GAUGE_RSS]);
}

void mp_gauges_report(mp_gauges *gauges, mp_tail *tail,
                      void (*report)(void *context, uint8_t gauge, uint64_t value), void *context)
{
    const uint32_t earlier = atomic_fetch_add(&tail->gauge_reports, 1);
    if (earlier != gauges->reports)
        memset(gauges->reported, 0, sizeof gauges->reported);
    gauges->reports = earlier + 1;
    gauges->values[MP_GAUGE_WAITS] = atomic_load(&tail->waits);
    gauges->values[MP_GAUGE_WAIT_NS] = atomic_load(&tail->wait_ns);
    gauges->values[MP_GAUGE_LONGEST_WAIT_NS] = atomic_load(&tail->longest_wait_ns);
    for (unsigned gauge = MP_GAUGE_RSS; gauge < MP_GAUGE_COUNT; gauge++) {
        if (gauges->values[gauge] != gauges->reported[gauge])
            report(context, (uint8_t)gauge, gauges->values[gauge]);
        gauges->reported[gauge] = gauges->values[gauge];
    }
}
