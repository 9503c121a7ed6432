#include "lib/session/resident/scanner.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/os.h"
#include "lib/session/files.h"
#include "lib/session/resident/pages.h"
#include "lib/session/resident/regions.h"
#include "lib/tail/entry.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    SLICE_NS = 700000,
    STEPS_PER_CLOCK = 64,
    /* RSS has moved if by this part of itself. Lesser changes wait for the slow period. */
    MOVEMENT_DIVISOR = 128,
    LEAST_MOVEMENT = 256 << 10,
    SLOW_PERIOD_NS = 1000000000,
    STALE_DIVISOR = 8,
    SLIGHT_AGE_NS = 100000000,
    SLIGHT_RSS = 16 << 20,
    /* The kernel sums PSS in one go, which for more than this would outlast a slice. */
    MOST_RSS_FOR_PSS = 64 << 20,
    /* Starting afresh now and then lets a reader recover from lost events. */
    CHANGES_PER_RESTART = 8,
    FEWEST_CHANGES_FOR_RESTART = 4096,
    /* A path whose every byte is escaped still fits. */
    LONGEST_LINE = 4 * PATH_MAX + 256
};

typedef enum { IDLE, READING, WALKING, FINDING_STACKS, REPORTING_REGIONS, REPORTING_PAGES } phase;

typedef struct {
    mp_spans regions, pages;
} picture;

struct mp_scanner {
    phase phase;
    picture reported, found;
    mp_spans mappings, guards; /* which together give the regions that are found */
    bool restarting;
    uint64_t claim;   /* what the tail holds while a reader has our picture, or 0 */
    uint64_t changes; /* since the last restart */

    uint64_t lasting_rss; /* the lower of the readings before and after the walk */
    uint64_t scanned_rss, scanned_swap, scanned_faults, next_slow_look, fresh_until;

    int maps_fd;
    mp_file_identity maps_identity;
    size_t text_size;
    mp_span_cursor next_mapping, next_guard;
    mp_span region; /* whose pages are being walked */
    uint64_t at;
    mp_page_walk walk;
    mp_comparison comparison;
    union {
        char text[LONGEST_LINE];
        uint64_t words[MP_PAGE_WORDS];
    };
    mp_region_parser parser;
};

mp_scanner *mp_scanner_new(void)
{
    mp_scanner *scanner = mp_os_map(sizeof *scanner, -1);
    if (scanner)
        scanner->maps_fd = -1;
    return scanner;
}

/* The host may have closed the descriptor, and used its number again. */
static void close_maps(mp_scanner *s)
{
    if (s->maps_fd >= 0 && mp_file_is(s->maps_fd, s->maps_identity))
        mp_os_close(s->maps_fd);
    s->maps_fd = -1;
}

void mp_scanner_forget(mp_scanner *s)
{
    close_maps(s);
    s->phase = IDLE;
    s->claim = s->scanned_rss = 0;
}

void mp_scanner_free(mp_scanner *s)
{
    if (!s)
        return;
    close_maps(s);
    mp_spans_free(&s->reported.regions);
    mp_spans_free(&s->reported.pages);
    mp_spans_free(&s->found.regions);
    mp_spans_free(&s->found.pages);
    mp_spans_free(&s->mappings);
    mp_spans_free(&s->guards);
    mp_os_unmap(s, sizeof *s);
}

bool mp_scanner_is_busy(const mp_scanner *s)
{
    return s->phase != IDLE;
}

/* A reader drops the changes of a scan that never ends, so the picture stays good. */
void mp_scanner_start_over(mp_scanner *s)
{
    if (s->phase != IDLE && s->restarting)
        s->claim = 0;
    s->phase = IDLE;
}

static void lock(const mp_scan_target *target)
{
    if (target->lock)
        target->lock();
}

static void unlock(const mp_scan_target *target)
{
    if (target->unlock)
        target->unlock();
}

