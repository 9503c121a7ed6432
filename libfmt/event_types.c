#include "libfmt/event_types.h"

#include "libfmt/columns.h"

#include <mp/format.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define KINDS(names) names, COUNT(names)

enum {
    FIRST_SKIPPABLE = 64,
    LAST_SKIPPABLE = 127,
    RANGE = MP_HAS_ADDRESS | MP_HAS_SIZE,
    CALL = MP_HAS_SIZE | MP_HAS_STACK | MP_HAS_VALUE,
    BLOCK = CALL | MP_HAS_ADDRESS | MP_HAS_WEIGHT,
    MAPPING = CALL | MP_HAS_ADDRESS | MP_HAS_TEXT,
    ANY = BLOCK | MP_HAS_TEXT
};

/* clang-format off */
static const char *const calls[] = {
    "malloc", "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc", "memalign",
    "valloc", "pvalloc", "free", "free_sized", "free_aligned_sized", "new", "new[]", "delete",
    "delete[]", "mmap", "munmap", "mremap", "py_malloc", "py_calloc", "py_realloc", "py_free",
    "pool_alloc", "pool_free", "mallocx", "rallocx", "xallocx", "dallocx", "sdallocx"};
static const char *const gauges[] = {
    "rss", "rss_anon", "rss_file", "rss_shmem", "swap", "rss_peak", "pss", "profiler", "waits",
    "wait_ns", "longest_wait_ns", "hugetlb", "limit", "oom_kills"};
/* clang-format on */
static const char *const causes[] = {"damage", "cut", "dropped", "tail", "compacted"};
static const char *const thread_steps[] = {"start", "name", "end"};
static const char *const module_steps[] = {"load", "unload"};
static const char *const marks[] = {"shutdown", "title"};
static const char *const bearings[] = {"remark", "blocks", "process"};
static const char *const scan_steps[] = {"begin", "end", "restart"};
static const char *const classes[] = {"anonymous", "heap", "stack", "file", "shared", "profiler"};
static const char *const states[] = {"absent", "resident", "swapped", "shared"};
static const char *const sources[] = {"python", "fault"};
static const char *const search_steps[] = {"begin", "end", "skipped"};
static const char *const verdicts[] = {"lost", "indirect", "possible"};
static const char *const sums[] = {"live", "allocated", "temporary", "leaked", "older"};
static const char *const claims[] = {"unseen", "file", "shared", "end"};

static const struct {
    const char *name;
    int mask;
    const char *const *kinds;
    size_t kind_count;
} types[] = {
    [MP_EVENT_ALLOC] = {"alloc", BLOCK, KINDS(calls)},
    [MP_EVENT_FREE] = {"free", MP_HAS_ADDRESS, KINDS(calls)},
    [MP_EVENT_MAP] = {"map", MAPPING, KINDS(calls)},
    [MP_EVENT_UNMAP] = {"unmap", RANGE, KINDS(calls)},
    [MP_EVENT_FAILED] = {"failed", CALL, KINDS(calls)},
    [MP_EVENT_GAP] = {"gap", MP_HAS_SIZE | MP_HAS_VALUE, KINDS(causes)},
    [MP_EVENT_FORK] = {"fork", MP_HAS_VALUE, NULL, 0},
    [MP_EVENT_EXEC] = {"exec", MP_HAS_TEXT, NULL, 0},
    [MP_EVENT_EXEC_FAILED] = {"exec-failed", MP_HAS_VALUE, NULL, 0},
    [MP_EVENT_THREAD] = {"thread", MP_HAS_TEXT, KINDS(thread_steps)},
    [MP_EVENT_MODULE] = {"module", RANGE | MP_HAS_VALUE, KINDS(module_steps)},
    [MP_EVENT_GAUGE] = {"gauge", MP_HAS_SIZE, KINDS(gauges)},
    [MP_EVENT_MARK] = {"mark", MP_HAS_TEXT, KINDS(marks)},
    [MP_EVENT_NOTE] = {"note", MP_HAS_TEXT, KINDS(bearings)},
    [MP_EVENT_HELD] = {"held", BLOCK, KINDS(calls)},
    [MP_EVENT_HELD_MAP] = {"held-map", MAPPING, KINDS(calls)},
    [MP_EVENT_CULLED] = {"culled", CALL | MP_HAS_WEIGHT, KINDS(calls)},
    [MP_EVENT_SCAN] = {"scan", 0, KINDS(scan_steps)},
    [MP_EVENT_REGION] = {"region", RANGE | MP_HAS_VALUE | MP_HAS_TEXT, KINDS(classes)},
    [MP_EVENT_PAGES] = {"pages", RANGE, KINDS(states)},
    [MP_EVENT_RUNNING] = {"running", ANY, KINDS(sources)},
    [MP_EVENT_SEARCH] = {"search", ANY, KINDS(search_steps)},
    [MP_EVENT_UNREACHED] = {"unreached", ANY, KINDS(verdicts)},
    [MP_EVENT_TOTAL] = {"total", ANY, KINDS(sums)},
    [MP_EVENT_TERRITORY] = {"territory", ANY, NULL, 0},
    [MP_EVENT_CLAIM] = {"claim", ANY, KINDS(claims)},
};

int mp_event_type_mask(unsigned type)
{
    if (type < COUNT(types) && types[type].name)
        return types[type].mask;
    return type >= FIRST_SKIPPABLE && type <= LAST_SKIPPABLE ? ANY : -1;
}

const char *mp_event_type_name(unsigned type)
{
    if (type < COUNT(types))
        return types[type].name;
    return type == MP_EVENT_START ? "start" : type == MP_EVENT_END ? "end" : NULL;
}

const char *mp_event_kind_name(unsigned type, unsigned kind)
{
    static const char *const reasons[] = {"unknown", "exit",     "signal",   "exec",
                                          "stop",    "rotation", "size cap", "write error"};
    if (type == MP_EVENT_END)
        return kind < COUNT(reasons) ? reasons[kind] : kind == MP_END_CUT ? "cut" : NULL;
    if (type >= COUNT(types) || kind < 1 || kind > types[type].kind_count)
        return NULL;
    return types[type].kinds[kind - 1];
}
