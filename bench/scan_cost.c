/* Prints the milliseconds of processor time of a scan and of its longest slice, for a 5 GiB
 * reservation of which some is written: scan_cost MIB [forked] */
#include "lib/base/os.h"
#include "lib/session/resident/scanner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SCANS = 5 };

static bool discard(void *context, mp_entry entry)
{
    (void)context, (void)entry;
    return true;
}

static uint32_t name(void *context, const char *text)
{
    (void)context, (void)text;
    return 1;
}

static double milliseconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
    static mp_gauges gauges;
    mp_tail *tail = mp_os_map(sizeof *tail, -1);
    char *block = mp_os_map((size_t)5 << 30, -1);
    mp_scanner *scanner = mp_scanner_new();
    if (argc < 2 || !tail || !block || !scanner)
        return 2;
    memset(block, 1, strtoul(argv[1], NULL, 10) << 20);
    tail->address = (uintptr_t)tail;
    tail->forked = argc > 2;
    mp_scan_target target = {.tail = tail, .gauges = &gauges, .publish = discard, .name = name};
    double longest = 0, start = milliseconds();
    for (int scans = 0; scans < SCANS;) {
        double before = milliseconds();
        mp_scan_result result = mp_scanner_slice(scanner, &target);
        double taken = milliseconds() - before;
        if (result == MP_SCAN_FAILED)
            return 1;
        longest = taken > longest ? taken : longest;
        scans += result == MP_SCAN_DONE;
    }
    printf("%.2f %.2f\n", (milliseconds() - start) / SCANS, longest);
    return 0;
}