/* Once the main thread has ended, the process's own files are empty, but not its threads'. */
static const char *path_of(char path[MP_PROC_PATH_MAX], const mp_scan_target *target,
                           const char *name)
{
    if (target->proc_id)
        return mp_proc_path(path, target->proc_id, name);
    stpcpy(stpcpy(path, "/proc/thread-self/"), name);
    return path;
}

/* Pages come, and stop being shared, through faults, even while RSS stands still. */
static uint64_t count_faults(const mp_scan_target *target)
{
    enum { MINOR_FIELD = 8, MAJOR_FIELD = 10 };
    char path[MP_PROC_PATH_MAX], text[256];
    mp_os_read_text(mp_proc_path(path, target->proc_id, "stat"), text, sizeof text);
    uint64_t faults = 0;
    const char *at = strrchr(text, ')');
    for (int field = 1; at && field <= MAJOR_FIELD && (at = strchr(at + 1, ' ')); field++)
        if (field == MINOR_FIELD || field == MAJOR_FIELD)
            faults += mp_parse_decimal(at + 1, NULL);
    return faults;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

bool mp_too_slight_to_scan(uint64_t age, uint64_t rss, bool inherited)
{
    return age < SLIGHT_AGE_NS && (inherited || rss < SLIGHT_RSS);
}

static uint64_t movement(const mp_scanner *s, const mp_gauges *gauges)
{
    return distance(mp_gauges_in_ram(gauges), s->scanned_rss) +
           distance(gauges->values[MP_GAUGE_SWAP], s->scanned_swap);
}

bool mp_scanner_is_fresh(const mp_scanner *s, const mp_gauges *gauges, uint64_t now)
{
    return now < s->fresh_until && movement(s, gauges) < s->scanned_rss / STALE_DIVISOR;
}

bool mp_scanner_is_due(mp_scanner *s, const mp_scan_target *target, uint64_t now)
{
    uint64_t moved = movement(s, target->gauges);
    if (moved >= MP_HIGHER(LEAST_MOVEMENT, s->scanned_rss / MOVEMENT_DIVISOR))
        return true;
    if (now < s->next_slow_look)
        return false;
    lock(target);
    bool changed = moved || count_faults(target) != s->scanned_faults;
    unlock(target);
    if (!changed)
        s->next_slow_look = now + SLOW_PERIOD_NS;
    return changed;
}

static bool publish_step(const mp_scan_target *target, unsigned kind)
{
    return target->publish(target->context,
                           (mp_entry){.label = mp_label(target->tid, MP_EVENT_SCAN, kind)});
}

static bool open_maps(mp_scanner *s, const mp_scan_target *target)
{
    char path[MP_PROC_PATH_MAX];
    struct stat status;
    lock(target);
    close_maps(s);
    s->scanned_faults = count_faults(target);
    mp_gauges_read(target->gauges, target->proc_id);
    s->lasting_rss = target->gauges->values[MP_GAUGE_RSS];
    int fd = mp_os_open(path_of(path, target, "maps"), O_RDONLY, 0);
    s->maps_fd = target->hide ? target->hide(fd) : fd;
    if (s->maps_fd >= 0 && fstat(s->maps_fd, &status) == 0)
        s->maps_identity = (mp_file_identity){status.st_dev, status.st_ino};
    unlock(target);
    return s->maps_fd >= 0;
}

static bool begin(mp_scanner *s, const mp_scan_target *target)
{
    mp_tail *tail = target->tail;
    if (!open_maps(s, target))
        return false;
    uint64_t size = s->reported.regions.count + s->reported.pages.count;
    s->restarting = !s->claim || s->claim != atomic_load(&tail->scan_claim) ||
                    s->changes > FEWEST_CHANGES_FOR_RESTART + CHANGES_PER_RESTART * size;
    if (s->restarting) {
        s->claim = atomic_fetch_add(&tail->scan_claim, 1) + 1;
        mp_spans_empty(&s->reported.regions);
        mp_spans_empty(&s->reported.pages);
    }
    mp_spans_empty(&s->found.regions);
    mp_spans_empty(&s->found.pages);
    mp_spans_empty(&s->mappings);
    mp_spans_empty(&s->guards);
    s->parser.found = &s->mappings;
    s->parser.name = target->name;
    mp_regions_begin(&s->parser, tail);
    s->text_size = 0;
    s->phase = READING;
    return publish_step(target, s->restarting ? MP_SCAN_RESTART : MP_SCAN_BEGIN);
}

static void take_next_region(mp_scanner *s)
{
    s->region = mp_spans_take_joined(&s->next_mapping);
    s->at = s->region.start;
}

static bool read_regions(mp_scanner *s, const mp_scan_target *target)
{
    enum { READ_SIZE = 8192 };
    size_t room = MP_LOWER(sizeof s->text - 1 - s->text_size, READ_SIZE);
    lock(target);
    long count = room && mp_file_is(s->maps_fd, s->maps_identity)
                     ? syscall(SYS_read, s->maps_fd, s->text + s->text_size, room)
                     : -1;
    if (count <= 0)
        close_maps(s);
    unlock(target);
    if (count > 0) {
        char *end = s->text + s->text_size + count;
        *end = 0;
        s->parser.context = target->context;
        const char *rest = mp_regions_parse(&s->parser, s->text);
        s->text_size = (size_t)(end - rest);
        memmove(s->text, rest, s->text_size);
        return true;
    }
    if (count < 0 || !s->parser.saw_tail || !mp_spans_finish(&s->mappings))
        return false;
    s->next_mapping = mp_spans_first(&s->mappings);
    take_next_region(s);
    s->walk = (mp_page_walk){.page_size = getauxval(AT_PAGESZ),
                             .forked = atomic_load(&target->tail->forked),
                             .found = &s->found.pages,
                             .guards = &s->guards};
    s->phase = WALKING;
    return true;
}

static uint64_t read_pss(mp_scanner *s, const mp_scan_target *target)
{
    char path[MP_PROC_PATH_MAX];
    if (target->gauges->values[MP_GAUGE_RSS] > MOST_RSS_FOR_PSS ||
        s->mappings.count > MP_PAGE_WORDS)
        return 0;
    mp_os_read_text(path_of(path, target, "smaps_rollup"), s->text, sizeof s->text);
    const char *line = strstr(s->text, "\nPss:");
    return line ? 1024 * mp_parse_decimal(line + strcspn(line, "0123456789"), NULL) : 0;
}

static mp_comparison compare(const mp_spans *before, const mp_spans *after)
{
    return (mp_comparison){mp_spans_first(before), mp_spans_first(after), 0};
}

/* A process that has died seems to have no pages, but then it has no gauges either. */
static bool end_walk(mp_scanner *s, const mp_scan_target *target)
{
    uint64_t *values = target->gauges->values;
    if (!mp_gauges_read(target->gauges, target->proc_id) ||
        !mp_pages_finish(&s->walk, values[MP_GAUGE_RSS_ANON], values[MP_GAUGE_SWAP]))
        return false;
    values[MP_GAUGE_PSS] = read_pss(s, target);
    values[MP_GAUGE_PROFILER] = s->walk.profiler;
    s->scanned_rss = mp_gauges_in_ram(target->gauges);
    s->lasting_rss = MP_LOWER(s->lasting_rss, values[MP_GAUGE_RSS]);
    s->scanned_swap = values[MP_GAUGE_SWAP];
    s->next_mapping = mp_spans_first(&s->mappings);
    s->next_guard = mp_spans_first(&s->guards);
    s->phase = FINDING_STACKS;
    return true;
}

static bool walk_pages(mp_scanner *s, const mp_scan_target *target, uint64_t deadline)
{
    char path[MP_PROC_PATH_MAX];
    const mp_span *region = &s->region;
    lock(target);
    bool finishing = region->start == MP_SPAN_LIMIT;
    int fd = finishing ? -1 : mp_os_open(path_of(path, target, "pagemap"), O_RDONLY, 0);
    bool ok = finishing ? end_walk(s, target) : fd >= 0;
    for (bool more = fd >= 0; more;) {
        s->at = mp_pages_step(&s->walk, fd, region, s->at, s->words);
        ok = s->at;
        if (s->at >= region->end)
            take_next_region(s);
        more = ok && region->start != MP_SPAN_LIMIT && mp_monotonic_now() < deadline;
    }
    mp_os_close(fd);
    unlock(target);
    return ok;
}

static bool find_stacks(mp_scanner *s)
{
    const mp_span *mapping = &s->next_mapping.span;
    for (int i = 0; i < STEPS_PER_CLOCK && mapping->start != MP_SPAN_LIMIT; i++) {
        mp_regions_add_guarded(&s->found.regions, *mapping, &s->next_guard);
        mp_spans_next(&s->next_mapping);
    }
    if (mapping->start != MP_SPAN_LIMIT)
        return true;
    if (!mp_spans_finish(&s->found.regions))
        return false;
    s->comparison = compare(&s->reported.regions, &s->found.regions);
    s->phase = REPORTING_REGIONS;
    return true;
}

static void publish_gauge(void *context, uint8_t gauge, uint64_t value)
{
    const mp_scan_target *target = context;
    target->publish(target->context,
                    (mp_entry){.label = mp_label(0, MP_EVENT_GAUGE, gauge), .size = value});
}

static bool end(mp_scanner *s, const mp_scan_target *target)
{
    /* The other party may have reported another RSS since. */
    target->gauges->reported[MP_GAUGE_RSS] = 0;
    if (s->lasting_rss > atomic_load(&target->tail->highest_scanned))
        atomic_store(&target->tail->highest_scanned, s->lasting_rss);
    mp_scan_target copy = *target;
    mp_gauges_report(target->gauges, target->tail, publish_gauge, &copy);
    picture old = s->reported;
    s->reported = s->found;
    s->found = old;
    if (s->restarting)
        s->changes = 0;
    s->fresh_until = s->next_slow_look = mp_monotonic_now() + SLOW_PERIOD_NS;
    s->phase = IDLE;
    return publish_step(target, MP_SCAN_END);
}

static bool report_changes(mp_scanner *s, const mp_scan_target *target)
{
    bool of_pages = s->phase == REPORTING_PAGES;
    for (int i = 0; i < STEPS_PER_CLOCK && s->comparison.at < MP_SPAN_LIMIT; i++) {
        mp_span change;
        if (!mp_comparison_step(&s->comparison, &change))
            continue;
        unsigned kind = of_pages && !change.kind ? MP_PAGES_ABSENT : change.kind;
        mp_entry entry = {
            .address = change.start,
            .size = change.end - change.start,
            .stack = (uint32_t)(change.offset / MP_ENTRY_OFFSET_UNIT),
            .extra = change.name,
            .label = mp_label(target->tid, of_pages ? MP_EVENT_PAGES : MP_EVENT_REGION, kind)};
        s->changes++;
        if (!target->publish(target->context, entry))
            return false;
    }
    if (s->comparison.at < MP_SPAN_LIMIT)
        return true;
    if (of_pages)
        return end(s, target);
    s->comparison = compare(&s->reported.pages, &s->found.pages);
    s->phase = REPORTING_PAGES;
    return true;
}

mp_scan_result mp_scanner_slice(mp_scanner *s, const mp_scan_target *target)
{
    uint64_t deadline = mp_monotonic_now() + SLICE_NS;
    if (s->claim != atomic_load(&target->tail->scan_claim))
        s->phase = IDLE;
    bool ok = s->phase != IDLE || begin(s, target);
    for (bool more = ok; more; more = ok && s->phase != IDLE && mp_monotonic_now() < deadline) {
        if (s->phase == READING)
            ok = read_regions(s, target);
        else if (s->phase == WALKING)
            ok = walk_pages(s, target, deadline);
        else if (s->phase == FINDING_STACKS)
            ok = find_stacks(s);
        else
            ok = report_changes(s, target);
    }
    if (ok)
        return s->phase == IDLE ? MP_SCAN_DONE : MP_SCAN_MORE;
    lock(target);
    mp_scanner_forget(s);
    unlock(target);
    return MP_SCAN_FAILED;
}
